// Package control does to a real fabric's control plane what goes wrong in the
// field: agents and controllers die, etcd forgets, addresses mislead and
// versions differ.
package control

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/traffic"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{Roles: traffic.Roles}) }

// offer exports a segment that holds its node's name, and returns its node/name.
func offer(t *testing.T, node *fabrictest.Node, name string) string {
	t.Helper()
	segment, err := wefttest.Attach(t, node).Export(fabrictest.Context(t), name, int64(len(node.Name())))
	must.OK(t, err)
	copy(segment.Bytes(), node.Name())
	return node.Name() + "/" + name
}

// reach reads what offer exported, and returns the epoch of the session.
func reach(t *testing.T, client *weft.Client, address string) uint64 {
	t.Helper()
	ctx := fabrictest.Context(t)
	imported, err := client.Import(ctx, address, &weft.ImportOptions{Wait: true})
	must.OK(t, err)
	defer imported.Close()
	got := make([]byte, imported.Size())
	must.OK(t, imported.Get(ctx, got, 0))
	if !strings.HasPrefix(address, string(got)+"/") {
		t.Fatalf("%s led to %q", address, got)
	}
	return imported.Epoch()
}

// awaitSegments waits until a controller lists just these, which are in order.
func awaitSegments(t *testing.T, controller *admin.Client, want ...string) {
	t.Helper()
	fabrictest.Eventually(t, "the directory to be "+strings.Join(want, ", "), func() bool {
		entries, err := controller.Entries(t.Context(), weftv1.EntryKind_ENTRY_KIND_SEGMENT)
		return err == nil && slices.EqualFunc(entries, want, func(e *weftv1.Entry, address string) bool { return e.GetNode()+"/"+e.GetName() == address })
	})
}

func describe(t *testing.T, f *fabrictest.Fabric, node *fabrictest.Node) *weftv1.Node {
	t.Helper()
	nodes, err := f.Admin.Nodes(t.Context())
	must.OK(t, err)
	k := slices.IndexFunc(nodes, func(n *weftv1.Node) bool { return n.GetName() == node.Name() })
	if k < 0 {
		t.Fatal("the controller does not list", node.Name())
	}
	return nodes[k]
}

func TestAnAgentKilledForGood(t *testing.T) {
	t.Parallel()
	ctx, f := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{})
	survivor, lost := wefttest.Attach(t, f.Node(1)), wefttest.Attach(t, f.Node(2))
	kept, doomed := offer(t, f.Node(1), "kept"), offer(t, f.Node(2), "doomed")
	awaitSegments(t, f.Admin, kept, doomed)

	arrived := make(chan struct{})
	_, err := lost.Listen(ctx, "service", &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		1: func(_ context.Context, r *weft.Request) { r.Detach(); close(arrived) },
	}})
	must.OK(t, err)
	channel, err := survivor.Dial(ctx, "n2/service", nil)
	must.OK(t, err)
	imported, err := survivor.Import(ctx, doomed, nil)
	must.OK(t, err)
	joined := make(chan error, 1)
	go func() { _, err := lost.Join(ctx, "pair", 2, nil); joined <- err }()
	group, err := survivor.Join(ctx, "pair", 2, nil)
	must.OK(t, errors.Join(err, <-joined))

	waits := map[string]func() error{
		"a call":    func() error { return channel.Call(ctx, &weft.Message{Type: 1}, nil) },
		"a barrier": func() error { return group.Barrier(ctx) },
		"a signal":  func() error { return imported.WaitSignal(ctx) },
	}
	results := map[string]chan error{}
	for what, wait := range waits {
		result := make(chan error, 1)
		results[what] = result
		go func() { result <- wait() }()
	}
	<-arrived
	f.Node(2).Kill()
	for what, result := range results {
		err := <-result
		if failure, typed := errors.AsType[*weft.Error](err); !typed || failure.Node != "n2" || ctx.Err() != nil {
			t.Errorf("the wait for %s gave %v, want a failure that names n2", what, err)
		}
	}
	awaitSegments(t, f.Admin, kept)
	if state := describe(t, f, f.Node(2)).GetState(); state != weftv1.NodeState_NODE_STATE_DOWN {
		t.Errorf("n2 is %v", state)
	}
}
