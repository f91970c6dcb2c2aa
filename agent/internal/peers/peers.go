// Package peers connects an agent to the others. It drives one session.Machine
// per peer (driver.go) with the controller's word (control.go) and with
// connections that it dials (dial.go) or accepts (listen.go), and turns the
// chosen ones into links (greeting.go). Queries outside any session have
// connections of their own (hooks.go). A connection may also only set up an RDMA
// link, which then takes its place (rdma.go).
//
// The configuration decides who may connect (admit.go). An agent stays attached
// to each relay (attach.go), and may be one itself (relay.go).
package peers

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/agent/internal/state"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Controller is the uplink. RequestSession and Report are called with the
// Manager locked, so they must neither block nor call back.
type Controller interface {
	// RequestSession is answered by Manager.Grant or Manager.Refuse.
	RequestSession(peer string, floor, lastEpoch uint64) error
	LookupNode(ctx context.Context, name string) (*weftv1.Node, error)
	Report(*weftv1.Event)
}

// Config is what a Manager works with. Every field but RDMA and the flags is required.
type Config struct {
	// Credentials name this node.
	Credentials *pki.Credentials
	State       *state.Folder
	// Listener accepts other agents' connections. Run closes it.
	Listener   *net.TCPListener
	Controller Controller
	Membership *membership.Membership
	// Acceptor returns what answers the opens of one session.
	Acceptor func(peer string, epoch uint64, labels func() map[string]string) mux.Acceptor
	// Labels returns this node's labels.
	Labels    func() map[string]string
	RDMA      RDMA
	Plaintext bool
	BusyPoll  bool
	Log       *slog.Logger
}

// Drops counts what other agents sent that was not acted on.
type Drops struct {
	// WrongSource counts connections without a peer's identity or a well-formed
	// hello, and hellos from or for another incarnation.
	WrongVersion, WrongSource, WrongEpoch uint64
}

// Manager holds an agent's sessions. It is safe for concurrent use.
type Manager struct {
	cfg  Config
	node string
	// floor is the highest epoch that earlier incarnations stored.
	floor uint64

	// ctx ends, with mu held, when the Manager stops. No task starts afterwards
	// except from another.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// These two are set before Run.
	handlers      map[weftv1.LinkPurpose]func(*Conn)
	routeWatchers []func(node string, r Route, cause string)

	// Each sort of dial has slots of its own, so that those which hang on a cut
	// path do not hold up those which replace it. relayHops has enough for every
	// relayed dial and answer, and for as many attachments.
	dials, relayedDials, answers, relayHops *semaphore.Weighted

	handled     *semaphore.Weighted
	warnings    rate.Sometimes
	admitted    admitted
	switchboard switchboard
	drops       struct{ version, source, epoch atomic.Uint64 }

	// mu is held across calls of a mux, which wait only for its pump.
	mu       sync.Mutex
	peers    map[string]*peer
	relays   map[string]*attachment
	offers   map[session.ConnID]chan<- session.Action // each awaits its verdict
	lastConn session.ConnID
	ends     [session.Causes]uint64
	self     *selfSession // nil until first use
	ended    Totals       // of the sessions that are over
}

// New returns a Manager. The caller must Run it.
func New(cfg Config) *Manager {
	ctx, cancel := context.WithCancel(context.Background())
	return &Manager{
		cfg:          cfg,
		node:         cfg.Credentials.Identity().Name,
		floor:        cfg.State.HighestEpoch(),
		ctx:          ctx,
		cancel:       cancel,
		dials:        semaphore.NewWeighted(maxHandshakes),
		relayedDials: semaphore.NewWeighted(maxHandshakes),
		answers:      semaphore.NewWeighted(maxHandshakes),
		relayHops:    semaphore.NewWeighted(3 * maxHandshakes),
		warnings:     rate.Sometimes{First: 10, Interval: 10 * time.Second},
		admitted:     admitted{conns: map[*conn]struct{}{}},
		switchboard:  switchboard{attached: map[string]*conn{}, calls: map[uint64]*call{}, byCaller: map[string]int{}},
		relays:       map[string]*attachment{},
		handled:      semaphore.NewWeighted(maxHandled),
		handlers:     map[weftv1.LinkPurpose]func(*Conn){},
		peers:        map[string]*peer{},
		offers:       map[session.ConnID]chan<- session.Action{},
	}
}

// Run accepts connections until ctx ends. It then ends every session, telling
// the peers, and returns once all of its work has stopped.
func (m *Manager) Run(ctx context.Context) {
	m.tasks.Go(m.listen)
	m.tasks.Go(m.followConfiguration)
	<-ctx.Done()

	m.mu.Lock()
	m.cancel()
	for _, p := range m.peers {
		m.step(p, session.Stopped{})
	}
	m.closeSelf()
	m.mu.Unlock()

	_ = m.cfg.Listener.Close()
	m.tasks.Wait()
}

// Session returns the session with a node and its epoch, starting one if need
// be. The session with this node itself has epoch 0 and needs no controller.
// The error is ctx's or a *fault.Error.
func (m *Manager) Session(ctx context.Context, node string) (*mux.Mux, uint64, error) {
	if err := names.Check("node", node); err != nil {
		return nil, 0, err
	}
	if node == m.node {
		self, err := m.openSelf()
		return self, 0, err
	}
	if err := m.cfg.Membership.Admit(node); err != nil {
		return nil, 0, err
	}
	m.mu.Lock()
	p := m.peer(node)
	if p.waiters == nil {
		p.waiters = &outcome{done: make(chan struct{})}
	}
	result := p.waiters
	m.step(p, session.Wanted{})
	m.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	case <-result.done:
	}
	if result.err != nil {
		return nil, 0, result.err
	}
	return result.session.mux, result.session.grant.Epoch, nil
}

// Drops returns the counts so far.
func (m *Manager) Drops() Drops {
	return Drops{
		WrongVersion: m.drops.version.Load(),
		WrongSource:  m.drops.source.Load(),
		WrongEpoch:   m.drops.epoch.Load(),
	}
}

// Ends returns how many sessions have ended for each cause.
func (m *Manager) Ends() [session.Causes]uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ends
}

// Credentials returns what this node shows its peers.
func (m *Manager) Credentials() *pki.Credentials { return m.cfg.Credentials }

func (m *Manager) stopping() error {
	return fault.New(fault.Unreachable, "the agent is shutting down: try again once it is back").At(m.node)
}
