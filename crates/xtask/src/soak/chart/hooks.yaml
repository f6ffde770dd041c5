apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.name }}-hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Values.prefix }}-seed
  labels: {soak.example.com/role: password}
  annotations: {helm.sh/hook: pre-install, specEdit: "{{ .Values.specEdit }}", sourceEdit: "{{ .Values.sourceEdit }}"}
stringData: {password: {{ randAlphaNum 16 | quote }} }
{{ if ne .Values.specEdit .Values.sourceEdit }}
---
# Nothing deletes this hook, so it is the evidence of a run with the halves of two edits.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.prefix }}-spec-{{ .Values.specEdit }}-source-{{ .Values.sourceEdit }}
  labels: {soak.example.com/role: evidence}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    specEdit: "{{ .Values.specEdit }}"
    sourceEdit: "{{ .Values.sourceEdit }}"
{{ end }}
