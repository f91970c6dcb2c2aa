{{- $name := include "weft.name" . }}
{{- $self := list . "controller" }}
{{- $http := .Values.controller.http }}
{{- $etcd := .Values.etcd.external }}
{{- if not $etcd.endpoints }}
  {{- $urls := list }}
  {{- range include "weft.etcdHosts" . | splitList " " }}
    {{- $urls = append $urls (printf "https://%s:2379" .) }}
  {{- end }}
  {{- $secret := printf "%s-etcd" $name }}
  {{- $etcd = dict "endpoints" $urls "caSecret" $secret "clientSecret" $secret }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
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
      serviceAccountName: {{ $name }}-controller
      {{- include "weft.pod" (list . .Values.controller) | nindent 6 }}
      {{- include "weft.spread" $self | nindent 6 }}
      {{- include "weft.restricted" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "weft.image" . | nindent 10 }}
          args:
            - controller
            - --listen=:7400
            - --advertise=$(POD_IP)
            {{- if $http.enabled }}
            - --http-listen=:7480
            - {{ printf "--http-url=%s" $http.url | quote }}
            {{- if $http.tlsSecret }}
            - --http-cert=/etc/weft/http/tls.crt
            - --http-key=/etc/weft/http/tls.key
            {{- end }}
            {{- end }}
            - --metrics-listen=:7402
            - --health-listen=:7403
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            - --kubernetes-agents={{ .Release.Namespace }}/{{ $name }}-agent
            - {{ printf "--etcd=%s" (join "," $etcd.endpoints) | quote }}
            {{- if $etcd.caSecret }}
            - --etcd-ca=/etc/weft/etcd/ca.crt
            {{- end }}
            {{- if $etcd.clientSecret }}
            - --etcd-cert=/etc/weft/etcd/tls.crt
            - --etcd-key=/etc/weft/etcd/tls.key
            {{- end }}
            {{- if $etcd.loginSecret }}
            - --etcd-password-file=/etc/weft/etcd/password
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Variables, so that commands under "kubectl exec" have them too.
          env:
            - {name: WEFT_CA, value: /etc/weft/ca}
            - {name: WEFT_FABRIC, value: {{ quote .Values.fabric }}}
            - {name: WEFT_CONTROLLER, value: "localhost:7400"}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with $etcd.loginSecret }}
            - name: WEFT_ETCD_USER
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
            {{- end }}
          ports:
            - {name: api, containerPort: 7400}
            - {name: metrics, containerPort: 7402}
            - {name: health, containerPort: 7403}
            {{- if $http.enabled }}
            - {name: https, containerPort: 7480}
            {{- end }}
          {{- include "weft.probes" . | nindent 10 }}
          {{- include "weft.container" list | nindent 10 }}
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          volumeMounts:
            - {name: ca, mountPath: /etc/weft/ca, readOnly: true}
            {{- if $http.tlsSecret }}
            - {name: http, mountPath: /etc/weft/http, readOnly: true}
            {{- end }}
            {{- if or $etcd.caSecret $etcd.loginSecret }}
            - {name: etcd, mountPath: /etc/weft/etcd, readOnly: true}
            {{- end }}
      volumes:
        - name: ca
          secret:
            secretName: {{ $name }}-ca
            defaultMode: 0440
        {{- with $http.tlsSecret }}
        - name: http
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
        {{- if or $etcd.caSecret $etcd.loginSecret }}
        - name: etcd
          projected:
            defaultMode: 0440
            sources:
              {{- with $etcd.caSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- end }}
              {{- with $etcd.clientSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
              {{- with $etcd.loginSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: password, path: password}]
              {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "weft.selector" $self | nindent 4 }}
  ports:
    - {name: api, port: 7400, targetPort: api}
    - {name: metrics, port: 7402, targetPort: metrics}
    {{- if $http.enabled }}
    - {name: https, port: 7480, targetPort: https}
    {{- end }}
---
{{ include "weft.budget" $self }}
