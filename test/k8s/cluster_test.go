//go:build k8s

package k8s

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// patience bounds every command and wait. It is long because only a failing test meets it.
	patience  = 3 * time.Minute
	pollPause = 500 * time.Millisecond
)

// lab runs k8s-lab. Its error holds all that the command printed.
func lab(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "../lab/k8s-lab", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &stdout, &stderr, time.Second
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func kubectl(args ...string) (string, error) {
	return lab("", append([]string{"exec", "kubectl"}, args...)...)
}

func helm(args ...string) (string, error) {
	return lab("", append([]string{"exec", "helm", "--namespace", system}, args...)...)
}

// must returns a function that fails the test on an error, and passes the value on.
func must(t *testing.T) func(string, error) string {
	return func(out string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
}

func decode[T any](out string, err error) (value T, _ error) {
	if err == nil {
		err = json.Unmarshal([]byte(out), &value)
	}
	return value, err
}

// list is kubectl get, for a kind of object whose type is T.
func list[T any](args ...string) ([]T, error) {
	found, err := decode[struct{ Items []T }](kubectl(append([]string{"get", "-o", "json"}, args...)...))
	return found.Items, err
}

func podsOf(t *testing.T, namespace string) []corev1.Pod {
	t.Helper()
	pods, err := list[corev1.Pod]("pods", "-n", namespace)
	if err != nil {
		t.Fatal(err)
	}
	return pods
}

func create[T any](t *testing.T, objects ...T) {
	t.Helper()
	var manifest bytes.Buffer
	for _, object := range objects {
		if err := json.NewEncoder(&manifest).Encode(object); err != nil {
			t.Fatal(err)
		}
	}
	must(t)(lab(manifest.String(), "exec", "kubectl", "create", "-f", "-"))
}

// await polls until check has no complaint. what completes "waited for".
func await(t *testing.T, what string, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > patience/2 {
			t.Fatalf("waited in vain for %s: %v", what, err)
		}
		time.Sleep(pollPause)
	}
	t.Logf("waited %.1f s for %s", time.Since(began).Seconds(), what)
}

// refusal checks that err is a failure that says all the words.
func refusal(err error, words ...string) error {
	for _, word := range words {
		// The first line repeats the command, which proves nothing.
		if _, said, _ := strings.Cut(fmt.Sprint(err), "\n"); !strings.Contains(said, word) {
			return fmt.Errorf("want a failure that says %q, got: %v", word, err)
		}
	}
	return nil
}

// dump logs the cluster's pods, events and logs, as far as it can get them.
func dump(t *testing.T) {
	show := func(args ...string) {
		out, err := kubectl(append([]string{"--request-timeout=10s"}, args...)...)
		if err != nil {
			out = err.Error()
		}
		t.Logf("kubectl %s\n%s", strings.Join(args, " "), out)
	}
	show("get", "nodes,pods,pvc", "-A", "-o", "wide")
	show("events", "-A", "--types=Warning")
	pods, err := list[corev1.Pod]("pods", "-A")
	if err != nil {
		t.Log(err)
	}
	for _, p := range pods {
		lines := "--tail=10"
		if p.Namespace == system {
			lines = "--tail=60"
		}
		show("logs", "-n", p.Namespace, p.Name, "--all-containers", "--timestamps", lines)
		if restarts(p) > 0 {
			show("logs", "-n", p.Namespace, p.Name, "--previous", lines)
		}
	}
}

func restarts(p corev1.Pod) (n int32) {
	for _, c := range p.Status.ContainerStatuses {
		n += c.RestartCount
	}
	return n
}
