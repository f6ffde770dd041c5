{{ if .Values.database.enabled }}
{{ $login := printf "%s-login" .Values.prefix }}
{{ $live := lookup "v1" "Secret" .Release.Namespace $login }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $login }}, labels: {soak.example.com/role: password} }
data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $live | quote }} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Values.database.claim }} }
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Values.database.set }} }
spec:
  selector: {matchLabels: {app: {{ .Values.database.set }} } }
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    metadata: {labels: {app: {{ .Values.database.set }} } }
    spec:
      containers:
        - name: main
          image: db:1
          envFrom: [{secretRef: {name: {{ $login }} } }]
          volumeMounts: [{name: pages, mountPath: /pages}]
  volumeClaimTemplates:
    - metadata: {name: pages}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }
{{ end }}
