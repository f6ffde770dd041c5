apiVersion: v2
name: windlass
description: Keeps Helm charts and plain YAML installed on Kubernetes
version: $VERSION
appVersion: "$VERSION"
# ValidatingAdmissionPolicy came in 1.30.
kubeVersion: ">=1.30.0-0"
