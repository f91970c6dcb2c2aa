{{- $name := include "weft.name" . }}
{{- $self := list . "agent" }}
{{- $agent := .Values.agent }}
{{- $plugin := printf "%s/plugins/%s" $agent.kubeletDir .Values.csiDriver }}
{{- $resources := deepCopy $agent.resources }}
{{- $capabilities := list }}
{{- if .Values.rdma.enabled }}
  {{- $resources = merge $resources (dict "limits" (dict .Values.rdma.resourceName 1)) }}
  {{- /* A pod cannot set its locked-memory limit, and this lifts it. */}}
  {{- $capabilities = list "IPC_LOCK" }}
{{- end }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ quote .Values.csiDriver }}
  labels:
    {{- include "weft.selector" $self | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: None
  volumeLifecycleModes: [Ephemeral]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  # The old agent must let go of the state folder before the new one starts.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  minReadySeconds: 2
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weft.selector" $self | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}-agent
      {{- include "weft.pod" (list . $agent) | nindent 6 }}
      {{- if include "weft.hostNetwork" . }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # Kubelet's folders are root's.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          {{- include "weft.image" . | nindent 10 }}
          args:
            - agent
            - --node=$(NODE_NAME)
            - --controller={{ $name }}-controller.{{ .Release.Namespace }}.svc:7400
            - --controller-ca=/etc/weft/join/ca.crt
            - --service-account-token-file=/etc/weft/join/token
            - --listen=:{{ $agent.linkPort }}
            - --advertise=$(POD_IP)
            - --health-listen=:{{ $agent.healthPort }}
            {{- if include "weft.agentMetrics" . }}
            - --metrics-listen={{ if include "weft.hostNetwork" . }}[$(POD_IP)]{{ end }}:{{ $agent.metricsPort }}
            {{- end }}
            - --state-dir=/var/lib/weft/agent
            - --kubelet-dir={{ $agent.kubeletDir }}
            - --csi-driver={{ .Values.csiDriver }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: links, containerPort: {{ $agent.linkPort }}}
            - {name: health, containerPort: {{ $agent.healthPort }}}
            {{- if include "weft.agentMetrics" . }}
            - {name: metrics, containerPort: {{ $agent.metricsPort }}}
            {{- end }}
          {{- include "weft.probes" . | nindent 10 }}
          {{- include "weft.container" $capabilities | nindent 10 }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          # Kubelet and the agent send each other paths, so its folders keep theirs.
          volumeMounts:
            - {name: plugin, mountPath: {{ $plugin }}}
            - {name: registry, mountPath: {{ $agent.kubeletDir }}/plugins_registry}
            - {name: pods, mountPath: {{ $agent.kubeletDir }}/pods}
            - {name: state, mountPath: /var/lib/weft/agent}
            - {name: socket, mountPath: /run/weft}
            - {name: join, mountPath: /etc/weft/join, readOnly: true}
      volumes:
        - name: plugin
          hostPath: {path: {{ $plugin }}, type: DirectoryOrCreate}
        - name: registry
          hostPath: {path: {{ $agent.kubeletDir }}/plugins_registry, type: Directory}
        - name: pods
          hostPath: {path: {{ $agent.kubeletDir }}/pods, type: Directory}
        - name: state
          hostPath: {path: {{ $agent.stateDir }}/{{ .Values.csiDriver }}, type: DirectoryOrCreate}
        - name: socket
          emptyDir: {}
        - name: join
          projected:
            sources:
              - serviceAccountToken: {audience: weft, path: token, expirationSeconds: 3600}
              - {{ eq .Values.certificates.source "cert-manager" | ternary "secret" "configMap" }}:
                  name: {{ $name }}-trust
                  items: [{key: ca.crt, path: ca.crt}]
