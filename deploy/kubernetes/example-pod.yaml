# A pod that meets the restricted Pod Security level, and exports a segment.
# Another pod of its namespace, on any node, reads it with "weft segment get hosts".
apiVersion: v1
kind: Pod
metadata:
  name: weft-example
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: exporter
      image: weft:0.1.0
      args: [segment, export, hosts, --file, /etc/hosts]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      resources:
        # The segments that a pod exports count towards its memory.
        limits: {memory: 128Mi}
      volumeMounts:
        - {name: weft, mountPath: /run/weft}
  volumes:
    - name: weft
      csi: {driver: csi.weftfabric.io, readOnly: true}
