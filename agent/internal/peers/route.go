package peers

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// excuseInterval is the least time between two reports of why RDMA still fails.
const excuseInterval = 30 * time.Second

// Route is the way that a session's bytes take. It is zero between links.
type Route struct {
	Kind link.Kind
	// Via is the relay, or "" for a direct link.
	Via string
	// Address is that of the next hop.
	Address string
}

func (r Route) path() session.Path {
	switch {
	case r.Kind == link.RDMA:
		return session.Path{Kind: session.RDMA}
	case r.Via == "":
		return session.Path{Kind: session.TCP}
	}
	return session.Path{Kind: session.Relayed, Via: r.Via}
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
	s.reported = r
	if before != (Route{}) && before.path() == r.path() && (r.path().Kind != session.RDMA || before.Address == r.Address) {
		return
	}
	s.excuse, s.excusedAt = excuse(p), time.Now()
	if before != (Route{}) {
		why := whyMoved(p.machine.Paths(), before.path(), r.path())
		m.cfg.Log.Info("session moved", "peer", p.name, "epoch", s.grant.Epoch, "link", r.Kind, "via", r.Via, "address", r.Address, "reason", why)
		m.reportRoute(p, why)
	}
}

func (m *Manager) reportRoute(p *peer, why string) {
	m.cfg.Controller.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_ROUTE, Session: m.describeLive(p), Reason: why})
}

func whyMoved(paths []session.PathStatus, from, to session.Path) string {
	switch {
	case to.Kind == session.RDMA && from != to:
		return "the RDMA path works"
	case to.Kind == session.TCP && from.Kind == session.Relayed:
		return "the direct path works"
	}
	var failures []string
	for _, path := range paths {
		if path.Kind <= to.Kind && (path.Path != to || from == to) && path.Failure != "" {
			failures = append(failures, path.String()+": "+path.Failure)
		}
	}
	return clip(cmp.Or(strings.Join(failures, "; "), "the link before it was closed"))
}

// excuse says why a session that would prefer RDMA is on another path.
func excuse(p *peer) string {
	for _, path := range p.machine.Paths() {
		if path.Kind == session.RDMA && p.current.reported.path() != path.Path && path.Failure != "" {
			return clip("not over RDMA: " + path.Failure)
		}
	}
	return ""
}

// reportExcuse tells the controller when the excuse changes. m.mu is held.
func (m *Manager) reportExcuse(p *peer) {
	s := p.current
	if s == nil || s.route == (Route{}) {
		return
	}
	why := excuse(p)
	if why == s.excuse || why != "" && s.excuse != "" && time.Since(s.excusedAt) < excuseInterval {
		return
	}
	s.excuse, s.excusedAt = why, time.Now()
	if why != "" {
		m.cfg.Log.Warn("session not over RDMA", "peer", p.name, "epoch", s.grant.Epoch, "reason", why)
	}
	m.reportRoute(p, why)
}

// clip makes text fit a report.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), fault.MaxMessageBytes)], "")
}

// PathNotes says, for a trace, which paths the session with a node avoids, and why.
func (m *Manager) PathNotes(node string) (notes []string) {
	for _, path := range m.Paths(node) {
		name := map[session.Kind]string{session.RDMA: "over RDMA", session.TCP: "without a relay", session.Relayed: "via " + path.Via}[path.Kind]
		if wait := time.Until(path.HeldUntil); wait > 0 {
			notes = append(notes, fmt.Sprintf("the session avoids the path %s for %v more, as it failed: %s", name, wait.Round(time.Millisecond), path.HeldFor))
		} else if path.Kind == session.RDMA && path.Failure != "" {
			notes = append(notes, "the path over RDMA failed: "+path.Failure)
		}
	}
	return notes
}

var routeKinds = map[session.Kind]weftv1.RouteKind{
	session.RDMA:    weftv1.RouteKind_ROUTE_KIND_RDMA,
	session.TCP:     weftv1.RouteKind_ROUTE_KIND_TCP,
	session.Relayed: weftv1.RouteKind_ROUTE_KIND_RELAY,
}

// describeLive describes a peer's present session, with its route.
func (m *Manager) describeLive(p *peer) *weftv1.SessionReport {
	report := m.describe(p.name, p.current.grant)
	if r := p.current.reported; r != (Route{}) {
		report.Route = &weftv1.Route{Kind: routeKinds[r.path().Kind], Via: r.Via, Address: r.Address, Reason: p.current.excuse}
	}
	return report
}
