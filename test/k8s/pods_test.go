//go:build k8s

package k8s

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod is an application: test/k8s/workload, with the command that it starts with.
type pod struct{ namespace, name, node, command string }

func restrictedNamespace(name string) corev1.Namespace {
	return corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}},
	}
}

// manifest gives all pods one uid, so that only the namespace can tell them apart.
func (p pod) manifest() corev1.Pod {
	return corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: p.name},
		Spec: corev1.PodSpec{
			NodeName:                     p.node,
			AutomountServiceAccountToken: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(1000)), RunAsGroup: new(int64(1000)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "workload", Image: "lab.test/workload:1", Args: strings.Fields(p.command), Stdin: true,
				// With no request, a pod gets almost no CPU while others start.
				Resources:    corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
				VolumeMounts: []corev1.VolumeMount{{Name: "weft", MountPath: "/run/weft"}},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
			Volumes: []corev1.Volume{{Name: "weft", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: driver, ReadOnly: new(true)}}}},
		},
	}
}

// start returns once the pods run.
func start(t *testing.T, pods ...pod) {
	t.Helper()
	var manifests []corev1.Pod
	for _, p := range pods {
		manifests = append(manifests, p.manifest())
	}
	create(t, manifests...)
	for _, p := range pods {
		must(t)(kubectl("wait", "-n", p.namespace, "pod/"+p.name, "--for=condition=Ready", "--timeout=90s"))
	}
}

// remove returns once the pods, which share a namespace, are gone.
func remove(t *testing.T, pods ...pod) {
	t.Helper()
	args := []string{"delete", "pods", "--timeout=90s", "-n", pods[0].namespace}
	for _, p := range pods {
		args = append(args, p.name)
	}
	must(t)(kubectl(args...))
}

// run runs another command of the workload in the pod.
func (p pod) run(args ...string) error {
	_, err := kubectl(append([]string{"exec", "-n", p.namespace, p.name, "--", "/workload"}, args...)...)
	return err
}

func (p pod) awaitLog(t *testing.T, text string) {
	t.Helper()
	await(t, fmt.Sprintf("%s to say %q", p.name, text), func() error {
		out, err := kubectl("logs", "-n", p.namespace, p.name)
		if err == nil && !strings.Contains(out, text) {
			return fmt.Errorf("it said %q", out)
		}
		return err
	})
}
