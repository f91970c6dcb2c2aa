# fabric, csiDriver, agent.kubeletDir, agent.stateDir, certificates.source and
# etcd.replicas are fixed at install: an upgrade that changes one is refused.

# The name in every certificate and etcd key.
fabric: weft
# The name that application pods give in their volume. Each release needs its own.
csiDriver: csi.weftfabric.io
# debug, info, warn or error.
logLevel: info
# text or json.
logFormat: text
# For the pods of controllers and agents. A change rolls them.
podAnnotations: {}

image:
  repository: weft
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. They serve etcd's image too.
  pullSecrets: []

controller:
  replicas: 2
  # The dashboard and REST, over TLS and behind a sign-in, on port 7480 of the Service.
  http:
    enabled: true
    # What sign-in links begin with. This one suits "kubectl port-forward".
    url: https://localhost:7480
    # A Secret with tls.crt and tls.key that browsers trust. Without one, they warn.
    tlsSecret: ""
  # More flags for "weft controller".
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

agent:
  # Kubelet's --root-dir.
  kubeletDir: /var/lib/kubelet
  # A folder on each node. The agent keeps its key and epochs in STATEDIR/CSIDRIVER.
  stateDir: /var/lib/weft
  # Carry links on the node's network, in place of the pods'.
  hostNetwork: false
  # With hostNetwork, those in use must be free on every node.
  linkPort: 7401
  metricsPort: 7402
  healthPort: 7403
  # Serve metrics even on the node's network, where anyone who reaches the node can read them.
  metricsOnHost: false
  # More flags for "weft agent".
  extraArgs: []
  # No limit: an agent that is throttled or killed stalls every pod of its node.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations:
    - operator: Exists
  priorityClassName: system-node-critical

etcd:
  # 1 or 3.
  replicas: 3
  image: registry.k8s.io/etcd:3.6.4-0
  command: [/usr/local/bin/etcd]
  storage:
    size: 4Gi
    # Empty means the cluster's default class.
    className: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  external:
    # Client URLs of etcd 3.5 or later. With any, the settings above go unused.
    endpoints: []
    # A Secret with ca.crt. https needs it, since the image holds no roots.
    caSecret: ""
    # A Secret with tls.crt and tls.key, to show to etcd.
    clientSecret: ""
    # A Secret with username and password.
    loginSecret: ""

certificates:
  # helm: generated at install, and kept.
  # cert-manager: from Certificates.
  # existing: made beforehand, as deploy/kubernetes/make-secrets does.
  source: helm
  # With cert-manager, the issuer that signs the fabric's CA, as {name, kind, group}.
  # Empty means that the CA signs itself.
  issuerRef: {}

rdma:
  # Needs the RDMA image, and implies agent.hostNetwork.
  enabled: false
  # The device plugin's resource that gives a pod /dev/infiniband, such as rdma/hca.
  resourceName: ""

serviceMonitor:
  enabled: false
  # The labels by which Prometheus selects it.
  labels: {}

prometheusRule:
  enabled: false
  # The labels by which Prometheus selects it.
  labels: {}

grafanaDashboard:
  enabled: false
  # The labels by which Grafana's sidecar selects its ConfigMap.
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
