apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hello.labels" . | nindent 4 }}
data:
  index.html: {{ include "hello.page" . | quote }}
