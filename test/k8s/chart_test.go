//go:build k8s

package k8s

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	chart  = "../../helm/weft"
	driver = "csi.weftfabric.io"
	// The namespaces: Weft's own, and two of applications.
	system, apps, others = "weft", "apps", "others"

	bigBytes = 96 << 20
)

var (
	owner    = pod{apps, "owner", "node1", "export table 1048576"}
	near     = pod{apps, "near", "node1", "hold node1/big"}
	far      = pod{apps, "far", "node2", "hold node1/big"}
	big      = pod{apps, "big", "node1", fmt.Sprint("export big ", bigBytes)}
	stranger = pod{others, "stranger", "node1", "idle"}
	foreign  = pod{others, "foreign", "node2", "idle"}
)

// TestChart follows one release from install to uninstall. Each step builds on
// those before it.
func TestChart(t *testing.T) {
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"BadValue", badValue},
		{"Install", install},
		{"Share", share},
		{"Namespaces", namespaces},
		{"Upgrade", upgrade},
		{"CutOff", cutOff},
		{"DeletedExporter", deletedExporter},
		{"DeletedNode", deletedNode},
		{"Uninstall", uninstall},
	} {
		if !t.Run(step.name, step.run) {
			dump(t)
			return
		}
	}
}

func badValue(t *testing.T) {
	_, err := helm("install", "weft", chart, "-f", "testdata/values.yaml", "--set", "controller.replicas=-1")
	if err := refusal(err, "controller", "replicas"); err != nil {
		t.Error(err)
	}
	if releases := must(t)(helm("list", "--all", "--short")); releases != "" {
		t.Errorf("the refused install left %q", releases)
	}
}

func install(t *testing.T) {
	must(t)(kubectl("create", "-f", "testdata/cluster.yaml"))
	create(t, restrictedNamespace(apps), restrictedNamespace(others))
	must(t)(helm("install", "weft", chart, "-f", "testdata/values.yaml", "--wait", "--timeout=2m"))
	awaitNodes(t, map[string]string{"node1": "up", "node2": "up"})
	must(t)(helm("test", "weft", "--timeout=90s"))
	if phases := must(t)(kubectl("get", "pv", "-o", "jsonpath={.items[*].status.phase}")); phases != "Bound Bound Bound" {
		t.Errorf("etcd's volumes are %s", phases)
	}
}

func share(t *testing.T) {
	_, err := kubectl("run", "plain", "-n", apps, "--image=lab.test/workload:1", "--dry-run=server")
	if err := refusal(err, `violates PodSecurity "restricted`); err != nil {
		t.Fatal(err)
	}
	start(t, owner, near, far, stranger, foreign)
	owner.awaitLog(t, "exported")
	useTable(t)
	if err := refusal(far.run("map", "node1/table"), "at map", "[not mappable]"); err != nil {
		t.Error(err)
	}
}

// useTable checks the contents of owner's segment, and shares it, from both nodes.
func useTable(t *testing.T) {
	t.Helper()
	if err := errors.Join(near.run("map", "node1/table"), far.run("use", "node1/table")); err != nil {
		t.Fatal(err)
	}
}

func namespaces(t *testing.T) {
	expect := func(words ...string) {
		t.Helper()
		for _, p := range []pod{stranger, foreign} {
			if err := refusal(p.run("use", "node1/table", apps), words...); err != nil {
				t.Errorf("%s: %v", p.name, err)
			}
		}
	}
	allow := func(rule string) {
		t.Helper()
		if err := owner.run("allow", "node1/table", "rw:namespace="+apps, rule); err != nil {
			t.Fatal(err)
		}
	}
	if err := refusal(stranger.run("use", "node1/table"), "at import", "[not found]"); err != nil {
		t.Errorf("in its own namespace: %v", err)
	}
	expect("at import", "[permission denied]")
	allow("rw:serviceaccount=" + others + "/somebody-else")
	expect("at import", "[permission denied]")
	allow("read:namespace=" + others)
	expect("at put", "[permission denied]")
	allow("rw:serviceaccount=" + others + "/default")
	expect("at call", "[permission denied]") // The endpoint has a list of its own.
}

func upgrade(t *testing.T) {
	start(t, workers...)
	for node, f := range awaitFlowing(t) {
		if f.near.Ends+f.far.Ends > 0 {
			t.Fatalf("traffic from %s broke before the upgrade: %+v, %+v", node, f.near.Progress, f.far.Progress)
		}
	}
	secretsBefore, daemonsBefore := secrets(t), daemons(t)

	_, err := helm("upgrade", "weft", chart, "-f", "testdata/values.yaml", "--set", "etcd.replicas=1")
	if err := refusal(err, "etcd.replicas was 3"); err != nil {
		t.Fatal(err)
	}
	must(t)(helm("upgrade", "weft", chart, "-f", "testdata/values.yaml", "--set-string", "image.tag=2", "--wait", "--timeout=2m"))
	await(t, "every controller and agent to be replaced", func() error {
		now := daemons(t)
		for _, p := range now {
			if !strings.HasSuffix(p.Spec.Containers[0].Image, ":2") || !ready(p) {
				return fmt.Errorf("%s has %s; ready: %v", p.Name, p.Spec.Containers[0].Image, ready(p))
			}
		}
		if len(now) != len(daemonsBefore) {
			return fmt.Errorf("%d of %d pods", len(now), len(daemonsBefore))
		}
		return nil
	})

	for node, f := range awaitFlowing(t) {
		f.requireNearNeverStopped(t, node)
	}
	useTable(t)
	requireNoRestarts(t)
	if !cmp.Equal(secretsBefore, secrets(t)) {
		t.Error("the upgrade changed the secrets")
	}
}

func cutOff(t *testing.T) {
	must(t)(lab("", "cut", "node2"))
	t.Cleanup(func() { _, _ = lab("", "mend", "node2") }) // so that a dump has its logs
	awaitNodes(t, map[string]string{"node1": "up", "node2": "down"})
	await(t, "an import to fail as unreachable", func() error { // The first may meet the end of the session.
		return refusal(near.run("use", "node2/w3"), "at import", "[unreachable]")
	})
	must(t)(lab("", "mend", "node2"))
	awaitNodes(t, map[string]string{"node1": "up", "node2": "up"})
	for node, f := range awaitFlowing(t) {
		if f.near.Ends > 0 {
			t.Errorf("traffic within %s was broken: %+v", node, f.near.Progress)
		}
	}
	useTable(t)
	requireNoRestarts(t)
	remove(t, workers...)
}

func deletedExporter(t *testing.T) {
	before := sharedBytes(t)
	start(t, big)
	near.awaitLog(t, "holding")
	far.awaitLog(t, "holding")
	awaitSegments(t, "big", "table")
	if grown := sharedBytes(t) - before; grown < bigBytes*3/4 {
		t.Fatalf("a segment of %d bytes added %d to its node", bigBytes, grown)
	}

	remove(t, big)
	near.awaitLog(t, "[stale]")
	far.awaitLog(t, "[stale]")
	awaitSegments(t, "table")
	await(t, "its memory to be freed", func() error {
		if held := sharedBytes(t) - before; held > bigBytes/4 {
			return fmt.Errorf("node1 holds %d bytes more than before", held)
		}
		return nil
	})
}

func deletedNode(t *testing.T) {
	remove(t, far)
	remove(t, foreign)
	must(t)(kubectl("delete", "node/node2"))
	awaitNodes(t, map[string]string{"node1": "up"})
	// Its kubelet still runs, and takes this up. Otherwise the node's pods would
	// wait a minute for the garbage collector.
	must(t)(kubectl("create", "-f", "testdata/node2.yaml"))
}

// A pod that has the volume cannot end without its agent, so it must go first.
func uninstall(t *testing.T) {
	out, err := helm("uninstall", "weft", "--timeout=90s")
	if err := refusal(err, apps+"/owner", apps+"/near", others+"/stranger"); err != nil {
		t.Fatal(err, out)
	}
	if err := near.run("map", "node1/table"); err != nil {
		t.Error("after the refused uninstall:", err)
	}
	remove(t, owner, near)
	remove(t, stranger)
	must(t)(helm("uninstall", "weft", "--wait", "--timeout=90s"))
	await(t, "all pods to be gone", func() error {
		if left := must(t)(kubectl("get", "pods,csidrivers", "-A", "-o", "name")); left != "" {
			return errors.New(left)
		}
		return nil
	})
}
