apiVersion: windlass.dev/v1alpha1
kind: ServiceGroup
metadata:
  name: shop
spec:
  services:
    - name: web
      image: nginxinc/nginx-unprivileged:1.28-alpine
      replicas: 2
      ports: [{port: 8080}]
      dependsOn: [{name: store}, {name: seed}]
    - name: seed
      image: valkey/valkey:8-alpine
      workload: Job
      command: [sh, -c, "until valkey-cli -h $STORE_HOST -p $STORE_PORT set stock 12; do sleep 1; done"]
      dependsOn: [{name: store}]
    - name: store
      image: valkey/valkey:8-alpine
      ports: [{port: 6379}]
