package peers

import (
	"time"

	"github.com/weftfabric/weft/dataplane/link"
)

// Route is the way that a session's bytes take. It is zero between links.
type Route struct {
	Kind link.Kind
	// Via is the relay, or "" for a direct link.
	Via string
	// Address is that of the next hop.
	Address string
}

// PathStatus is what a session knows of one way to its peer.
type PathStatus struct {
	// Via is the relay, or "" for the direct path.
	Via string
	// Failure is why its latest dial or link failed, if that did.
	Failure string
	// HeldUntil is when the session may move back to a path that failed early.
	HeldUntil time.Time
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

func (m *Manager) setRoute(p *peer, r Route, cause string) {
	p.current.route = r
	for _, changed := range m.routeWatchers {
		changed(p.name, r, cause)
	}
}
