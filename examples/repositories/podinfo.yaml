apiVersion: windlass.dev/v1alpha1
kind: Repository
metadata:
  name: podinfo
spec:
  url: https://stefanprodan.github.io/podinfo
  interval: 10m
---
# This Release is upgraded whenever the repository publishes a newer version in this range.
apiVersion: windlass.dev/v1alpha1
kind: Release
metadata:
  name: podinfo
spec:
  chart: {repository: podinfo, name: podinfo, version: "6.x"}
  values: {replicaCount: 2}
