apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $ADDRESS}
nodeRegistration:
  taints: []
  kubeletExtraArgs: [{name: node-ip, value: $ADDRESS}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$VERSION
imageRepository: sandbox.invalid
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.96.0.0/16}
etcd:
  local:
    imageTag: 3.5.16-0
    extraArgs: [{name: unsafe-no-fsync, value: "true"}]
dns: {imageTag: v1.12.1}
apiServer:
  certSANs: [127.0.0.1]
  extraArgs:
    - {name: feature-gates, value: MutatingAdmissionPolicy=true}
    - {name: runtime-config, value: admissionregistration.k8s.io/v1beta1=true}
# On a busy host they would lose their Leases, and exit.
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}]
scheduler:
  extraArgs: [{name: leader-elect, value: "false"}]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
oomScoreAdj: 0
failSwapOn: false
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clusterCIDR: 10.244.0.0/16
oomScoreAdj: 0
# The size of the connection table is the host's.
conntrack: {maxPerCore: 0}
