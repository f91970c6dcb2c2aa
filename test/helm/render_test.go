//go:build helm

// Package helm_test checks the chart and the plain manifests, with no cluster.
// It needs helm, on PATH or in $HELM, and openssl.
package helm_test

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"sigs.k8s.io/yaml"
)

const (
	chart     = "../../helm/weft"
	manifests = "../../deploy/kubernetes/"
)

func helm(args ...string) *exec.Cmd { return exec.Command(cmp.Or(os.Getenv("HELM"), "helm"), args...) }

func template(values string) *exec.Cmd {
	return helm("template", "weft", chart, "--namespace", "weft", "--set", values)
}

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return out
}

// custom is an object of cert-manager or of the Prometheus operator. It has only
// the fields that the chart may use.
type custom struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		IsCA                             bool
		CommonName, SecretName, Duration string
		DNSNames, Usages                 []string
		PrivateKey                       struct {
			Algorithm, RotationPolicy string
			Size                      int
		}
		IssuerRef  struct{ Name, Kind, Group string }
		CA         struct{ SecretName string }
		SelfSigned struct{}
		Selector   metav1.LabelSelector
		Endpoints  []struct{ Port string }
		Groups     []ruleGroup
	}
}

type ruleGroup struct {
	Name  string
	Rules []struct {
		Alert, Expr, For    string
		Labels, Annotations map[string]string
	}
}

// objects are keyed by KIND/NAME.
type objects map[string]metav1.Object

var separator = regexp.MustCompile(`(?m)^---$`)

// decode fails on a field that is unknown, repeated or of the wrong type.
func decode(t *testing.T, stream []byte) objects {
	t.Helper()
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(appsv1.AddToScheme, corev1.AddToScheme, networkingv1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme, storagev1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	decoder := json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{Yaml: true, Strict: true})
	all := objects{}
	for _, text := range separator.Split(string(stream), -1) {
		var kind *metav1.TypeMeta
		if err := yaml.Unmarshal([]byte(text), &kind); err != nil {
			t.Fatalf("%v\n%s", err, text)
		} else if kind == nil {
			continue
		}
		var object metav1.Object
		var err error
		switch kind.GroupVersionKind().GroupVersion() {
		case schema.GroupVersion{Group: "cert-manager.io", Version: "v1"}, schema.GroupVersion{Group: "monitoring.coreos.com", Version: "v1"}:
			object = &custom{}
			err = yaml.UnmarshalStrict([]byte(text), object)
		default:
			var typed runtime.Object
			typed, _, err = decoder.Decode([]byte(text), nil, nil)
			object, _ = typed.(metav1.Object)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		key := kind.Kind + "/" + object.GetName()
		if all[key] != nil {
			t.Fatalf("%s is there twice", key)
		}
		all[key] = object
	}
	return all
}

func get[T metav1.Object](t *testing.T, all objects, key string) T {
	t.Helper()
	object, ok := all[key].(T)
	if !ok {
		t.Fatalf("there is no %s", key)
	}
	return object
}

// pods returns the pod of each object that is one or makes some.
func (all objects) pods() map[string]corev1.PodTemplateSpec {
	pods := map[string]corev1.PodTemplateSpec{}
	for key, object := range all {
		switch o := object.(type) {
		case *corev1.Pod:
			pods[key] = corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
		case *appsv1.Deployment:
			pods[key] = o.Spec.Template
		case *appsv1.DaemonSet:
			pods[key] = o.Spec.Template
		case *appsv1.StatefulSet:
			pods[key] = o.Spec.Template
		}
	}
	return pods
}
