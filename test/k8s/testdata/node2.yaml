apiVersion: v1
kind: Node
metadata:
  name: node2
  labels: {kubernetes.io/hostname: node2, kubernetes.io/os: linux}
