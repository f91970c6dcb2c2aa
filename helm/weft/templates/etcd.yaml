{{- if not .Values.etcd.external.endpoints }}
{{- $name := printf "%s-etcd" (include "weft.name" .) }}
{{- $self := list . "etcd" }}
{{- $host := printf "$(POD_NAME).%s.%s.svc" $name .Release.Namespace }}
{{- $members := list }}
{{- range $i, $member := include "weft.etcdHosts" . | splitList " " }}
  {{- $members = append $members (printf "%s-%d=https://%s:2380" $name $i $member) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.etcd.replicas }}
  # No member is ready before a majority runs.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weft.selector" $self | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "weft.pod" (list . .Values.etcd) | nindent 6 }}
      {{- include "weft.spread" $self | nindent 6 }}
      {{- include "weft.restricted" . | nindent 6 }}
      containers:
        - name: etcd
          image: {{ quote .Values.etcd.image }}
          imagePullPolicy: IfNotPresent
          command: {{ toJson .Values.etcd.command }}
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --initial-cluster={{ join "," $members }}
            - --initial-advertise-peer-urls=https://{{ $host }}:2380
            - --advertise-client-urls=https://{{ $host }}:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/etc/etcd/tls/ca.crt
            - --{{ . }}cert-file=/etc/etcd/tls/tls.crt
            - --{{ . }}key-file=/etc/etcd/tls/tls.key
            {{- end }}
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=5m
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: clients, containerPort: 2379}
            - {name: peers, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # A member with no majority is unhealthy, and a restart would not help it.
          livenessProbe:
            tcpSocket: {port: metrics}
            initialDelaySeconds: 120
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          {{- include "weft.container" list | nindent 10 }}
          resources:
            {{- toYaml .Values.etcd.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /etc/etcd/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ $name }}
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.etcd.storage.size }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "weft.selector" $self | nindent 4 }}
  ports:
    - {name: clients, port: 2379, targetPort: clients}
    - {name: peers, port: 2380, targetPort: peers}
    - {name: metrics, port: 2381, targetPort: metrics}
---
{{ include "weft.budget" $self }}
{{- end }}
