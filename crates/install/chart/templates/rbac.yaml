apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
---
# What the operator may do as itself. It writes no release's objects: that is done as a resource's identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
rules:
  # Its own resources: their status and finalizers, the catalogue, the store, and the dry run that proves the guard.
  - apiGroups: [windlass.dev]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  # One watch for each kind that releases use, to see readiness and drift. A chart may hold any kind. The watches
  # are label-selected or metadata-only, but RBAC cannot say so: this rule lets it read everything, Secrets too.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  # Whether a namespace is being deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Whether Windlass is being removed, in which case a deleted resource leaves its workloads in place.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Whether the guard is the one that this version needs.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [windlass-guard]
    verbs: [get]
  # Events about its own resources.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The Jobs of releases with `executor: Job`. Each runs as a service account that the next rule covers anyway.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, patch, delete]
  # Acting as the service account that a resource names.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  {{- with .Values.chartOperatorGroups }}
  # The status and finalizers of ChartOperators' instances.
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [get, patch]
  # The CRDs that ChartOperators make. RBAC cannot limit these to a group.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, patch, delete]
  {{- end }}
  {{- if not .Values.serviceAccountsOnly }}
  # Acting as a resource's requester. This makes the operator as strong as a cluster administrator.
  - apiGroups: [""]
    resources: [users, groups]
    verbs: [impersonate]
  # The requester's extra attributes, which are userextras/KEY for keys that cannot be known beforehand.
  - apiGroups: [authentication.k8s.io]
    resources: ["*"]
    verbs: [impersonate]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
rules:
  # Making the Lease that elects the leader. RBAC cannot limit a creation by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Taking, renewing and freeing it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [windlass]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: windlass}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: {{ .Release.Namespace | quote }}}
