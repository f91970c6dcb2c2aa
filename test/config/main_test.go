// Package config_test changes the configuration of real fabrics through the
// command line.
package config_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

type fabric struct {
	*fabrictest.Fabric
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is the test's.
}

func start(t *testing.T, o fabrictest.Options) fabric {
	t.Helper()
	t.Parallel()
	return fabric{Fabric: fabrictest.Start(t, o), t: t, ctx: fabrictest.Context(t)}
}

// spawn starts "weft command" with input on its standard input.
func (f fabric) spawn(command, input string) *fabrictest.Process {
	cmd := f.Node(1).Command(f.t, strings.Fields(command)...)
	cmd.Stdin = strings.NewReader(input)
	return fabrictest.Spawn(f.t, cmd)
}

// prints runs a command that must succeed, and returns its output.
func (f fabric) prints(command, input, want string) string {
	f.t.Helper()
	output := f.spawn(command, input).Succeed(f.t)
	if !strings.Contains(output, want) {
		f.t.Fatalf("weft %s printed %q, want %q", command, output, want)
	}
	return output
}

func (f fabric) refuses(command, input, want string) {
	f.t.Helper()
	if p := f.spawn(command, input); p.ExitCode(f.t) == 0 || !strings.Contains(p.Stderr.String(), want) {
		f.t.Fatalf("weft %s printed %q and %q, want a failure with %q", command, p.Stdout, p.Stderr, want)
	}
}

func (f fabric) attach(node int) *weft.Client {
	return wefttest.Attach(f.t, f.Node(node))
}

// exporters returns a client of each node, from index 1, that exports "data".
func (f fabric) exporters() []*weft.Client {
	clients := []*weft.Client{nil}
	for i := range f.Nodes {
		client := f.attach(i + 1)
		must.Get(client.Export(f.ctx, "data", 8))
		clients = append(clients, client)
	}
	return clients
}

func (f fabric) use(client *weft.Client, node string) *weft.Import {
	f.t.Helper()
	imported, err := client.Import(f.ctx, node+"/data", nil)
	if err != nil {
		f.t.Fatal(err)
	}
	return imported
}

func (f fabric) works(imported *weft.Import) {
	f.t.Helper()
	if err := imported.Put(f.ctx, []byte("x"), 0); err != nil {
		f.t.Fatal(err)
	}
}

func (f fabric) ends(imported *weft.Import) {
	f.t.Helper()
	var err error
	fabrictest.Eventually(f.t, "the session to end", func() bool {
		err = imported.Put(f.ctx, []byte("x"), 0)
		return err != nil
	})
	if !errors.Is(err, weft.ErrSessionEnded) {
		f.t.Fatalf("a put failed with %v, want the end of its session", err)
	}
}

func (f fabric) forbids(client *weft.Client, node, want string) {
	f.t.Helper()
	if _, err := client.Import(f.ctx, node+"/data", nil); !errors.Is(err, weft.ErrPermission) || !strings.Contains(err.Error(), want) {
		f.t.Fatalf("an import from %s gave %v, want it denied with %q", node, err, want)
	}
}

// node returns nil if the controller lists no such node.
func (f fabric) node(name string) *weftv1.Node {
	nodes, _ := f.Admin.Nodes(f.ctx)
	if i := slices.IndexFunc(nodes, func(n *weftv1.Node) bool { return n.GetName() == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

func (f fabric) awaitLog(node int, text string) {
	f.t.Helper()
	fabrictest.Eventually(f.t, "an agent to log "+text, func() bool { return strings.Contains(f.Node(node).Log(), text) })
}

func (f fabric) awaitAudit(action string, outcome weftv1.AuditOutcome) {
	f.t.Helper()
	fabrictest.Eventually(f.t, "an audit of "+action, func() bool {
		events, _ := f.Admin.Events(f.ctx)
		return slices.ContainsFunc(events, func(e *weftv1.Event) bool {
			return e.GetAudit().GetAction() == action && e.GetAudit().GetOutcome() == outcome && strings.Contains(e.GetAudit().GetActor(), "admin")
		})
	})
}
