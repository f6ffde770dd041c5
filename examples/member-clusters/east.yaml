# By default, this member's kubeconfig is read from the Secret east-kubeconfig.
apiVersion: windlass.dev/v1alpha1
kind: MemberCluster
metadata:
  name: east
spec: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: use-east
rules: [{apiGroups: [windlass.dev], resources: [memberclusters], resourceNames: [east], verbs: [use]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: use-east
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: use-east}
subjects: [{kind: ServiceAccount, name: deployer, namespace: examples}]
---
# On the member, this Release acts as the service account with the same namespace and name.
apiVersion: windlass.dev/v1alpha1
kind: Release
metadata:
  name: hello-east
spec:
  cluster: {name: east}
  serviceAccountName: deployer
  package: hello-1.0.0
