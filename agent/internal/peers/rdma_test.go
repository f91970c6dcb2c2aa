package peers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// cabling stands in for RDMA with socket pairs. A port has the name of its network,
// and a link between two networks carries nothing.
type cabling struct {
	mu     sync.Mutex
	ports  map[string][]string // by node
	offers int
	// farEnds are the halves of links, by the Params of the offer that is to take them.
	farEnds map[string]link.Link
	// open counts the offers and links that have not been closed.
	open atomic.Int64
}

func newCabling(t *testing.T) *cabling {
	c := &cabling{ports: map[string][]string{}, farEnds: map[string]link.Link{}}
	t.Cleanup(func() {
		for _, l := range c.farEnds {
			_ = l.Close()
		}
		if left := c.open.Load(); left != 0 {
			t.Errorf("%d RDMA links and offers were never closed", left)
		}
	})
	return c
}

func (c *cabling) plug(node string, networks ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ports[node] = networks
}

type adapter struct {
	*cabling
	node string
}

func (a adapter) Ports() (ports []RDMAPort, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, network := range a.ports[a.node] {
		ports = append(ports, fakePort{a.cabling, network})
	}
	if ports == nil {
		err = errors.New("no cable is plugged in")
	}
	return ports, err
}

type fakePort struct {
	*cabling
	network string
}

func (p fakePort) String() string { return p.network }

func (p fakePort) Offer() (RDMAOffer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offers++
	p.open.Add(1)
	return fakeOffer{p, fmt.Sprint(p.network, "/", p.offers)}, nil
}

type fakeOffer struct {
	fakePort
	params string
}

func (o fakeOffer) Params() []byte { return []byte(o.params) }

func (o fakeOffer) Close() error {
	o.open.Add(-1)
	return nil
}

func (o fakeOffer) Connect(theirs []byte) (_ link.Link, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	l, made := o.farEnds[o.params]
	if made && strings.HasPrefix(string(theirs), o.network+"/") {
		delete(o.farEnds, o.params)
	} else if l, o.farEnds[string(theirs)], err = tcp.Pair(); err != nil {
		return nil, err
	}
	return &fakeLink{Link: l, offer: o}, nil
}

type fakeLink struct {
	link.Link
	offer  fakeOffer
	closed sync.Once
}

func (l *fakeLink) Kind() link.Kind { return link.RDMA }
func (l *fakeLink) Addr() string    { return l.offer.network }

func (l *fakeLink) Close() error {
	l.closed.Do(func() { _ = l.offer.Close() })
	return l.Link.Close()
}

func (x trio) setRDMA(policy string, managers ...*Manager) {
	for _, m := range managers {
		x.use(m, &weftv1.NodeConfig{Links: &weftv1.LinkSettings{Rdma: policy}})
	}
}

func (x trio) awaitKind(kind link.Kind) (r Route) {
	x.t.Helper()
	x.eventually("a link of kind "+string(kind), func() bool {
		back, _ := x.b.Route("a")
		r, _ = x.a.Route("b")
		return r.Kind == kind && back.Kind == kind
	})
	return r
}

func TestSessionFindsThePortsThatMeetAndFollowsThePolicy(t *testing.T) {
	x := newTrio(t)
	x.cables.plug("a", "red", "blue")
	x.cables.plug("b", "green", "blue")
	x.setRDMA("prefer", x.a, x.b)
	x.grant()
	first := x.session()
	if r := x.awaitKind(link.RDMA); r.Address != "blue" {
		t.Errorf("the link is on %s", r.Address)
	}
	x.setRDMA("off", x.a, x.b)
	x.awaitKind(link.TLS)
	x.setRDMA("require", x.a, x.b)
	x.awaitKind(link.RDMA)
	if x.session() != first {
		t.Error("the session was replaced")
	}
}

func TestPeerSaysWhyItHasNoRDMA(t *testing.T) {
	x := newTrio(t)
	x.cables.plug("a", "red")
	x.setRDMA("prefer", x.a, x.b)
	x.grant()
	x.awaitKind(link.TLS)
	x.eventually("the cause", func() bool {
		return slices.Contains(x.a.PathNotes("b"), "the path over RDMA failed: b: no cable is plugged in")
	})
	x.cables.plug("b", "red")
	x.awaitKind(link.RDMA)
}

func TestOneEndThatRequiresRDMAAllowsNoTCP(t *testing.T) {
	for _, strict := range []string{"a", "b"} {
		t.Run(strict, func(t *testing.T) {
			x := newTrio(t)
			x.setRDMA("require", map[string]*Manager{"a": x.a, "b": x.b}[strict])
			x.grant()
			x.eventually("the session to end", func() bool {
				if r, linked := x.a.Route("b"); linked {
					t.Fatalf("the session has the link %+v", r)
				}
				return len(x.a.Peers())+len(x.b.Peers()) == 0
			})
		})
	}
}

func TestPairingTriesEveryPairOfPorts(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		mine, theirs := rapid.IntRange(1, 8).Draw(t, "mine"), rapid.IntRange(1, 8).Draw(t, "theirs")
		tried := map[[2]int]bool{}
		for failures := range mine * theirs {
			port, rail := pairing(uint32(failures), mine)
			tried[[2]int{port, int(rail) % theirs}] = true
		}
		if len(tried) != mine*theirs {
			t.Fatalf("only %d pairs were tried", len(tried))
		}
	})
}
