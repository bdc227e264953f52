{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: slicefit
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $monitoring.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: slicefit}
  endpoints:
    # The series of devices name their tenant's namespace and pod, not slicefit's.
    - {port: read, path: /metrics, interval: 30s, honorLabels: true}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: slicefit
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $monitoring.labels }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: slicefit-grafana
  namespace: {{ quote .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  slicefit.json: | {{- .Files.Get "files/grafana.json" | trim | nindent 4 }}
{{- end }}
