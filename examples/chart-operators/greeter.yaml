# This ChartOperator serves the chart hello as the kind Greeter. Tenants may set only the greeting.
apiVersion: windlass.dev/v1alpha1
kind: ChartOperator
metadata:
  name: greeters
spec:
  api: {group: apps.example.com, version: v1, kind: Greeter}
  package: {namespace: examples, name: hello-1.0.0}
  allowedValues: [greeting]
  allowedKinds: [ConfigMap, Deployment.apps, Service]
  serviceAccountName: deployer
---
apiVersion: apps.example.com/v1
kind: Greeter
metadata:
  name: lobby
spec:
  greeting: Welcome
