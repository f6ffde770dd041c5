# This upgrade is suspended, so applying this file upgrades nothing.
apiVersion: windlass.dev/v1alpha1
kind: ClusterUpgrade
metadata:
  name: to-v1.34.3
  annotations: {windlass.dev/suspend: "true"}
spec:
  version: v1.34.3
  ssh: {secretName: ssh, user: admin}
