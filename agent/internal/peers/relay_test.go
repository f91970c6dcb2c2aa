package peers

import (
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/state"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	echoPurpose = weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT
	testEpoch   = 1
)

// trio is Managers a, b and r, whose configurations a test sets one by one.
type trio struct {
	t       *testing.T
	a, b, r *Manager
	cables  *cabling
}

func newTrio(t *testing.T) trio {
	t.Parallel()
	dir, cables := t.TempDir(), newCabling(t)
	authority, err := pki.OpenAuthority(filepath.Join(dir, "ca"), "test")
	must.OK(t, err)
	start := func(node string) *Manager {
		must.OK(t, authority.Issue(filepath.Join(dir, node), pki.RoleNode, node))
		credentials, err := pki.Load(filepath.Join(dir, node))
		must.OK(t, err)
		folder, err := state.Open(filepath.Join(dir, node, "state"))
		must.OK(t, err)
		members, err := membership.New(membership.Agent{})
		must.OK(t, err)
		m := New(Config{
			Credentials: credentials, State: folder, Listener: listenOnLoopback(t), Controller: directory{}, Membership: members, RDMA: adapter{cables, node},
			Acceptor: func(string, uint64, func() map[string]string) mux.Acceptor { return nil }, Log: slog.New(slog.DiscardHandler),
		})
		m.Handle(echoPurpose, func(c *Conn) {
			for choice := new(weftv1.LinkChoice); c.Receive(choice) == nil && c.Send(choice) == nil; {
			}
		})
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			m.Run(t.Context())
		}()
		t.Cleanup(func() {
			<-stopped
			m.admitted.mu.Lock()
			defer m.admitted.mu.Unlock()
			if left := len(m.admitted.conns) + len(m.switchboard.calls) + len(m.switchboard.byCaller) + m.switchboard.forwards; left != 0 {
				t.Errorf("%s has %d connections and calls left", node, left)
			}
			must.OK(t, folder.Close())
		})
		return m
	}
	return trio{t, start("a"), start("b"), start("r"), cables}
}

func (x trio) use(m *Manager, config *weftv1.NodeConfig) { must.OK(x.t, m.cfg.Membership.Use(config)) }

func (x trio) eventually(what string, condition func() bool) {
	x.t.Helper()
	for limit := time.Now().Add(hangTime); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			x.t.Fatal("timed out waiting for", what)
		}
	}
}

func (x trio) relays() []*weftv1.RelayNode {
	return []*weftv1.RelayNode{{Name: "r", Addresses: x.r.addressesOf("r")}}
}

func (x trio) withRelay() trio {
	x.use(x.r, &weftv1.NodeConfig{Relay: true})
	x.use(x.a, &weftv1.NodeConfig{Relays: x.relays()})
	x.use(x.b, &weftv1.NodeConfig{Relays: x.relays()})
	x.eventually("both to attach", func() bool { return slices.Equal(x.r.reaches(), []string{"a", "b"}) })
	return x
}

func (x trio) grant() {
	for from, to := range map[*Manager]*Manager{x.a: x.b, x.b: x.a} {
		from.Grant(&weftv1.SessionGrant{Epoch: testEpoch, Incarnation: from.cfg.State.Incarnation(), Peer: &weftv1.Node{
			Name: to.node, Incarnation: to.cfg.State.Incarnation(), Addresses: to.addressesOf(to.node),
		}})
	}
}

func (x trio) session() *mux.Mux {
	x.eventually("a link", func() bool {
		_, there := x.a.Route("b")
		_, back := x.b.Route("a")
		return there && back
	})
	s, _, err := x.a.Session(x.t.Context(), "b")
	must.OK(x.t, err)
	return s
}

// relayed returns a working connection from a to b through r.
func (x trio) relayed() *Conn {
	c, err := x.a.Connect(x.t.Context(), "b", "r", echoPurpose)
	must.OK(x.t, err)
	x.t.Cleanup(c.Close)
	must.OK(x.t, c.Send(&weftv1.LinkChoice{Number: 1}))
	must.OK(x.t, c.Receive(&weftv1.LinkChoice{}))
	return c
}

func (x trio) refused(node, why string) {
	x.t.Helper()
	if _, err := x.a.Connect(x.t.Context(), node, "r", echoPurpose); err == nil || !strings.Contains(err.Error(), why) {
		x.t.Errorf("connecting to %s gave %v, want %q", node, err, why)
	}
}

func TestRelayRefusesWhatItMayNotForward(t *testing.T) {
	x := newTrio(t)
	x.refused("b", "does not let r forward")
	x.use(x.a, &weftv1.NodeConfig{Relays: x.relays()})
	x.refused("b", "does not let it forward")

	x.withRelay().relayed()
	x.refused("c", "does not reach")
	x.refused(x.b.addressesOf("b")[0], "does not reach")

	forged := x.a.hello(weftv1.LinkPurpose_LINK_PURPOSE_ANSWER)
	_, forged.Ticket, _ = x.r.switchboard.place("c", &call{target: "b"})
	if _, err := x.a.greetRelay(t.Context(), "r", forged); err == nil {
		t.Error("a answered a call for b")
	}
	x.r.switchboard.hangUp("c", forged.GetTicket(), &call{done: make(chan struct{})})

	x.use(x.b, &weftv1.NodeConfig{Relays: x.relays(), Relay: true})
	_, answer, _ := x.a.greetOver(t.Context(), "b", "r", nil, x.a.hello(weftv1.LinkPurpose_LINK_PURPOSE_FORWARD))
	if answer.GetRefusal() != weftv1.LinkRefusal_LINK_REFUSAL_NOT_A_RELAY {
		t.Errorf("a second hop was answered with {%v}", answer)
	}
}

func TestForwardsAreBounded(t *testing.T) {
	b := switchboard{attached: map[string]*conn{"z": {}}, calls: map[uint64]*call{}, byCaller: map[string]int{}}
	for i, caller := range []string{"a", "b", "c", "d", "e"} {
		placed := 0
		for range maxForwardsPerCaller + 1 {
			if line, _, _ := b.place(caller, &call{target: "z"}); line != nil {
				placed++
			}
		}
		if want := min(maxForwardsPerCaller, maxForwards-i*maxForwardsPerCaller); placed != want {
			t.Errorf("%s placed %d calls, want %d", caller, placed, want)
		}
	}
}

// Any one of the three is enough to end a relayed connection, and to refuse the next.
func TestShutOutClosesRelayedConnections(t *testing.T) {
	for name, change := range map[string]func(trio){
		"relay drops caller":  func(x trio) { x.use(x.r, &weftv1.NodeConfig{Relay: true, Removed: []string{"a"}}) },
		"relay drops target":  func(x trio) { x.use(x.r, &weftv1.NodeConfig{Relay: true, Disabled: []string{"b"}}) },
		"relay retires":       func(x trio) { x.use(x.r, &weftv1.NodeConfig{}) },
		"target drops caller": func(x trio) { x.use(x.b, &weftv1.NodeConfig{Relays: x.relays(), Removed: []string{"a"}}) },
		"target drops relay":  func(x trio) { x.use(x.b, &weftv1.NodeConfig{}) },
		"caller drops target": func(x trio) { x.use(x.a, &weftv1.NodeConfig{Relays: x.relays(), Removed: []string{"b"}}) },
	} {
		t.Run(name, func(t *testing.T) {
			x := newTrio(t).withRelay()
			c := x.relayed()
			defer time.AfterFunc(hangTime, func() { t.Error("the connection stays open"); c.Close() }).Stop()
			change(x)
			if c.Receive(&weftv1.LinkChoice{}) == nil {
				t.Error("a message came from nowhere")
			}
			x.refused("b", "")
		})
	}
}

func TestShutOutEndsTheSession(t *testing.T) {
	x := newTrio(t)
	x.grant()
	s := x.session()
	x.use(x.b, &weftv1.NodeConfig{Removed: []string{"a"}})
	x.eventually("the session's end", func() bool { return s.Err() != nil && len(x.b.Sessions()) == 0 })
	if _, _, err := x.b.Session(t.Context(), "a"); !fault.Has(err, fault.Permission) {
		t.Errorf("a session with a removed node gave %v", err)
	}
	for _, purpose := range []weftv1.LinkPurpose{echoPurpose, weftv1.LinkPurpose_LINK_PURPOSE_SESSION} {
		if _, answer, _ := x.a.greet(t.Context(), "b", x.b.addressesOf("b"), x.a.hello(purpose)); answer.GetRefusal() != weftv1.LinkRefusal_LINK_REFUSAL_NOT_ADMITTED {
			t.Errorf("%v was answered with {%v}", purpose, answer)
		}
	}
}

func TestConfigurationsAreComparedForNewSessionsOnly(t *testing.T) {
	x := newTrio(t)
	second := &weftv1.NodeConfig{Revision: 2, Cookie: "two"}
	x.use(x.a, second)
	x.use(x.b, &weftv1.NodeConfig{Revision: 1, Cookie: "one"})
	x.grant()
	x.eventually("b to be refused", func() bool {
		paths := x.b.Paths("a")
		return len(paths) == 1 && strings.Contains(paths[0].Failure, "revision 2")
	})
	if _, linked := x.a.Route("b"); linked {
		t.Fatal("the session started across two configurations")
	}
	x.use(x.b, second)
	s := x.session()

	x.use(x.a, &weftv1.NodeConfig{Revision: 3, Cookie: "three"})
	resumes := s.Stats().Resumes
	x.a.mu.Lock()
	_ = x.a.peers["b"].current.link.Close()
	x.a.mu.Unlock()
	x.eventually("another link", func() bool { return s.Stats().Resumes > resumes })
}

func TestSessionDialsTheRelaysThatReachItsPeer(t *testing.T) {
	x := newTrio(t).withRelay()
	relays := x.relays()
	for _, name := range []string{"s", "t", "u", "v", "w", "x", "y", "z"} {
		relays = append(relays, &weftv1.RelayNode{Name: name})
	}
	for from, to := range map[*Manager]*Manager{x.a: x.b, x.b: x.a} {
		x.use(from, &weftv1.NodeConfig{Relays: relays})
		x.eventually("the new relays", func() bool {
			from.mu.Lock()
			defer from.mu.Unlock()
			return len(from.relays) == len(relays)
		})
		from.mu.Lock()
		unaided := from.paths(to.node, nil)
		from.mu.Unlock()
		if len(unaided) != 1+maxRacedRelays || slices.Contains(unaided, (&conn{via: "r"}).path()) {
			t.Fatalf("with no word from r, the paths are %v", unaided)
		}
	}
	for from, to := range map[*Manager]*Manager{x.a: x.b, x.b: x.a} {
		from.Grant(&weftv1.SessionGrant{Epoch: testEpoch, Incarnation: from.cfg.State.Incarnation(), Peer: &weftv1.Node{Name: to.node, Incarnation: to.cfg.State.Incarnation()}})
	}
	x.session()
	ctx, cancel := context.WithTimeout(t.Context(), hangTime)
	defer cancel()
	if _, err := x.a.Direct(ctx, "b", testEpoch); err == nil || !strings.Contains(err.Error(), "through relay r") {
		t.Errorf("asking for a direct link gave %v", err)
	}
}

// reaches returns the nodes that this agent can forward to, in order.
func (m *Manager) reaches() []string {
	b := &m.switchboard
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.attached))
}
