{{/* The prefix of every object's name. It leaves room for a StatefulSet's suffixes. */}}
{{- define "weft.name" -}}
{{- $name := ternary .Release.Name (printf "%s-weft" .Release.Name) (contains "weft" .Release.Name) -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,44}$" $name) -}}
{{- fail (printf "the release's name gives the prefix %q: it must start with a letter, hold no dot, and have at most 45 characters" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* The prefix of objects that have no namespace. */}}
{{- define "weft.clusterName" -}}
{{ .Release.Namespace }}:{{ include "weft.name" . }}
{{- end }}

{{/* This and the next two take (list $ COMPONENT). */}}
{{- define "weft.selector" -}}
app.kubernetes.io/name: weft
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "weft.metadata" -}}
name: {{ include "weft.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "weft.selector" . | nindent 2 }}
{{- end }}

{{/* Metadata with the labels that something outside selects by. Takes (list $ COMPONENT LABELS). */}}
{{- define "weft.selected" -}}
{{- mergeOverwrite (include "weft.metadata" (slice . 0 2) | fromYaml) (dict "labels" (last .)) | toYaml -}}
{{- end }}

{{/* Not empty if agents serve metrics. */}}
{{- define "weft.agentMetrics" -}}
{{- if or (not (include "weft.hostNetwork" .)) .Values.agent.metricsOnHost }}true{{ end -}}
{{- end }}

{{- define "weft.spread" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "weft.selector" . | nindent 14 }}
{{- end }}

{{/* What every pod has. Takes (list $ VALUES), where VALUES says where it runs. */}}
{{- define "weft.pod" -}}
{{- $placement := last . -}}
{{- /* A Service's variables would start with WEFT_, like the flags'. */ -}}
enableServiceLinks: false
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") $placement.nodeSelector | toYaml | nindent 2 }}
{{- with $placement.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $placement.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "weft.restricted" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What every container has. Takes the capabilities to add. */}}
{{- define "weft.container" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with . }}
    add: {{ toJson . }}
    {{- end }}
{{- end }}

{{- define "weft.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "weft.probes" -}}
startupProbe:
  httpGet: {path: /livez, port: health}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /livez, port: health}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{/* "true", or empty. */}}
{{- define "weft.hostNetwork" -}}
{{ if or .Values.agent.hostNetwork .Values.rdma.enabled }}true{{ end }}
{{- end }}

{{/* The bundled etcd's host names, with spaces between. */}}
{{- define "weft.etcdHosts" -}}
{{- $etcd := printf "%s-etcd" (include "weft.name" .) -}}
{{- range $i := until (int .Values.etcd.replicas) -}}
{{ if $i }} {{ end }}{{ $etcd }}-{{ $i }}.{{ $etcd }}.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "weft.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "weft.selector" . | nindent 6 }}
{{- end }}

{{/* A service account with cluster-wide rules. Takes (list $ COMPONENT ANNOTATIONS RULES). */}}
{{- define "weft.account" -}}
{{- $root := first . }}
{{- $self := slice . 0 2 }}
{{- $role := printf "%s-%s" (include "weft.clusterName" $root) (index . 1) | quote }}
{{- $annotations := index . 2 -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "weft.selector" $self | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
rules:
  {{- toYaml (last .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "weft.selector" $self | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "weft.name" $root }}-{{ index . 1 }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
