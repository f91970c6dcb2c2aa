// Package management_test examines fabrics of real processes with traces,
// sweeps and traps, while paths are cut and daemons stopped.
package management_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

type path struct {
	From, To, Address, Via, Error string
	Up                            bool
	OneWay                        bool  `json:"one_way"`
	RoundTrip                     int64 `json:"rtt_ns"`
}

type sweep struct {
	Swept       int      `json:"nodes_swept"`
	Silent      []string `json:"nodes_silent"`
	Down        []string `json:"nodes_down"`
	Probed      int      `json:"paths_probed"`
	Unreachable []path
}

// run returns what a command prints with -o json, whatever its exit code.
func run[T any](t *testing.T, node *fabrictest.Node, args ...string) (value T) {
	t.Helper()
	p := node.Start(t, append(args, "-o", "json")...)
	p.ExitCode(t)
	if err := json.Unmarshal([]byte(p.Stdout.String()), &value); err != nil {
		t.Fatalf("weft %v: %v\n%s%s", args, err, p.Stdout, p.Stderr)
	}
	return value
}

func logOnFailure[T any](t *testing.T, last *T) {
	if t.Failed() {
		t.Logf("the last was %+v", *last)
	}
}

// awaitSweep sweeps until the result is as wanted, since on a loaded machine a
// probe may time out.
func awaitSweep(t *testing.T, f *fabrictest.Fabric, what string, wanted func(sweep) bool) (last sweep) {
	t.Helper()
	defer logOnFailure(t, &last)
	fabrictest.Eventually(t, what, func() bool {
		last = run[sweep](t, f.Node(1), "sweep")
		return wanted(last)
	})
	return last
}

func awaitHealthy(t *testing.T, f *fabrictest.Fabric, paths int) {
	t.Helper()
	awaitSweep(t, f, "every path to be up", func(s sweep) bool {
		return s.Swept == len(f.Nodes) && s.Probed == paths && len(s.Unreachable) == 0
	})
}

func awaitTrace(t *testing.T, from *fabrictest.Node, to, what string, wanted func(local.Trace) bool) (last local.Trace) {
	t.Helper()
	defer logOnFailure(t, &last)
	fabrictest.Eventually(t, what, func() bool {
		last = run[local.Trace](t, from, "trace", to)
		return wanted(last)
	})
	return last
}

func events(t *testing.T, f *fabrictest.Fabric, kind weftv1.EventType) []*weftv1.Event {
	t.Helper()
	all, err := f.Admin.Events(fabrictest.Context(t))
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(all, func(e *weftv1.Event) bool { return e.GetType() != kind })
}

func awaitTrap(t *testing.T, f *fabrictest.Fabric, node, peer string, kind weftv1.TrapKind) {
	t.Helper()
	fabrictest.Eventually(t, kind.String(), func() bool {
		return slices.ContainsFunc(events(t, f, weftv1.EventType_EVENT_TYPE_TRAP), func(e *weftv1.Event) bool {
			trap := e.GetTrap()
			return e.GetNode() == node && trap.GetPeer() == peer && trap.GetKind() == kind
		})
	})
}

func member(t *testing.T, f *fabrictest.Fabric, name string) *weftv1.Node {
	t.Helper()
	nodes, err := f.Admin.Nodes(fabrictest.Context(t))
	if err != nil {
		t.Fatal(err)
	}
	return nodes[slices.IndexFunc(nodes, func(n *weftv1.Node) bool { return n.GetName() == name })]
}

// startSession has one node read a segment of another's.
func startSession(t *testing.T, from, to *fabrictest.Node) {
	t.Helper()
	name := "for-" + from.Name()
	to.Start(t, "segment", "export", name, "--size", "64").Stdout.Expect(t, "ready")
	from.Run(t, "segment", "get", to.Name()+"/"+name)
}

func apply(t *testing.T, f *fabrictest.Fabric, config string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "fabric.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	f.Node(1).Run(t, "apply", "-f", file)
}
