{{- /* What the schema cannot say with a good message. */ -}}
{{- $external := .Values.etcd.external }}
{{- range $key := list "caSecret" "clientSecret" "loginSecret" }}
  {{- if and (get $external $key) (not $external.endpoints) }}
    {{- fail (printf "etcd.external.%s would go unused: set etcd.external.endpoints too" $key) }}
  {{- end }}
{{- end }}
{{- range $external.endpoints }}
  {{- if and (hasPrefix "https:" .) (not $external.caSecret) }}
    {{- fail (printf "etcd.external.caSecret is needed to verify %s: name a Secret that holds ca.crt" .) }}
  {{- else if and (hasPrefix "http:" .) (or $external.caSecret $external.clientSecret) }}
    {{- fail (printf "etcd.external.endpoints has %s, which would not use the TLS secrets: give https URLs" .) }}
  {{- end }}
{{- end }}
{{- if and .Values.rdma.enabled (not .Values.rdma.resourceName) }}
  {{- fail "rdma.resourceName is needed with rdma.enabled: name the resource of the cluster's RDMA device plugin" }}
{{- end }}
{{- if and .Values.certificates.issuerRef (ne .Values.certificates.source "cert-manager") }}
  {{- fail "certificates.issuerRef would go unused: set certificates.source to cert-manager" }}
{{- end }}
{{- if and .Values.controller.http.tlsSecret (not .Values.controller.http.enabled) }}
  {{- fail "controller.http.tlsSecret would go unused: set controller.http.enabled" }}
{{- end }}
{{- if lt (list (int .Values.agent.linkPort) (int .Values.agent.metricsPort) (int .Values.agent.healthPort) | uniq | len) 3 }}
  {{- fail "agent.linkPort, agent.metricsPort and agent.healthPort must differ" }}
{{- end }}

{{- /* A change to one of these would strand pods' volumes, nodes' keys or etcd's members. */}}
{{- $fixed := dict
  "fabric" .Values.fabric
  "csiDriver" .Values.csiDriver
  "agent.kubeletDir" .Values.agent.kubeletDir
  "agent.stateDir" .Values.agent.stateDir
  "certificates.source" .Values.certificates.source }}
{{- if not $external.endpoints }}
  {{- $_ := set $fixed "etcd.replicas" (toString .Values.etcd.replicas) }}
{{- end }}
{{- range $key, $was := (lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-fixed" (include "weft.name" .))).data }}
  {{- if and (hasKey $fixed $key) (ne $was (get $fixed $key)) }}
    {{- fail (printf "%s was %s at install and cannot become %s: keep it, or remove Weft and its data and install it again" $key $was (get $fixed $key)) }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.metadata" (list . "fixed") | nindent 2 }}
data:
  {{- toYaml $fixed | nindent 2 }}
