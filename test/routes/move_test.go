package routes_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/test/traffic"
)

func TestTrafficMovesToARelayAndBack(t *testing.T) {
	t.Parallel()
	f := start(t, fabrictest.Options{Nodes: 3, Proxied: true}, "n3")
	load := traffic.Start(t, f.Node(1), f.Node(2))
	epoch := f.awaitRoute(direct)
	for _, cut := range []fabrictest.Passage{fabrictest.BlackHole, fabrictest.Refuse} {
		f.setDirect(cut)
		f.awaitRoute("n3")
		load.AwaitFlowing()
		f.setDirect(fabrictest.Pass)
		if now := f.awaitRoute(direct); now != epoch {
			t.Fatalf("the epoch went from %d to %d", epoch, now)
		}
		load.AwaitFlowing()
	}
	load.RequireUnbroken()
}

func TestKilledRelayIsReplacedWithNoController(t *testing.T) {
	t.Parallel()
	f := start(t, fabrictest.Options{Nodes: 4, Proxied: true}, "n3", "n4")
	f.setDirect(fabrictest.Refuse)
	load := traffic.Start(t, f.Node(1), f.Node(2))
	var via string
	fabrictest.Eventually(t, "a relayed session", func() bool {
		via = f.session().GetRoute().GetVia()
		return via != direct
	})
	used, spare := f.Node(3), f.Node(4)
	if via == spare.Name() {
		used, spare = spare, used
	}
	f.Controller.Kill()
	used.Kill()
	f.awaitLog(f.Node(1), "session moved", spare.Name())
	load.AwaitFlowing()
	load.RequireUnbroken()

	spare.Kill()
	f.awaitLog(f.Node(1), "session down")
}

func TestSessionEndsWhenNoRelayIsAllowed(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, fabrictest.Options{Nodes: 3, Proxied: true}, "n3"), fabrictest.Context(t)
	f.setDirect(fabrictest.Refuse)
	client, _ := f.export()
	segment, err := client.Import(ctx, "n2/data", nil)
	must.OK(t, err)
	f.awaitRoute("n3")

	f.allow()
	await(t, segment.Done())
	if err := segment.Err(); !errors.Is(err, weft.ErrSessionEnded) {
		t.Errorf("the import ended with %v", err)
	}
	if _, err := client.Import(ctx, "n2/data", nil); !errors.Is(err, weft.ErrUnreachable) || strings.Contains(err.Error(), "n3") {
		t.Errorf("an import with no route gave %v", err)
	}
}

func TestEachAddressIsTried(t *testing.T) {
	t.Parallel()
	// The first address of each takes connections and says nothing.
	mute := "--advertise=" + newTap(t).address() + ",127.0.0.1"
	f := start(t, fabrictest.Options{AgentFlags: map[string][]string{"n1": {mute}, "n2": {mute}}})
	client, _ := f.export()
	_, err := client.Import(fabrictest.Context(t), "n2/data", nil)
	must.OK(t, err)
}

func TestDisabledNodeLosesItsRelayedSession(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, fabrictest.Options{Nodes: 3, Proxied: true}, "n3"), fabrictest.Context(t)
	f.setDirect(fabrictest.Refuse)
	client, _ := f.export()
	segment, err := client.Import(ctx, "n2/data", nil)
	must.OK(t, err)
	f.Node(1).Run(t, "node", "disable", "n2")
	await(t, segment.Done())
	if _, err := client.Import(ctx, "n2/data", nil); !errors.Is(err, weft.ErrPermission) {
		t.Errorf("an import from a disabled node gave %v", err)
	}
	f.Node(1).Run(t, "node", "enable", "n2")
	_, err = client.Import(ctx, "n2/data", &weft.ImportOptions{Wait: true})
	must.OK(t, err)
}
