apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hello.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "hello.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hello.labels" . | nindent 8 }}
      annotations:
        checksum/page: {{ include "hello.page" . | sha256sum }}
    spec:
      containers:
        - name: web
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default (print .Chart.AppVersion "-alpine") }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          volumeMounts:
            - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
        - name: page
          configMap:
            name: {{ .Release.Name }}
