# Rendered from helm/weft by deploy/kubernetes/render. Run make-secrets before applying it.
---
# Source: weft/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weft-controller
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: weft
      app.kubernetes.io/instance: "weft"
      app.kubernetes.io/component: controller
---
# Source: weft/templates/etcd.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weft-etcd
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: etcd
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: weft
      app.kubernetes.io/instance: "weft"
      app.kubernetes.io/component: etcd
---
# Source: weft/templates/accounts.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weft-controller
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
---
# Source: weft/templates/accounts.yaml
# It has no rights in Kubernetes. Its token only proves a node to the controller.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weft-agent
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: agent
automountServiceAccountToken: false
---
# Source: weft/templates/checks.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: weft-fixed
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: fixed
data:
  agent.kubeletDir: /var/lib/kubelet
  agent.stateDir: /var/lib/weft
  certificates.source: existing
  csiDriver: csi.weftfabric.io
  etcd.replicas: "3"
  fabric: weft
---
# Source: weft/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "weft:weft-controller"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
rules:
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - list
---
# Source: weft/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "weft:weft-controller"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "weft:weft-controller"}
subjects:
  - kind: ServiceAccount
    name: weft-controller
    namespace: "weft"
---
# Source: weft/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: weft-controller
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
  ports:
    - {name: api, port: 7400, targetPort: api}
    - {name: metrics, port: 7402, targetPort: metrics}
    - {name: https, port: 7480, targetPort: https}
---
# Source: weft/templates/etcd.yaml
apiVersion: v1
kind: Service
metadata:
  name: weft-etcd
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: etcd
spec:
  clusterIP: None
  # Members must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: etcd
  ports:
    - {name: clients, port: 2379, targetPort: clients}
    - {name: peers, port: 2380, targetPort: peers}
    - {name: metrics, port: 2381, targetPort: metrics}
---
# Source: weft/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: weft-agent
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: agent
spec:
  # The old agent must let go of the state folder before the new one starts.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  minReadySeconds: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: weft
      app.kubernetes.io/instance: "weft"
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weft
        app.kubernetes.io/instance: "weft"
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: weft-agent
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      priorityClassName: "system-node-critical"
      # Kubelet's folders are root's.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: "weft:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --node=$(NODE_NAME)
            - --controller=weft-controller.weft.svc:7400
            - --controller-ca=/etc/weft/join/ca.crt
            - --service-account-token-file=/etc/weft/join/token
            - --listen=:7401
            - --advertise=$(POD_IP)
            - --health-listen=:7403
            - --metrics-listen=:7402
            - --state-dir=/var/lib/weft/agent
            - --kubelet-dir=/var/lib/kubelet
            - --csi-driver=csi.weftfabric.io
            - --log-level=info
            - --log-format=text
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: links, containerPort: 7401}
            - {name: health, containerPort: 7403}
            - {name: metrics, containerPort: 7402}
          startupProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          # Kubelet and the agent send each other paths, so its folders keep theirs.
          volumeMounts:
            - {name: plugin, mountPath: /var/lib/kubelet/plugins/csi.weftfabric.io}
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: pods, mountPath: /var/lib/kubelet/pods}
            - {name: state, mountPath: /var/lib/weft/agent}
            - {name: socket, mountPath: /run/weft}
            - {name: join, mountPath: /etc/weft/join, readOnly: true}
      volumes:
        - name: plugin
          hostPath: {path: /var/lib/kubelet/plugins/csi.weftfabric.io, type: DirectoryOrCreate}
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: pods
          hostPath: {path: /var/lib/kubelet/pods, type: Directory}
        - name: state
          hostPath: {path: /var/lib/weft/csi.weftfabric.io, type: DirectoryOrCreate}
        - name: socket
          emptyDir: {}
        - name: join
          projected:
            sources:
              - serviceAccountToken: {audience: weft, path: token, expirationSeconds: 3600}
              - configMap:
                  name: weft-trust
                  items: [{key: ca.crt, path: ca.crt}]
---
# Source: weft/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weft-controller
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: weft
      app.kubernetes.io/instance: "weft"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weft
        app.kubernetes.io/instance: "weft"
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: weft-controller
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: weft
                    app.kubernetes.io/instance: "weft"
                    app.kubernetes.io/component: controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "weft:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --listen=:7400
            - --advertise=$(POD_IP)
            - --http-listen=:7480
            - "--http-url=https://localhost:7480"
            - --metrics-listen=:7402
            - --health-listen=:7403
            - --log-level=info
            - --log-format=text
            - --kubernetes-agents=weft/weft-agent
            - "--etcd=https://weft-etcd-0.weft-etcd.weft.svc:2379,https://weft-etcd-1.weft-etcd.weft.svc:2379,https://weft-etcd-2.weft-etcd.weft.svc:2379"
            - --etcd-ca=/etc/weft/etcd/ca.crt
            - --etcd-cert=/etc/weft/etcd/tls.crt
            - --etcd-key=/etc/weft/etcd/tls.key
          # Variables, so that commands under "kubectl exec" have them too.
          env:
            - {name: WEFT_CA, value: /etc/weft/ca}
            - {name: WEFT_FABRIC, value: "weft"}
            - {name: WEFT_CONTROLLER, value: "localhost:7400"}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: api, containerPort: 7400}
            - {name: metrics, containerPort: 7402}
            - {name: health, containerPort: 7403}
            - {name: https, containerPort: 7480}
          startupProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: ca, mountPath: /etc/weft/ca, readOnly: true}
            - {name: etcd, mountPath: /etc/weft/etcd, readOnly: true}
      volumes:
        - name: ca
          secret:
            secretName: weft-ca
            defaultMode: 0440
        - name: etcd
          projected:
            defaultMode: 0440
            sources:
              - secret:
                  name: "weft-etcd"
                  items: [{key: ca.crt, path: ca.crt}]
              - secret:
                  name: "weft-etcd"
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
---
# Source: weft/templates/etcd.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weft-etcd
  namespace: "weft"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: etcd
spec:
  serviceName: weft-etcd
  replicas: 3
  # No member is ready before a majority runs.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: weft
      app.kubernetes.io/instance: "weft"
      app.kubernetes.io/component: etcd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weft
        app.kubernetes.io/instance: "weft"
        app.kubernetes.io/component: etcd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: weft
                    app.kubernetes.io/instance: "weft"
                    app.kubernetes.io/component: etcd
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: etcd
          image: "registry.k8s.io/etcd:3.6.4-0"
          imagePullPolicy: IfNotPresent
          command: ["/usr/local/bin/etcd"]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --initial-cluster=weft-etcd-0=https://weft-etcd-0.weft-etcd.weft.svc:2380,weft-etcd-1=https://weft-etcd-1.weft-etcd.weft.svc:2380,weft-etcd-2=https://weft-etcd-2.weft-etcd.weft.svc:2380
            - --initial-advertise-peer-urls=https://$(POD_NAME).weft-etcd.weft.svc:2380
            - --advertise-client-urls=https://$(POD_NAME).weft-etcd.weft.svc:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --client-cert-auth
            - --trusted-ca-file=/etc/etcd/tls/ca.crt
            - --cert-file=/etc/etcd/tls/tls.crt
            - --key-file=/etc/etcd/tls/tls.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/etc/etcd/tls/ca.crt
            - --peer-cert-file=/etc/etcd/tls/tls.crt
            - --peer-key-file=/etc/etcd/tls/tls.key
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=5m
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: clients, containerPort: 2379}
            - {name: peers, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # A member with no majority is unhealthy, and a restart would not help it.
          livenessProbe:
            tcpSocket: {port: metrics}
            initialDelaySeconds: 120
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /etc/etcd/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: weft-etcd
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 4Gi
---
# Source: weft/templates/agent.yaml
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: "csi.weftfabric.io"
  labels:
    app.kubernetes.io/name: weft
    app.kubernetes.io/instance: "weft"
    app.kubernetes.io/component: agent
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: None
  volumeLifecycleModes: [Ephemeral]
