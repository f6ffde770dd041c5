{{ range until (int .Values.parts) }}
{{ $name := printf "%s-%d" $.Values.name . }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }} }
spec:
  selector: {matchLabels: {app: {{ $name }} } }
  template:
    metadata: {labels: {app: {{ $name }} }, annotations: {{ toJson $.Values.podAnnotations }} }
    spec: {containers: [{name: main, image: {{ $.Values.image | quote }} }]}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }} }
spec: {selector: {app: {{ $name }} }, ports: [{port: 80}]}
{{ end }}
