{{/* `windlass uninstall` removes the objects that have the second of these labels. */}}
{{- define "windlass.selector" -}}
app.kubernetes.io/name: windlass
windlass.dev/installation: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "windlass.labels" -}}
{{ include "windlass.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Names are fixed, so that a second installation fails instead of starting a second operator. */}}
{{- define "windlass.metadata" -}}
name: windlass
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "windlass.labels" . | nindent 2 }}
{{- end }}
