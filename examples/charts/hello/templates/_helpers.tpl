{{- define "hello.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "hello.page" -}}
<!doctype html><title>{{ .Release.Name }}</title><h1>{{ html .Values.greeting }}</h1>
{{- end }}
