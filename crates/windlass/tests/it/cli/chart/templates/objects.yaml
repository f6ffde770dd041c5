apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  site.conf: {{ printf "port 80\nroot /srv\nindex index.html\ngreeting %s\n" (toString .Values.greeting) | toJson }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ b64enc .Values.password }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      {{- with .Values.outcome }}
      annotations:
        sandbox.windlass.dev/outcome: {{ . }}
        sandbox.windlass.dev/log: {{ printf "starting\nno database takes %s" $.Values.password | quote }}
      {{- end }}
    spec:
      containers: [{name: app, image: "sandbox.invalid/store:{{ .Chart.Version }}"}]
