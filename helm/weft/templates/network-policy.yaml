{{- /* Takes (list $ COMPONENT PORTS CALLERS). Metrics stay open to all; no CALLERS means anyone. */ -}}
{{- define "weft.policy" }}
{{- $root := first . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weft.metadata" (slice . 0 2) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "weft.selector" (slice . 0 2) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range index . 2 }}
        - port: {{ . }}
        {{- end }}
      {{- with last . }}
      from:
        {{- range . }}
        - podSelector:
            matchLabels:
              {{- include "weft.selector" (list $root .) | nindent 14 }}
        {{- end }}
      {{- end }}
    - ports:
        - port: metrics
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- if include "weft.hostNetwork" . }}
  {{- /* No selector matches a pod on its node's network. */}}
  {{- include "weft.policy" (list . "controller" (list "api") list) }}
{{- else }}
  {{- include "weft.policy" (list . "controller" (list "api") (list "agent" "controller")) }}
  {{- include "weft.policy" (list . "agent" (list "links") (list "agent")) }}
{{- end }}
{{- if not .Values.etcd.external.endpoints }}
  {{- include "weft.policy" (list . "etcd" (list "clients" "peers") (list "controller" "etcd")) }}
{{- end }}
{{- end }}
