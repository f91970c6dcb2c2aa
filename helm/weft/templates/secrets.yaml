{{- if eq .Values.certificates.source "helm" }}
{{- $name := include "weft.name" . }}
{{- $ca := (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data }}
{{- if not $ca }}
  {{- $new := genCA (printf "Weft fabric %s" .Values.fabric | trunc 64) 3650 }}
  {{- $ca = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "weft.metadata" (list . "ca") | nindent 2 }}
  annotations:
    # It stays as long as etcd's volumes and the nodes' certificates do.
    helm.sh/resource-policy: keep
type: kubernetes.io/tls
data:
  {{- toYaml $ca | nindent 2 }}
---
# Agents mount this and not the Secret, since a kubelet may read the whole of any
# Secret that its pods mount.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.metadata" (list . "trust") | nindent 2 }}
data:
  ca.crt: {{ get $ca "ca.crt" | default (get $ca "tls.crt") | b64dec | quote }}
{{- if not .Values.etcd.external.endpoints }}
{{- $etcd := (lookup "v1" "Secret" .Release.Namespace (printf "%s-etcd" $name)).data }}
{{- if not $etcd }}
  {{- /* The CA's key is dropped, so etcd admits this one certificate and no other. */}}
  {{- $issuer := genCA "Weft etcd CA" 3650 }}
  {{- $new := genSignedCert "weft-etcd" nil (include "weft.etcdHosts" . | splitList " " | compact) 3650 $issuer }}
  {{- $etcd = dict "ca.crt" (b64enc $issuer.Cert) "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "weft.metadata" (list . "etcd") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $etcd | nindent 2 }}
{{- end }}
{{- end }}
