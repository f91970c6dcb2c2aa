{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "weft.selected" (list . "metrics" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  # Every Service of the release: the controllers', the agents' and the bundled etcd's.
  selector:
    matchLabels:
      {{- omit (include "weft.selector" (list . "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  endpoints:
    - port: metrics
{{- if include "weft.agentMetrics" . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weft.metadata" (list . "agent") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "weft.selector" (list . "agent") | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.agent.metricsPort }}, targetPort: metrics}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "weft.selected" (list . "alerts" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.selected" (list . "grafana" .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  weft.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
