package peers

import (
	"strings"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/link"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Route is the way that a session's bytes take. It is zero between links.
type Route struct {
	Kind link.Kind
	// Via is the relay, or "" for a direct link.
	Via string
	// Address is that of the next hop.
	Address string
}

// Route returns the present route of the session with a node, if it has a link.
func (m *Manager) Route(node string) (Route, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[node]; p != nil && p.current != nil {
		return p.current.route, p.current.route != Route{}
	}
	return Route{}, false
}

// OnRoute has changed called when a session's link comes up, or with a zero
// Route and the cause when it is lost. It must come before Run. changed runs
// with the Manager locked, so it must neither block nor call back.
func (m *Manager) OnRoute(changed func(node string, r Route, cause string)) {
	m.routeWatchers = append(m.routeWatchers, changed)
}

// Paths returns what the session with a node, if any, knows of each of its paths.
func (m *Manager) Paths(node string) []session.PathStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[node]; p != nil {
		return p.machine.Paths()
	}
	return nil
}

// setRoute tells the controller only of moves to another path. The first route
// goes with the report that the session is up. m.mu is held.
func (m *Manager) setRoute(p *peer, r Route, cause string) {
	s := p.current
	s.route = r
	for _, changed := range m.routeWatchers {
		changed(p.name, r, cause)
	}
	if r == (Route{}) {
		return
	}
	before := s.reported
	if s.reported = r; before == (Route{}) || before.Via == r.Via {
		return
	}
	why := whyMoved(p.machine.Paths(), r)
	m.cfg.Log.Info("session moved", "peer", p.name, "epoch", s.grant.Epoch, "via", r.Via, "address", r.Address, "reason", why)
	m.cfg.Controller.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_ROUTE, Session: m.describeLive(p), Reason: why})
}

func whyMoved(paths []session.PathStatus, to Route) string {
	if to.Via == "" {
		return "the direct path works"
	}
	var failures []string
	for _, path := range paths {
		if path.Via != to.Via && path.Failure != "" {
			failures = append(failures, path.String()+": "+path.Failure)
		}
	}
	return strings.Join(failures, "; ")
}

// describeLive describes a peer's present session, with its route.
func (m *Manager) describeLive(p *peer) *weftv1.SessionReport {
	report := m.describe(p.name, p.current.grant)
	if r := p.current.reported; r != (Route{}) {
		report.Route = &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_TCP, Via: r.Via, Address: r.Address}
		if r.Via != "" {
			report.Route.Kind = weftv1.RouteKind_ROUTE_KIND_RELAY
		}
	}
	return report
}
