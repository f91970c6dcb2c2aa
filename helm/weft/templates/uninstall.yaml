{{- /* Kubelet needs the driver to delete a pod that has its volume, so the driver must go last. */ -}}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $pods := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list") }}
{{ include "weft.account" (list . "uninstall-check" $hook (list $pods)) }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "weft.metadata" (list . "uninstall-check") | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 240
  serviceAccountName: {{ include "weft.name" . }}-uninstall-check
  {{- include "weft.pod" (list . .Values.controller) | nindent 2 }}
  {{- include "weft.restricted" . | nindent 2 }}
  containers:
    - name: check
      {{- include "weft.image" . | nindent 6 }}
      args:
        - uninstall-check
        - --csi-driver={{ .Values.csiDriver }}
      {{- include "weft.container" list | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
