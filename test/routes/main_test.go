// Package routes_test cuts the links between real agents, with and without relays.
package routes_test

import (
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/traffic"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{Roles: traffic.Roles}) }

const direct = ""

// fabric has n1 and n2 as the ends of the session under test.
type fabric struct {
	*fabrictest.Fabric
	t testing.TB
}

// start returns once the given nodes are relays that both ends are attached to.
func start(t testing.TB, o fabrictest.Options, relays ...string) fabric {
	f := fabric{fabrictest.Start(t, o), t}
	f.allow(relays...)
	return f
}

func (f fabric) allow(relays ...string) {
	f.t.Helper()
	file := "members:\n- {name: n1}\n"
	for _, relay := range relays {
		file += "- {name: " + relay + ", relay: true}\n"
	}
	apply := f.Node(1).Command(f.t, "apply", "-f", "-")
	apply.Stdin = strings.NewReader(file)
	fabrictest.Spawn(f.t, apply).Succeed(f.t)
	for _, relay := range relays {
		for _, end := range f.Nodes[:2] {
			f.awaitLog(end, `attached to relay`, relay)
		}
	}
}

// awaitLog waits until a node has logged a line with all the words.
func (f fabric) awaitLog(n *fabrictest.Node, words ...string) {
	f.t.Helper()
	fabrictest.Eventually(f.t, n.Name()+" to log "+strings.Join(words, " "), func() bool {
		for line := range strings.Lines(n.Log()) {
			all := true
			for _, word := range words {
				all = all && strings.Contains(line, word)
			}
			if all {
				return true
			}
		}
		return false
	})
}

func (f fabric) setDirect(passage fabrictest.Passage) { f.Between(f.Node(1), f.Node(2), passage) }

// session returns what the controller lists for n1 and n2, or nil.
func (f fabric) session() *weftv1.Session {
	sessions, err := f.Admin.Sessions(fabrictest.Context(f.t))
	must.OK(f.t, err)
	for _, s := range sessions {
		if s.GetNodeA() == "n1" && s.GetNodeB() == "n2" {
			return s
		}
	}
	return nil
}

// awaitRoute returns the epoch once the controller lists the route.
func (f fabric) awaitRoute(via string) (epoch uint64) {
	f.t.Helper()
	kind := weftv1.RouteKind_ROUTE_KIND_RELAY
	if via == direct {
		kind = weftv1.RouteKind_ROUTE_KIND_TCP
	}
	fabrictest.Eventually(f.t, "the route "+kind.String()+" "+via, func() bool {
		s := f.session()
		epoch = s.GetEpoch()
		return s.GetRoute().GetKind() == kind && s.GetRoute().GetVia() == via
	})
	return epoch
}

func (f fabric) attach(k int) *weft.Client {
	return wefttest.Attach(f.t, f.Node(k))
}

// export publishes n2/data and returns a client on n1.
func (f fabric) export() (*weft.Client, *weft.Segment) {
	segment, err := f.attach(2).Export(fabrictest.Context(f.t), "data", 1<<20)
	must.OK(f.t, err)
	return f.attach(1), segment
}

func await(t testing.TB, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-fabrictest.Context(t).Done():
		t.Fatal("the connection does not end")
	}
}
