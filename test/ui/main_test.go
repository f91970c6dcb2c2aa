//go:build ui

// Package ui_test uses the dashboard in Chromium, against fabrics of real processes.
package ui_test

import (
	"context"
	"slices"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

// TestDashboard starts one browser, in which each subtest has a profile of its own.
func TestDashboard(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(*testing.T, browser){
		"changes appear with no reload":   testLive,
		"a node's page plots its traffic": testNodePage,
		"groups open and filters narrow":  testExploring,
		"a rollout and its members show":  testConfiguration,
		"an admin acts":                   testAdmin,
		"an admin acts by keyboard":       testKeyboard,
		"a viewer cannot act":             testViewer,
		"markup stays text":               testMarkup,
		"another origin cannot act":       testOtherOrigin,
		"signing out and losing the link": testConnection,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

// view is an address, and an element that shows once its data has come from a
// fabric in which n1 has a session and a segment.
type view struct{ name, hash, loaded string }

var views = []view{
	{"overview", "#/", `#verdict`},
	{"topology", "#/topology", `.picture .edge`},
	{"matrix", "#/matrix", `.matrix td:is(.tcp, .rdma, .relay, .down)`},
	{"nodes", "#/nodes", row("Nodes", "n1")},
	{"node", "#/nodes/n1", `table[aria-label=Clients]`},
	{"sessions", "#/sessions", `table[aria-label=Sessions]`},
	{"segments", "#/segments", `table[aria-label=Segments]`},
	{"events", "#/events", `table[aria-label=Events]`},
	{"config", "#/config", `main .card`},
}

func row(table, key string) string {
	return `table[aria-label="` + table + `"] tr[data-key="` + key + `"]`
}

// cell selects the matrix's cell for two nodes or groups.
func cell(from, to string) string { return `.matrix td[aria-label^="` + from + ` to ` + to + `:"]` }

func disc(title string) string { return `.picture .disc[data-part="` + title + `"]` }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

const segmentBytes = 1 << 20

// share has one node publish a segment and another import it, which starts their session.
func share(t *testing.T, owner, user *fabrictest.Node, name string, allow ...weft.Rule) *weft.Import {
	t.Helper()
	must(wefttest.Attach(t, owner).Export(fabrictest.Context(t), name, segmentBytes, allow...))(t)
	return must(wefttest.Attach(t, user).Import(fabrictest.Context(t), owner.Name()+"/"+name, nil))(t)
}

// startShared returns three nodes, of which n2 imports n1's segment "table".
func startShared(t *testing.T, options fabrictest.Options) (*fabrictest.Fabric, *weft.Import) {
	t.Helper()
	options.Nodes, options.Dashboard = 3, true
	f := fabrictest.Start(t, options)
	return f, share(t, f.Node(1), f.Node(2), "table")
}

func apply(ctx context.Context, t *testing.T, f *fabrictest.Fabric, members ...*weftv1.Member) {
	t.Helper()
	change := &weftv1.ChangeConfigRequest_Apply{Apply: &weftv1.Configuration{Members: members}}
	must(f.Admin.ChangeConfig(ctx, &weftv1.ChangeConfigRequest{Change: change}))(t)
}

func stateOf(t *testing.T, f *fabrictest.Fabric, name string) weftv1.NodeState {
	t.Helper()
	nodes := must(f.Admin.Nodes(fabrictest.Context(t)))(t)
	return nodes[slices.IndexFunc(nodes, func(n *weftv1.Node) bool { return n.GetName() == name })].GetState()
}

func awaitLoss(t *testing.T, imported *weft.Import) {
	t.Helper()
	fabrictest.Eventually(t, "the import to fail", func() bool { return imported.Get(t.Context(), make([]byte, 1), 0) != nil })
}
