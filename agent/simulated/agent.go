// Package simulated runs thousands of agents in one process, to load a
// controller. Each has the real agent's uplink and membership, on a connection of
// its own; its clients, links and disk are left out, and the figures that it
// reports of them are made up. It is not API.
package simulated

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weftfabric/weft/agent/internal/inquiry"
	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/uplink"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const namespace = "default"

// Network stands for the links between agents: all reach all but the silenced.
// Its zero value is ready. Set its functions, if any, before NewAgent; many agents
// call them at once, and they must not call an Agent.
type Network struct {
	// Path says how the direct path between two nodes fares. By default it takes 1 ms.
	Path func(from, to string) (roundTrip time.Duration, up bool)
	// Route gives that of a new session, or nil for TCP.
	Route func(from, to string) *weftv1.Route

	silenced sync.Map
}

func (n *Network) path(from, to string) (roundTrip time.Duration, up bool) {
	roundTrip, up = time.Millisecond, true
	if n.Path != nil {
		roundTrip, up = n.Path(from, to)
	}
	return roundTrip, up && n.reaches(to)
}

func (n *Network) route(from string, to *weftv1.Node) *weftv1.Route {
	if n.Route != nil {
		if route := n.Route(from, to.GetName()); route != nil {
			return route
		}
	}
	return &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_TCP, Address: to.GetAddresses()[0]}
}

// Silence makes a node unreachable for the others.
func (n *Network) Silence(node string) { n.silenced.Store(node, true) }

func (n *Network) reaches(node string) bool {
	_, silenced := n.silenced.Load(node)
	return !silenced
}

// Agent is safe for concurrent use.
type Agent struct {
	name        string
	incarnation uint64
	started     time.Time
	network     *Network
	uplink      *uplink.Uplink
	members     *membership.Membership
	// plan is the latest that a controller has sent. Only probe uses it.
	plan *weftv1.ProbeResponse

	mu       sync.Mutex
	entries  map[string]*weftv1.Entry // by name
	sessions map[string]session       // by peer
	floor    uint64
	lastID   uint64
	// endedSent and endedReceived are the bytes of the sessions that are over.
	endedSent, endedReceived uint64
	// afterState are the segments to publish once the uplink has taken a state.
	afterState []string
}

// NewAgent returns an agent that connects once it is Run.
func (n *Network) NewAgent(credentials *pki.Credentials, controller string) (*Agent, error) {
	a := &Agent{
		name:        credentials.Identity().Name,
		incarnation: rand.Uint64() | 1, //nolint:gosec // An id, not a secret.
		started:     time.Now(),
		network:     n,
		entries:     map[string]*weftv1.Entry{},
		sessions:    map[string]session{},
	}
	labels := map[string]string{"kind": "simulated"}
	var err error
	if a.members, err = membership.New(membership.Agent{Labels: labels}); err != nil {
		return nil, err
	}
	a.uplink, err = uplink.New(uplink.Config{
		Controllers: []string{controller},
		Credentials: credentials,
		Incarnation: a.incarnation,
		Labels:      labels,
		Addresses:   []string{a.name + ".invalid:7401"},
		Handler:     handler{a},
		Membership:  a.members,
		Log:         slog.New(slog.DiscardHandler),
	})
	return a, err
}

// Run keeps the agent attached until ctx ends. It is called once.
func (a *Agent) Run(ctx context.Context) {
	var answering sync.WaitGroup
	answering.Go(func() { a.probe(ctx) })
	answering.Go(func() { inquiry.Run(ctx, a.uplink, a.incarnation, figures{a}) })
	_ = a.uplink.Run(ctx) // The error is that of closing the connection.
	answering.Wait()
}

// Name returns its node's name.
func (a *Agent) Name() string { return a.name }

// Revision returns that of the configuration it has enabled.
func (a *Agent) Revision() uint64 {
	revision, _ := a.members.Stamp()
	return revision
}

// Labels returns its labels under that configuration.
func (a *Agent) Labels() map[string]string { return a.members.Labels() }

// Publish adds a segment.
func (a *Agent) Publish(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.publish(name)
}

func (a *Agent) publish(name string) {
	a.lastID++
	a.entries[name] = &weftv1.Entry{
		Node: a.name, Kind: weftv1.EntryKind_ENTRY_KIND_SEGMENT, Namespace: namespace, Name: name, Id: a.lastID, Size: 1 << 20,
		Allow: []string{"read:uid=1000"}, Owner: &weftv1.Principal{Node: a.name, Uid: 1000, Gid: 1000},
	}
	a.uplink.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_PUBLISH, Entry: a.entries[name]})
}

// PublishAfterState adds a segment right behind the next full state that it sends.
func (a *Agent) PublishAfterState(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.afterState = append(a.afterState, name)
}

// Unpublish withdraws a segment, if it has one of that name.
func (a *Agent) Unpublish(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if entry := a.entries[name]; entry != nil {
		delete(a.entries, name)
		a.uplink.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_UNPUBLISH, Entry: entry})
	}
}

// Entries returns what it publishes. They must not be changed.
func (a *Agent) Entries() []*weftv1.Entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.entries))
}

// Holders asks the directory which nodes publish a segment.
func (a *Agent) Holders(ctx context.Context, name string) ([]string, error) {
	return a.uplink.LookupName(ctx, weftv1.EntryKind_ENTRY_KIND_SEGMENT, namespace, name)
}

// Connect asks for a session, and asks again whenever it is refused.
func (a *Agent) Connect(peer string) {
	_ = a.uplink.RequestSession(peer, handler{a}.Floor(), 0) // A failure shows as a missing session.
}

// Sessions returns how many live sessions it has.
func (a *Agent) Sessions() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.sessions)
}

// handler is the Agent as its uplink sees it.
type handler struct{ *Agent }

func (h handler) Floor() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.floor
}

func (h handler) State() ([]*weftv1.Entry, []*weftv1.SessionReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entries := slices.Collect(maps.Values(h.entries))
	for _, name := range h.afterState {
		h.publish(name)
	}
	h.afterState = nil
	var reports []*weftv1.SessionReport
	for _, s := range h.sessions {
		reports = append(reports, s.report)
	}
	return entries, reports
}

func (handler) Welcome(*weftv1.Node) {}

func (handler) Peer(*weftv1.Node) {}

// Grant reports the session as up at once, as there is no link to wait for.
func (h handler) Grant(grant *weftv1.SessionGrant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	peer := grant.GetPeer()
	if grant.GetEpoch() <= h.sessions[peer.GetName()].report.GetEpoch() {
		return
	}
	h.floor = max(h.floor, grant.GetEpoch())
	report := &weftv1.SessionReport{
		Peer: peer.GetName(), PeerIncarnation: peer.GetIncarnation(), Epoch: grant.GetEpoch(),
		Route: h.network.route(h.name, peer),
	}
	h.forget(peer.GetName())
	h.sessions[peer.GetName()] = session{report, time.Now()}
	h.uplink.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_SESSION_UP, Session: report})
}

func (h handler) Refuse(peer string, _ error) { h.Connect(peer) }

func (h handler) End(end *weftv1.SessionEnd) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sessions[end.GetPeer()].report.GetEpoch() <= end.GetEpoch() {
		h.forget(end.GetPeer())
	}
}
