{{- range $name, $hook := dict "migrate" (list "pre-upgrade" .Values.migrationExit) "check" (list "test" .Values.testExit) }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  annotations:
    helm.sh/hook: {{ first $hook }}
    sandbox.windlass.dev/exit-code: {{ last $hook | quote }}
    sandbox.windlass.dev/log: relation "orders" already exists
spec:
  restartPolicy: Never
  containers: [{name: {{ $name }}, image: sandbox.invalid/task:1}]
{{- end }}
