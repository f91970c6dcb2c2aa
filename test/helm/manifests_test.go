//go:build helm

package helm_test

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func read(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(manifests + name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestManifestsAreCurrent(t *testing.T) {
	t.Parallel()
	if diff := cmp.Diff(string(read(t, "weft.yaml")), string(output(t, exec.Command(manifests+"render")))); diff != "" {
		t.Errorf("run: deploy/kubernetes/render >deploy/kubernetes/weft.yaml\n%s", diff)
	}
}

func TestManifestsHoldNoSecretAndNeedOnlyThoseOfTheScript(t *testing.T) {
	t.Parallel()
	all := decode(t, read(t, "weft.yaml"))
	for key := range all {
		if strings.HasPrefix(key, "Secret/") {
			t.Errorf("weft.yaml holds %s", key)
		}
	}
	maps.Copy(all, decode(t, output(t, exec.Command(manifests+"make-secrets"))))
	maps.Copy(all, decode(t, read(t, "example-pod.yaml")))
	checkPods(t, all)
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	for name, cmd := range map[string]*exec.Cmd{"chart": template(""), "script": exec.Command(manifests + "make-secrets")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := decode(t, output(t, cmd))
			ca, member := get[*corev1.Secret](t, all, "Secret/weft-ca"), get[*corev1.Secret](t, all, "Secret/weft-etcd")
			if !leaf(t, ca).IsCA || get[*corev1.ConfigMap](t, all, "ConfigMap/weft-trust").Data["ca.crt"] != string(ca.Data["tls.crt"]) {
				t.Error("agents do not trust the controllers' CA")
			}
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(member.Data["ca.crt"])
			for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
				options := x509.VerifyOptions{Roots: roots, DNSName: "weft-etcd-2.weft-etcd.weft.svc", KeyUsages: []x509.ExtKeyUsage{usage}}
				if _, err := leaf(t, member).Verify(options); err != nil {
					t.Error(err)
				}
			}
			if _, err := leaf(t, ca).Verify(x509.VerifyOptions{Roots: roots}); err == nil {
				t.Error("etcd trusts the fabric's CA, and so every node")
			}
		})
	}
}

func leaf(t *testing.T, secret *corev1.Secret) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	return pair.Leaf
}
