package management_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const relayConfig = `
members:
  - name: n3
    relay: true
`

func TestOneWayUnreachabilityShowsAsSuch(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 3, Proxied: true})
	n1, n2 := f.Node(1), f.Node(2)
	awaitHealthy(t, f, 6)

	n2.Proxy.SetFrom(n1.Daemon, fabrictest.BlackHole)
	awaitTrap(t, f, "n1", "n2", weftv1.TrapKind_TRAP_KIND_PATH_DOWN) // with no sweep asked for
	cut := awaitSweep(t, f, "one path to be down", func(s sweep) bool { return s.Swept == 3 && len(s.Unreachable) == 1 }).Unreachable[0]
	if cut.From != "n1" || cut.To != "n2" || cut.Address != n2.Proxy.Address() || !cut.OneWay || cut.Error == "" {
		t.Errorf("the sweep found %+v", cut)
	}

	n2.Proxy.SetFrom(n1.Daemon, fabrictest.Refuse)
	if text := n1.Run(t, "sweep"); !strings.Contains(text, "down (one way)") {
		t.Errorf("the sweep printed:\n%s", text)
	}
	awaitTrace(t, n2, "n1", "a way there and none back", func(trace local.Trace) bool {
		return trace.Paths[0].Up && trace.Paths[0].Route && len(trace.Back) == 1 && !trace.Back[0].Up
	})
	if p := n1.Start(t, "trace", "n2"); p.ExitCode(t) == 0 || !strings.Contains(p.Stdout.String(), "down") || !strings.Contains(p.Stderr.String(), "no path leads") {
		t.Errorf("a trace over the cut printed:\n%s%s", p.Stdout, p.Stderr)
	}

	n2.Proxy.SetFrom(n1.Daemon, fabrictest.Pass)
	awaitHealthy(t, f, 6)
	awaitTrap(t, f, "n1", "n2", weftv1.TrapKind_TRAP_KIND_PATH_UP)
}

func TestEachAddressIsAPathOfItsOwn(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	n1 := f.Node(1)
	n2 := f.AddNode(t, "--advertise="+n1.Address(), "--advertise=127.0.0.1")
	f.AwaitUp(t)
	wrong := awaitSweep(t, f, "one path of three to be down", func(s sweep) bool { return s.Probed == 3 && len(s.Unreachable) == 1 }).Unreachable[0]
	if wrong.Address != n1.Address() || wrong.OneWay || !strings.Contains(wrong.Error, "leads to") {
		t.Errorf("the sweep found %+v", wrong)
	}
	awaitTrace(t, n1, "n2", "the good address to be the route", func(trace local.Trace) bool {
		return !trace.Paths[0].Route && trace.Paths[1].Route && trace.Paths[1].Address == n2.Address()
	})
}

func TestTraceNeedsNeitherASessionNorAController(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 3})
	n1 := f.Node(1)
	awaitHealthy(t, f, 6)
	for node, cause := range map[string]string{"n9": "not a member", "a/b": "node"} {
		if p := n1.Start(t, "trace", node); p.ExitCode(t) == 0 || !strings.Contains(p.Stderr.String(), cause) {
			t.Errorf("a trace of %s said: %s", node, p.Stderr)
		}
	}
	startSession(t, n1, f.Node(2))
	f.Controller.Kill()

	whole := func(trace local.Trace) bool {
		return trace.Paths[0].Route && trace.Paths[0].RoundTrip > 0 && len(trace.Back) == 1 && trace.Back[0].Up && trace.Peer != nil && !trace.Peer.Attached
	}
	if trace := awaitTrace(t, n1, "n2", "a whole trace of n2", whole); trace.Session == nil || trace.Session.Link != "tls" ||
		trace.Session.BytesReceived < 64 || trace.Peer.Sessions != 1 || trace.Peer.Clients != 1 {
		t.Errorf("the session is %+v, and the peer %+v", trace.Session, trace.Peer)
	}
	if trace := awaitTrace(t, n1, "n3", "a whole trace of n3", whole); trace.Session != nil || trace.Peer.Sessions != 0 {
		t.Errorf("a trace started the session %+v", trace.Session)
	}
}

func TestARelayedRouteIsTracedHopByHop(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 3, Proxied: true})
	n1, n2 := f.Node(1), f.Node(2)
	apply(t, f, relayConfig)
	awaitHealthy(t, f, 8)
	f.Between(n1, n2, fabrictest.Refuse)

	relayed := func(trace local.Trace) bool {
		direct, via := trace.Paths[0], trace.Paths[1]
		return !direct.Up && !direct.Route && via.Up && via.Route && via.Via == "n3" && len(via.Hops) == 2 &&
			via.Hops[0].To == "n3" && via.Hops[0].Up && via.Hops[1].From == "n3" && via.Hops[1].To == "n2" && via.Hops[1].Up
	}
	awaitTrace(t, n1, "n2", "the route that a session would take", relayed)
	startSession(t, n1, n2)
	awaitTrace(t, n1, "n2", "the route that it takes", func(trace local.Trace) bool {
		return relayed(trace) && trace.Session != nil && trace.Session.Via == "n3"
	})
	t.Log("\n" + n1.Run(t, "trace", "n2") + n1.Run(t, "sweep"))
	awaitSweep(t, f, "only the direct paths to be down", func(s sweep) bool {
		return s.Probed == 8 && len(s.Unreachable) == 2 && !slices.ContainsFunc(s.Unreachable, func(p path) bool { return p.Via != "" || p.OneWay })
	})
}

func TestADisabledNodeIsLeftOutOfSweeps(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 3})
	awaitHealthy(t, f, 6)
	f.Node(1).Run(t, "node", "disable", "n3")
	awaitSweep(t, f, "a sweep of the other two", func(s sweep) bool {
		return s.Swept == 2 && s.Probed == 2 && len(s.Unreachable)+len(s.Silent)+len(s.Down) == 0
	})
	f.Node(1).Run(t, "node", "enable", "n3")
	awaitHealthy(t, f, 6)
}

func TestALinkThatFlapsGivesFewTraps(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Proxied: true})
	n1, n2 := f.Node(1), f.Node(2)
	startSession(t, n1, n2)
	const losses = 8
	for range losses {
		before := awaitTrace(t, n1, "n2", "a link", func(trace local.Trace) bool { return trace.Session.Link != "" }).Session.Resumes
		n1.Proxy.Reset()
		n2.Proxy.Reset()
		awaitTrace(t, n1, "n2", "the next link", func(trace local.Trace) bool { return trace.Session.Resumes > before })
	}
	// The end that hears of the next link first never sees a loss, so count both.
	var reports, counted int
	fabrictest.Eventually(t, "every loss to be counted", func() bool {
		reports, counted = 0, 0
		for _, e := range events(t, f, weftv1.EventType_EVENT_TYPE_TRAP) {
			if e.GetTrap().GetKind() == weftv1.TrapKind_TRAP_KIND_LINK_LOST {
				reports, counted = reports+1, counted+max(1, int(e.GetTrap().GetRepeats()))
			}
		}
		return counted >= losses
	})
	if reports >= counted {
		t.Errorf("%d losses gave %d events", counted, reports)
	}
}

func TestAnyReplicaListsPathsAndIdleSweepsWriteNothing(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 3, Controllers: 2, Proxied: true})
	for _, controller := range f.Controllers {
		client, err := admin.Dial([]string{controller.Address()}, f.Dir.AdminCredentials())
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		fabrictest.Eventually(t, controller.Name()+" to list n2's paths", func() bool {
			paths, _ := client.Paths(fabrictest.Context(t), "n2")
			return len(paths) == 4 && !slices.ContainsFunc(paths, func(p *weftv1.PathStatus) bool { return p.GetRoundTrip().AsDuration() <= 0 })
		})
	}
	awaitHealthy(t, f, 6)

	etcd, err := clientv3.New(clientv3.Config{Endpoints: f.EtcdEndpoints()})
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	revision := func() int64 {
		response, err := etcd.Get(fabrictest.Context(t), "none")
		if err != nil {
			t.Fatal(err)
		}
		return response.Header.GetRevision()
	}
	fabrictest.Eventually(t, "probes to go on with no write", func() bool {
		before, bytes := revision(), f.Node(1).Proxy.Bytes()
		time.Sleep(5 * time.Second) // at least two sweeps of each agent
		return revision() == before && f.Node(1).Proxy.Bytes() > bytes
	})
}
