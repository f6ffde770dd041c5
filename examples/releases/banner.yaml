# Plain YAML gets revisions, pruning and drift repair too.
apiVersion: windlass.dev/v1alpha1
kind: Release
metadata:
  name: banner
spec:
  manifests: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: banner}
    data: {text: Closed on Sundays}
