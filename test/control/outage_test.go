package control

import (
	"slices"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/traffic"
)

func requireNobodyExpired(t *testing.T, f *fabrictest.Fabric) {
	t.Helper()
	var events []*weftv1.Event
	fabrictest.Eventually(t, "the history", func() bool {
		var err error
		events, err = f.Admin.Events(t.Context())
		return err == nil && len(events) > 0
	})
	for _, event := range events {
		if kind := event.GetType(); kind == weftv1.EventType_EVENT_TYPE_NODE_DOWN || kind == weftv1.EventType_EVENT_TYPE_SESSION_DOWN {
			t.Errorf("the history has %v", event)
		}
	}
}

// An outage of 6 s is longer than a controller's lease and a node's silence.
func TestControllersAndEtcdDownPastTheTimeOuts(t *testing.T) { testOutage(t, 6*time.Second) }

func testOutage(t *testing.T, length time.Duration) {
	t.Parallel()
	for name, fault := range map[string]struct {
		begin, end func(*fabrictest.Daemon, testing.TB)
	}{
		"killed":  {func(d *fabrictest.Daemon, _ testing.TB) { d.Kill() }, (*fabrictest.Daemon).Restart},
		"stopped": {(*fabrictest.Daemon).Stop, func(d *fabrictest.Daemon, _ testing.TB) { d.Resume() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fabrictest.Start(t, fabrictest.Options{Nodes: 3, Controllers: 3, Etcd: 3, Proxied: true})
			// n3 has no session, so no peer can vouch for it.
			load := traffic.Start(t, f.Node(1), f.Node(2))
			load.AwaitListed(f)

			plane := slices.Concat(f.Etcd, f.Controllers)
			for _, d := range plane {
				fault.begin(d, t)
			}
			for end := time.Now().Add(length); time.Now().Before(end); {
				load.AwaitFlowing()
			}
			if f.Node(1).Proxy.Reset()+f.Node(2).Proxy.Reset() == 0 {
				t.Error("there was no link to reset")
			}
			load.AwaitFlowing()
			near, far := offer(t, f.Node(1), "near"), offer(t, f.Node(2), "far")
			client := wefttest.Attach(t, f.Node(1))
			reach(t, client, near)
			reach(t, client, far)
			idle := offer(t, f.Node(3), "idle")
			for _, d := range plane {
				fault.end(d, t)
			}

			awaitSegments(t, f.Admin, near, "n1/w1", far, "n2/w2", idle)
			// After a long outage, this outlasts the grace period.
			for end := time.Now().Add(length / 4); time.Now().Before(end); {
				load.AwaitFlowing()
			}
			f.AwaitUp(t)
			requireNobodyExpired(t, f)
			load.RequireUnbroken()
			t.Logf("%d checked rounds", load.Total().Rounds)
		})
	}
}
