apiVersion: v1
kind: Pod
metadata:
  {{- include "weft.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 240
  automountServiceAccountToken: false
  {{- /* It needs a node that has an agent. */}}
  {{- include "weft.pod" (list . (pick .Values.agent "nodeSelector" "tolerations")) | nindent 2 }}
  {{- include "weft.restricted" . | nindent 2 }}
  containers:
    - name: check
      {{- include "weft.image" . | nindent 6 }}
      args: [check]
      {{- include "weft.container" list | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      volumeMounts:
        - {name: weft, mountPath: /run/weft}
  volumes:
    - name: weft
      csi:
        driver: {{ quote .Values.csiDriver }}
        readOnly: true
