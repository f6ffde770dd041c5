{{- /* Each is added to the built-in role of its name, and Kubernetes adds view to edit, and edit to admin. */}}
{{- define "windlass.userRole" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-{{ .role }}
  labels:
    {{- include "windlass.labels" .root | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ .role }}: "true"
{{- end -}}

{{ include "windlass.userRole" (dict "role" "view" "root" .) }}
rules:
  # Reading resources and the catalogue. Not chunks: an upload may hold Secrets.
  - apiGroups: [windlass.dev]
    resources: [releases, servicegroups, repositories, charts, packages, memberclusters, clusterupgrades, nodeupgrades]
    verbs: [get, list, watch]
---
{{ include "windlass.userRole" (dict "role" "edit" "root" .) }}
rules:
  # Writing resources, but never their status, which says what the operator believes. Chunks carry `windlass push`.
  - apiGroups: [windlass.dev]
    resources: [releases, servicegroups, repositories, packages, chunks]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
{{ include "windlass.userRole" (dict "role" "admin" "root" .) }}
rules:
  # Approving a held plan, turning manual approval off, and deleting a release that has it or its retained data.
  - apiGroups: [windlass.dev]
    resources: [releases, servicegroups]
    verbs: [approve]
