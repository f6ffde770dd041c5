{{- if .Values.serviceAccountsOnly }}
# RBAC is what enforces the mode. This only says so at once, rather than later in status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: windlass-service-accounts-only
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [windlass.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [releases, servicegroups, repositories, memberclusters, clusterupgrades]
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
    - name: acts-as-someone
      expression: request.resource.resource != 'repositories' || has(dyn(object.spec).secretRef)
    # The operator's probe must be refused by the guard itself.
    - name: no-probe
      expression: "!('windlass.dev/guard-probe' in object.metadata.?annotations.orValue({}))"
  validations:
    - expression: has(object.spec.serviceAccountName)
      reason: Forbidden
      message: "Windlass acts only as service accounts in this cluster: set spec.serviceAccountName"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: windlass-service-accounts-only
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
spec:
  policyName: windlass-service-accounts-only
  validationActions: [Deny]
{{- end }}
