apiVersion: application.kubesphere.io/v2
kind: Repo
metadata: {name: public, labels: {kubesphere.io/workspace: shop}}
spec:
  url: https://charts.example.com
  description: Our charts
  syncPeriod: 600
  credential: {username: ada, password: hunter2}
---
apiVersion: application.kubesphere.io/v2
kind: ApplicationRelease
metadata:
  name: blog
  labels: {kubesphere.io/cluster: host, kubesphere.io/namespace: shop}
  finalizers: [helmrelease.application.kubesphere.io]
spec:
  appID: public-podinfo
  appVersionID: public-podinfo-6.9.1
  appType: helm
  values: cmVwbGljYUNvdW50OiAyCg==
---
apiVersion: application.kubesphere.io/v2
kind: ApplicationRelease
metadata:
  name: banner
  labels: {kubesphere.io/cluster: edge, kubesphere.io/namespace: shop}
spec:
  appID: banner-x7k2p
  appVersionID: banner-x7k2p-1.0.0
  appType: yaml
  values: e2FwaVZlcnNpb246IHYxLCBraW5kOiBDb25maWdNYXAsIG1ldGFkYXRhOiB7bmFtZTogYmFubmVyfX0K
