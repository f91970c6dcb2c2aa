{{- /* A CA, and an Issuer that signs with it. Takes (list $ COMPONENT ISSUERREF). */ -}}
{{- define "weft.authority" }}
{{- $name := printf "%s-%s" (include "weft.name" (first .)) (index . 1) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "weft.metadata" (initial .) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}
  secretName: {{ $name }}
  duration: 87600h
  # What the old certificate signed stays good only if the key is the same.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {{ toJson (last .) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "weft.metadata" (initial .) | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}
{{- end }}

{{- if eq .Values.certificates.source "cert-manager" }}
{{- $name := include "weft.name" . }}
{{- $self := dict "name" (printf "%s-self" $name) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "weft.metadata" (list . "self") | nindent 2 }}
spec:
  selfSigned: {}
{{- include "weft.authority" (list . "ca" (.Values.certificates.issuerRef | default $self)) }}
---
# Agents mount this Secret for its ca.crt, which keeps the CA's key from their
# kubelets. The certificate has no weft:// URI, so it is nobody in the fabric.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "weft.metadata" (list . "trust") | nindent 2 }}
spec:
  commonName: {{ $name }}-trust
  secretName: {{ $name }}-trust
  issuerRef:
    name: {{ $name }}-ca
{{- if not .Values.etcd.external.endpoints }}
{{- include "weft.authority" (list . "etcd-ca" $self) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "weft.metadata" (list . "etcd") | nindent 2 }}
spec:
  commonName: weft-etcd
  secretName: {{ $name }}-etcd
  dnsNames: {{ include "weft.etcdHosts" . | splitList " " | toJson }}
  usages: [digital signature, key encipherment, server auth, client auth]
  issuerRef:
    name: {{ $name }}-etcd-ca
{{- end }}
{{- end }}
