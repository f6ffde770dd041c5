apiVersion: v1
kind: List
items:
  - apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: public, namespace: flux-system}
    spec: {url: "https://charts.example.com", interval: 1h, provider: generic, secretRef: {name: login}}
  - apiVersion: source.toolkit.fluxcd.io/v1beta2
    kind: OCIRepository
    metadata: {name: cache, namespace: flux-system}
    spec:
      url: oci://ada:hunter2@registry.example.com/charts/redis
      interval: 10m
      timeout: 60s
      ref: {semver: "20.x"}
      verify: {provider: cosign}
  - apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: platform, namespace: flux-system}
    spec: {url: "https://git.example.com/platform"}
  - apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata:
      name: web
      namespace: flux-system
      uid: 7f3e
      labels: {team: shop, kustomize.toolkit.fluxcd.io/name: apps}
      finalizers: [finalizers.fluxcd.io]
    spec:
      interval: 10m
      targetNamespace: shop
      serviceAccountName: deployer
      chart:
        spec:
          chart: podinfo
          version: "6.x"
          reconcileStrategy: ChartVersion
          sourceRef: {kind: HelmRepository, name: public}
      dependsOn: [{name: cache}, {name: db}]
      upgrade: {remediation: {retries: 3}, crds: CreateReplace, force: true}
      driftDetection:
        mode: enabled
        ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}]
      valuesFrom: [{kind: Secret, name: web, valuesKey: password, targetPath: auth.password}]
      values: {replicaCount: 2, livenessProbe: null}
      commonMetadata: {labels: {team: shop}}
      postRenderers:
        - kustomize:
            images: [{name: podinfo, newTag: "6.9.1"}]
    status: {observedGeneration: 4}
  - apiVersion: helm.toolkit.fluxcd.io/v2beta2
    kind: HelmRelease
    metadata: {name: cache, namespace: flux-system, uid: 4a1c}
    spec:
      interval: 10m
      suspend: true
      chartRef: {kind: OCIRepository, name: cache}
      kubeConfig: {secretRef: {name: edge}}
  - apiVersion: helm.toolkit.fluxcd.io/v2beta1
    kind: HelmRelease
    metadata: {name: db, namespace: flux-system}
    spec:
      interval: 10m
      chart: {spec: {chart: ./charts/db, sourceRef: {kind: GitRepository, name: platform}}}
