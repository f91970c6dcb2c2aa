//go:build helm

package helm_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

const (
	agent      = "DaemonSet/weft-agent"
	controller = "Deployment/weft-controller"
	etcd       = "StatefulSet/weft-etcd"

	externalEtcd = "etcd.external.endpoints={https://a:2379,https://b:2379},etcd.external.caSecret=own-ca"
	withRDMA     = "rdma.enabled=true,rdma.resourceName=rdma/hca"
)

func TestLint(t *testing.T) {
	t.Parallel()
	output(t, helm("lint", "--strict", chart))
}

func TestFeatures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		values string
		has    map[string]string // an object, and some of its JSON
		lacks  []string
	}{
		"defaults": {
			has:   map[string]string{"PodDisruptionBudget/weft-controller": `"maxUnavailable":1`, etcd: `"replicas":3`, agent: `"path":"/var/lib/weft/csi.weftfabric.io"`},
			lacks: []string{"NetworkPolicy/weft-etcd", "ServiceMonitor/weft-metrics", "PrometheusRule/weft-alerts", "ConfigMap/weft-grafana", "Certificate/weft-ca"},
		},
		"one etcd": {
			values: "etcd.replicas=1,etcd.storage.className=fast",
			has:    map[string]string{controller: `"--etcd=https://weft-etcd-0.weft-etcd.weft.svc:2379"`, etcd: `"storageClassName":"fast"`},
		},
		"external etcd": {
			values: externalEtcd + ",etcd.external.clientSecret=own-client,etcd.external.loginSecret=own-login,networkPolicy.enabled=true",
			has:    map[string]string{controller: `"--etcd=https://a:2379,https://b:2379"`},
			lacks:  []string{etcd, "Secret/weft-etcd", "Service/weft-etcd", "NetworkPolicy/weft-etcd"},
		},
		"external etcd in the clear": {values: "etcd.external.endpoints={http://a:2379}", has: map[string]string{controller: `"--etcd=http://a:2379"]`}},
		"cert-manager": {
			values: "certificates.source=cert-manager",
			has:    map[string]string{"Certificate/weft-ca": `"Name":"weft-self"`, "Certificate/weft-etcd": "weft-etcd-2.weft-etcd.weft.svc"},
			lacks:  []string{"Secret/weft-ca", "Secret/weft-etcd"},
		},
		"an outside issuer": {
			values: externalEtcd + ",certificates.source=cert-manager,certificates.issuerRef.name=corp,certificates.issuerRef.kind=ClusterIssuer",
			has:    map[string]string{"Certificate/weft-ca": `"Name":"corp","Kind":"ClusterIssuer"`},
			lacks:  []string{"Certificate/weft-etcd"},
		},
		"monitor": {values: "serviceMonitor.enabled=true,serviceMonitor.labels.release=kps", has: map[string]string{"ServiceMonitor/weft-metrics": `"release":"kps"`}},
		"agents scraped": {
			values: "serviceMonitor.enabled=true,agent.metricsPort=9000",
			has:    map[string]string{"Service/weft-agent": `"name":"metrics","port":9000`, agent: `"--metrics-listen=:9000"`},
		},
		"agents scraped on the host's network": {
			values: "serviceMonitor.enabled=true,agent.hostNetwork=true,agent.metricsOnHost=true",
			has:    map[string]string{"Service/weft-agent": `"clusterIP":"None"`, agent: `"--metrics-listen=[$(POD_IP)]:7402"`},
		},
		"JSON logs": {values: "logFormat=json", has: map[string]string{controller: `"--log-format=json"`, agent: `"--log-format=json"`}},
		"dashboard": {
			values: "controller.http.url=https://weft.example.com,controller.http.tlsSecret=own-web",
			has:    map[string]string{controller: `"--http-listen=:7480","--http-url=https://weft.example.com","--http-cert=/etc/weft/http/tls.crt"`, "Service/weft-controller": `"port":7480`},
		},
		"replicas reach each other": {
			values: "networkPolicy.enabled=true",
			has:    map[string]string{controller: `"--advertise=$(POD_IP)"`, "NetworkPolicy/weft-controller": `"weft"}}},{"podSelector":{"matchLabels":{"app.kubernetes.io/component":"controller"`},
		},
		"network policy": {
			values: "networkPolicy.enabled=true",
			has:    map[string]string{"NetworkPolicy/weft-agent": `[{"port":"links"}],"from"`, "NetworkPolicy/weft-controller": `[{"port":"api"}],"from"`},
		},
		"network policy on the host's network": {
			values: "networkPolicy.enabled=true,agent.hostNetwork=true",
			has:    map[string]string{"NetworkPolicy/weft-controller": `[{"port":"api"}]}`, agent: "ClusterFirstWithHostNet"},
			lacks:  []string{"NetworkPolicy/weft-agent"},
		},
		"the RDMA device":  {values: withRDMA + ",agent.resources.limits.memory=1Gi", has: map[string]string{agent: `"limits":{"memory":"1Gi","rdma/hca":"1"}`}},
		"the RDMA network": {values: withRDMA, has: map[string]string{agent: `"hostNetwork":true`}},
		"placement": {
			values: "controller.nodeSelector.pool=a,controller.tolerations[0].key=b,etcd.priorityClassName=c,image.pullSecrets={d},podAnnotations.e=f",
			has:    map[string]string{controller: `"pool":"a"`, "Pod/weft-uninstall-check": `"key":"b"`, etcd: `"priorityClassName":"c"`, "Pod/weft-test": `[{"name":"d"}]`, agent: `"e":"f"`},
		},
		"text stays text": {
			values: "fabric=1e3,agent.extraArgs={--label=a: b #c}",
			has:    map[string]string{controller: `"value":"1e3"`, agent: `"--label=a: b #c"`},
		},
		"another driver and kubelet": {
			values: "csiDriver=two.example.com,agent.kubeletDir=/k",
			has:    map[string]string{"CSIDriver/two.example.com": "Ephemeral", agent: `"mountPath":"/k/plugins/two.example.com"`, "Pod/weft-uninstall-check": "--csi-driver=two.example.com"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := decode(t, output(t, template(c.values)))
			for key, want := range c.has {
				if text, err := json.Marshal(all[key]); err != nil || !strings.Contains(string(text), want) {
					t.Errorf("%s lacks %s: %s (%v)", key, want, text, err)
				}
			}
			for _, key := range c.lacks {
				if all[key] != nil {
					t.Errorf("%s is there", key)
				}
			}
			checkPods(t, all)
		})
	}
}

// checkPods holds each pod to the restricted level, but for the agent's user and
// host folders, and finds what it refers to. Secrets named own-* are the user's.
func checkPods(t *testing.T, all objects) {
	t.Helper()
	for key, pod := range all.pods() {
		spec, security := pod.Spec, pod.Spec.Containers[0].SecurityContext
		if *security.AllowPrivilegeEscalation || security.Privileged != nil || !slices.Equal(security.Capabilities.Drop, []corev1.Capability{"ALL"}) ||
			spec.SecurityContext.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault {
			t.Errorf("%s is not confined: %v", key, security)
		}
		hostPath := slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
		if key != agent && (hostPath || spec.HostNetwork || len(security.Capabilities.Add) > 0 || !*spec.SecurityContext.RunAsNonRoot) {
			t.Errorf("%s is not restricted", key)
		}
		for _, need := range needs(spec) {
			name, secret := strings.CutPrefix(need, "Secret/")
			if all[need] == nil && (!secret || all["Certificate/"+name] == nil) && !strings.HasPrefix(name, "own-") {
				t.Errorf("%s needs %s, which nothing makes", key, need)
			}
			if need == "Secret/weft-ca" && key != controller {
				t.Errorf("%s mounts the CA's key", key)
			}
		}
	}
}

func needs(spec corev1.PodSpec) (keys []string) {
	if spec.ServiceAccountName != "" {
		keys = append(keys, "ServiceAccount/"+spec.ServiceAccountName)
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.CSI != nil:
			keys = append(keys, "CSIDriver/"+volume.CSI.Driver)
		case volume.Secret != nil:
			keys = append(keys, "Secret/"+volume.Secret.SecretName)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					keys = append(keys, "Secret/"+source.Secret.Name)
				} else if source.ConfigMap != nil {
					keys = append(keys, "ConfigMap/"+source.ConfigMap.Name)
				}
			}
		}
	}
	return keys
}

func TestRights(t *testing.T) {
	t.Parallel()
	var got []string
	for _, object := range decode(t, output(t, template(""))) {
		if role, ok := object.(*rbacv1.ClusterRole); ok {
			for _, rule := range role.Rules {
				got = append(got, strings.Join(slices.Concat([]string{role.Name}, rule.Verbs, rule.Resources), " "))
			}
		}
	}
	slices.Sort(got)
	want := []string{"weft:weft-controller create tokenreviews", "weft:weft-controller get list nodes", "weft:weft-uninstall-check list pods"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadValuesFailByName(t *testing.T) {
	t.Parallel()
	for values, name := range map[string]string{
		"controler.replicas=2":                   "controler",
		"controller.replica=2":                   "replica",
		"controller.replicas=two":                "controller.replicas",
		"controller.replicas=-1":                 "controller.replicas",
		"controller.resources.limit.cpu=1":       "limit",
		"controller.resources.limits.memroy=1":   "memroy",
		"controller.resources.limits.memory=1GB": "controller.resources.limits.memory",
		"agent.tolerations[0].efect=NoSchedule":  "efect",
		"agent.kubeletDir=var/lib/kubelet":       "agent.kubeletDir",
		"agent.linkPort=7403":                    "agent.linkPort",
		"agent.extraArgs={busy-poll}":            "agent.extraArgs",
		"etcd.replicas=2":                        "etcd.replicas",
		"etcd.storage.size=4":                    "etcd.storage.size",
		"etcd.external.endpoints={a:2379}":       "etcd.external.endpoints",
		"etcd.external.endpoints={https://a}":    "etcd.external.caSecret",
		"etcd.external.loginSecret=a":            "etcd.external.loginSecret",
		"fabric=a/b":                             "fabric",
		"fabric=null":                            "fabric",
		"csiDriver=Weft_CSI":                     "csiDriver",
		"logFormat=xml":                          "logFormat",
		"agent.metricsPort=7401":                 "agent.metricsPort",
		"controller.http.url=https://a/b":        "controller.http.url",
		"prometheusRule.enable=true":             "enable",
		"logLevel=loud":                          "logLevel",
		"image.repository=weft:1":                "image.repository",
		"certificates.source=vault":              "certificates.source",
		"certificates.issuerRef.name=a":          "certificates.issuerRef",
		"rdma.enabled=true":                      "rdma.resourceName",
		"networkPolicy.enabled=yes":              "networkPolicy.enabled",

		"etcd.external.endpoints={http://a},etcd.external.caSecret=a": "etcd.external.endpoints",
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			out, err := template(values).CombinedOutput()
			// Some releases of helm write a value's path with slashes.
			if err == nil || !strings.Contains(strings.ReplaceAll(string(out), "/", "."), name) {
				t.Errorf("want a failure that names %s, got %v: %.400s", name, err, out)
			}
		})
	}
}
