{{- define "windlass.monitoringMetadata" -}}
{{ merge (include "windlass.metadata" . | fromYaml) (dict "labels" .Values.monitoring.labels) | toYaml }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "windlass.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "windlass.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "windlass.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
