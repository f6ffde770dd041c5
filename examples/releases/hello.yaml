# This Release installs a chart that was pushed as a Package, and takes some values from a ConfigMap.
apiVersion: windlass.dev/v1alpha1
kind: Release
metadata:
  name: hello
spec:
  package: hello-1.0.0
  valuesFrom: [{kind: ConfigMap, name: hello-values}]
  values: {replicas: 2}
  dependsOn: [{name: banner}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello-values
data:
  values.yaml: |
    greeting: Good morning
