{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "weft.metadata" (list . "metrics") | fromYaml }}
  {{- mergeOverwrite $metadata (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  # Every Service of the release: the controllers', and the bundled etcd's.
  selector:
    matchLabels:
      {{- omit (include "weft.selector" (list . "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
