//go:build k8s

package k8s

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// row is what the tests read of a node or a segment.
type row struct{ Name, State string }

// listed runs "weft KIND list" as an operator does.
func listed(kind string) ([]row, error) {
	return decode[[]row](kubectl("exec", "-n", system, "deploy/weft-controller", "--", "/weft", kind, "list", "-o", "json"))
}

// awaitNodes waits until the fabric has just these nodes, in these states.
func awaitNodes(t *testing.T, want map[string]string) {
	t.Helper()
	await(t, fmt.Sprint("the nodes ", want), func() error {
		rows, err := listed("node")
		got := map[string]string{}
		for _, r := range rows {
			got[r.Name] = r.State
		}
		if err == nil && !maps.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return err
	})
}

// awaitSegments waits until the directory has just these names, which are sorted.
func awaitSegments(t *testing.T, want ...string) {
	t.Helper()
	await(t, fmt.Sprint("the segments ", want), func() error {
		rows, err := listed("segment")
		var got []string
		for _, r := range rows {
			got = append(got, r.Name)
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return err
	})
}

// secrets returns the data of the chart's secrets, by name.
func secrets(t *testing.T) map[string]map[string][]byte {
	t.Helper()
	found, err := list[corev1.Secret]("secrets", "-n", system, "--field-selector=type!=helm.sh/release.v1")
	if len(found) == 0 {
		t.Fatal("found no secrets:", err)
	}
	data := map[string]map[string][]byte{}
	for _, s := range found {
		data[s.Name] = s.Data
	}
	return data
}

// daemons returns the pods of the controllers and the agents.
func daemons(t *testing.T) []corev1.Pod {
	t.Helper()
	pods := slices.DeleteFunc(podsOf(t, system), func(p corev1.Pod) bool {
		return !strings.HasPrefix(p.Name, "weft-controller-") && !strings.HasPrefix(p.Name, "weft-agent-")
	})
	if len(pods) == 0 {
		t.Fatal("found no controller or agent")
	}
	return pods
}

func ready(p corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func requireNoRestarts(t *testing.T) {
	t.Helper()
	for _, p := range slices.Concat(podsOf(t, apps), podsOf(t, others), daemons(t)) {
		if restarts(p) > 0 || p.Status.Phase != corev1.PodRunning {
			t.Errorf("%s is %s, after %d restarts", p.Name, p.Status.Phase, restarts(p))
		}
	}
}

// sharedBytes returns the shared memory that the kernel charges to node1.
func sharedBytes(t *testing.T) int64 {
	t.Helper()
	n, err := strconv.ParseInt(strings.TrimSpace(must(t)(lab("", "shmem", "node1"))), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}
