package management

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// fakeNetwork joins ports whose MTU is 256, and records every packet.
type fakeNetwork struct {
	cut atomic.Bool

	mu    sync.Mutex
	ports []*fakePort
	seen  [][]byte
}

type fakePort struct {
	network *fakeNetwork
	number  byte
	inbox   chan []byte
}

// fakeRDMA has RDMA off unless it has a network.
type fakeRDMA struct {
	network              *fakeNetwork
	off, absent, shutOut atomic.Bool
}

func (r *fakeRDMA) RDMAEnabled() bool { return r.network != nil && !r.off.Load() }

func (r *fakeRDMA) Admit(string) error {
	if r.shutOut.Load() {
		return fault.New(fault.Permission, "shut out")
	}
	return nil
}

func (r *fakeRDMA) OpenDatagrams() (rdma.DatagramPort, error) {
	if r.absent.Load() {
		return nil, fault.New(fault.NotFound, "no device")
	}
	n := r.network
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports = append(n.ports, &fakePort{n, byte(len(n.ports)), make(chan []byte, 256)})
	return n.ports[len(n.ports)-1], nil
}

func (n *fakeNetwork) state() ([]*fakePort, [][]byte) {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.ports), slices.Clone(n.seen)
}

func (p *fakePort) Address() []byte { return []byte{p.number} }
func (*fakePort) PacketBytes() int  { return 256 }
func (*fakePort) Close()            {}

func (p *fakePort) Dial(address []byte) (rdma.DatagramPeer, error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	return p.network.ports[address[0]], nil
}

// Send delivers to p.
func (p *fakePort) Send(packet []byte) error {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	if p.network.seen = append(p.network.seen, bytes.Clone(packet)); !p.network.cut.Load() && len(packet) <= p.PacketBytes() {
		p.inbox <- bytes.Clone(packet)
	}
	return nil
}

func (p *fakePort) Announce(packet []byte) error {
	p.network.mu.Lock()
	ports := slices.Clone(p.network.ports)
	p.network.mu.Unlock()
	for _, to := range ports {
		_ = to.Send(packet)
	}
	return nil
}

func (p *fakePort) Serve(ctx context.Context, take func([]byte)) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case packet := <-p.inbox:
			take(packet)
		}
	}
}

// A couple is a near agent that sweeps a far one, b, on one RDMA network.
type couple struct {
	*fakeNetwork
	near, far *pipeAgent
	a, b      *Service
}

func inCouple(t *testing.T, test func(*testing.T, couple)) {
	synctest.Test(t, func(t *testing.T) {
		c := couple{fakeNetwork: &fakeNetwork{}, near: &pipeAgent{}, far: &pipeAgent{}}
		c.near.network, c.far.network = c.fakeNetwork, c.fakeNetwork
		c.a, c.b = start(t, c.near), start(t, c.far)
		c.near.far = c.b
		c.a.adopt(&weftv1.ProbeResponse{Sample: []*weftv1.ProbeTarget{target("b", 1)}})
		test(t, c)
	})
}

// wantSweep compares a sweep with text such as "b b:1 true, b rdma false".
func (c couple) wantSweep(t *testing.T, want string) {
	t.Helper()
	c.a.sweep(t.Context())
	found, _ := c.a.findings.latest()
	var got []string
	for _, p := range found.GetPaths() {
		got = append(got, fmt.Sprint(p.GetTo(), " ", p.GetAddress(), " ", p.GetUp()))
	}
	if text := strings.Join(got, ", "); text != want {
		t.Errorf("the sweep found %q, want %q", text, want)
	}
}

func TestSweepsFollowTheRDMAPath(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		c.far.absent.Store(true)
		c.wantSweep(t, "b b:1 true")
		c.far.absent.Store(false)
		c.wantSweep(t, "b b:1 true, b rdma true")
		c.cut.Store(true)
		c.wantSweep(t, "b b:1 true, b rdma false")
		c.cut.Store(false)
		c.wantSweep(t, "b b:1 true, b rdma true")
		c.b.pairings.forget(func(*pairing) bool { return true }) // as in a restart
		c.wantSweep(t, "b b:1 true, b rdma true")
		time.Sleep(pairingLife)
		c.wantSweep(t, "b b:1 true, b rdma true")
		if e := c.near.events; len(e) != 2 || e[0].GetTrap().GetPath() != "rdma" || e[1].GetTrap().GetKind() != weftv1.TrapKind_TRAP_KIND_PATH_UP {
			t.Errorf("the traps were %v", e)
		}
	})
}

func TestNothingIsSentWhileRDMAIsOff(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		c.near.off.Store(true)
		c.wantSweep(t, "b b:1 true")
		if trace, err := c.a.Trace(t.Context(), "b"); err != nil || len(trace.Paths) != 1 {
			t.Errorf("the trace is %+v: %v", trace, err)
		}
		if _, seen := c.state(); len(seen) > 0 || c.a.pairings.port != nil {
			t.Errorf("%d packets were sent, and the port is %v", len(seen), c.a.pairings.port)
		}
		c.near.off.Store(false)
		c.wantSweep(t, "b b:1 true, b rdma true")
		_, before := c.state()
		c.near.off.Store(true)
		c.wantSweep(t, "b b:1 true")
		if _, seen := c.state(); len(seen) != len(before) || c.a.pairings.port != nil {
			t.Errorf("once off, %d packets were sent, and the port is %v", len(seen)-len(before), c.a.pairings.port)
		}
	})
}

func TestTheLargestDatagramCrossesASmallMTU(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		body := bytes.Repeat([]byte("0123456"), maxBodyBytes)[:maxBodyBytes]
		if answer, _, err := c.a.ping.Query(t.Context(), rdmaPath("b"), body); err != nil || !bytes.Equal(answer, body) {
			t.Errorf("%d bytes came back: %v", len(answer), err)
		}
	})
}

func TestOnlyFreshPacketsOfALivePairingAreAnswered(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		if err := c.a.probe(t.Context(), rdmaPath("b")).err; err != nil {
			t.Fatal(err)
		}
		ports, seen := c.state()
		mine := c.a.pairings.find(end{"b", packetToAsker})
		signed := func(s *seal, class Class) []byte {
			var packets packetLog
			s.send(datagram{kindRequest, class, 1, make([]byte, secretBytes+1)}.appendTo(nil), &packets)
			return packets[0]
		}
		want := func(what string, packet []byte, answers int) {
			t.Helper()
			_, before := c.state()
			rejected := c.b.pairings.rejected.Load()
			ports[1].inbox <- packet
			if _, after := c.state(); len(after)-len(before) != answers || c.b.pairings.rejected.Load()-rejected != uint64(1-answers) {
				t.Errorf("%s got %d answers", what, len(after)-len(before))
			}
		}
		want("a repeated request", seen[0], 0)
		want("its own answer", seen[1], 0)
		want("an empty packet", nil, 0)
		want("another secret", signed(newSeal(make([]byte, secretBytes), packetToAsker), classPing), 0)
		want("a request to pair", signed(mine.seal, classPairing), 0)
		good := signed(mine.seal, classPing)
		for i := range good {
			changed := bytes.Clone(good)
			changed[i] ^= 0x10
			want(fmt.Sprint("a change at byte ", i), changed, 0)
		}
		want("a good request", good, 1)
		c.far.shutOut.Store(true)
		want("a node that is shut out", signed(mine.seal, classPing), 0)
		c.far.shutOut.Store(false)
		time.Sleep(pairingLife)
		want("an old secret", signed(mine.seal, classPing), 0)
	})
}

// packetLog is a DatagramPeer that keeps what is sent.
type packetLog [][]byte

func (*packetLog) PacketBytes() int { return 256 }
func (*packetLog) Close()           {}

func (l *packetLog) Send(packet []byte) error {
	*l = append(*l, bytes.Clone(packet))
	return nil
}

// FuzzSeal delivers the packets of three datagrams in any order, with losses,
// repeats and one packet of noise.
func FuzzSeal(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5, 6, 7, 8}, []byte{1})
	f.Add([]byte{0, 2, 1, 3, 9, 4, 4, 5, 6, 5, 8}, make([]byte, 40))
	f.Fuzz(func(t *testing.T, order, noise []byte) {
		from, to := newSeal(nil, packetToAsker), newSeal(nil, packetToAnswerer)
		var packets packetLog
		for letter := range byte(3) {
			from.send(bytes.Repeat([]byte{letter}, 500), &packets)
		}
		packets = append(packets, noise)
		last := -1
		for _, i := range order {
			if got, _ := to.open(packets[int(i)%len(packets)]); got != nil {
				if !bytes.Equal(got, bytes.Repeat(got[:1], 500)) || int(got[0]) <= last {
					t.Fatalf("after datagram %d came %v", last, got)
				}
				last = int(got[0])
			}
		}
	})
}

func TestAnAnnouncedNodeJoinsTheSweepUntilItFallsSilent(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		c.a.adopt(&weftv1.ProbeResponse{})
		c.wantSweep(t, "") // It hears itself.
		ports, _ := c.state()
		for _, packet := range [][]byte{announcement("z", 1), announcement("no/name", 1), {byte(packetAnnouncement)}} {
			ports[0].inbox <- packet
		}
		synctest.Wait()
		c.wantSweep(t, "z z:1 true, z rdma true")
		time.Sleep(neighbourLife + time.Second)
		c.wantSweep(t, "")
	})
}

func TestAnnouncementsOfStrangersCostLittleAndGrantNothing(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		lookups := 0
		for sweep := range 20 {
			for i := range 1000 {
				c.a.neighbours.hear(announcement(fmt.Sprint("x", i), 1))
			}
			targets := c.a.neighbours.targets(t.Context(), func(context.Context, string) ([]string, error) {
				lookups++
				return nil, fault.New(fault.UnknownNode, "not a member")
			})
			if len(targets) > 0 || lookups != min(sweep+1, maxNeighbours) {
				t.Fatalf("sweep %d has %v, after %d lookups", sweep, targets, lookups)
			}
		}
	})
}

func TestATraceMarksTheRDMAPathOnlyForAnRDMALink(t *testing.T) {
	inCouple(t, func(t *testing.T, c couple) {
		for kind, want := range map[string]int{"tls": 0, "rdma": 1} {
			c.near.links = []*weftv1.LinkCounters{{Peer: "b", Up: true, Kind: kind}}
			trace, err := c.a.Trace(t.Context(), "b")
			if err != nil || len(trace.Paths) != 2 || !trace.Paths[1].Up || !trace.Paths[want].Route || trace.Paths[1-want].Route {
				t.Errorf("with a %s link: %+v, %v", kind, trace, err)
			}
		}
	})
}
