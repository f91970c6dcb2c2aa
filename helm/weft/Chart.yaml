apiVersion: v2
name: weft
description: Shared memory and messaging for unprivileged pods, on one node or across the cluster
type: application
version: 0.1.0
appVersion: 0.1.0
# Service-account tokens name their node from 1.30 on.
kubeVersion: ">=1.30.0-0"
