image: {repository: lab.test/weft, tag: "1"}
# The control plane stays on node1, since the test cuts node2 off and deletes it.
controller:
  nodeSelector: {kubernetes.io/hostname: node1}
etcd:
  image: lab.test/etcd:1
agent:
  stateDir: /var/lib/volumes/3
