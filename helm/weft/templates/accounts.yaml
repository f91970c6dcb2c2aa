{{- $tokens := dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create") }}
{{- $nodes := dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "get" "list") }}
{{ include "weft.account" (list . "controller" dict (list $tokens $nodes)) }}
---
# It has no rights in Kubernetes. Its token only proves a node to the controller.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weft.metadata" (list . "agent") | nindent 2 }}
automountServiceAccountToken: false
