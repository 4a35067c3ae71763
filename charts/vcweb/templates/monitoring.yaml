{{- with .Values.monitoring }}
{{- if .alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: vcweb, namespace: {{ $.Release.Namespace }}, labels: {{ toJson .labels }}}
spec:
  {{- $.Files.Get "files/monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .scrapeTokenSecret }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: vcweb, namespace: {{ $.Release.Namespace }}, labels: {{ toJson .labels }}}
spec:
  selector:
    matchLabels: {{ include "vcweb.labels" "web" }}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      honorLabels: true # a series about a slow namespace names that one
      authorization:
        credentials: {name: {{ .scrapeTokenSecret }}, key: token}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: grafana-dashboard
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") .labels | toJson }}
data:
  vcweb.json: {{ $.Files.Get "files/monitoring/grafana.json" | toJson }}
{{- end }}
{{- end }}
