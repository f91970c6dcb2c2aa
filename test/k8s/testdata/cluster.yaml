apiVersion: v1
kind: Namespace
metadata: {name: weft}
# The lab has no provisioner, so here are the volumes for etcd's members.
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: etcd-0}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 4Gi}
  claimRef: {namespace: weft, name: data-weft-etcd-0}
  local: {path: /var/lib/volumes/0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: etcd-1}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 4Gi}
  claimRef: {namespace: weft, name: data-weft-etcd-1}
  local: {path: /var/lib/volumes/1}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: etcd-2}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 4Gi}
  claimRef: {namespace: weft, name: data-weft-etcd-2}
  local: {path: /var/lib/volumes/2}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]
