package peers

import (
	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Grant takes or declines the controller's grant. It stores the epoch first.
func (m *Manager) Grant(g *weftv1.SessionGrant) {
	node := g.GetPeer()
	if node.GetName() == m.node {
		return
	}
	grant := session.Grant{Epoch: g.GetEpoch(), Local: g.GetIncarnation(), Remote: node.GetIncarnation(), Addresses: node.GetAddresses()}
	if err := m.cfg.State.StoreEpoch(grant.Epoch); err != nil {
		reason := fault.New(fault.Internal, "the agent of %s cannot store the session's epoch: %v", m.node, err)
		m.Refuse(node.GetName(), reason)
		m.reportDown(node.GetName(), grant, reason.Message)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peer(node.GetName())
	grant.Paths = m.paths(p.name, nil)
	m.step(p, session.Granted{Grant: grant})
	p.learn(node)
}

// Refuse fails those who wait for a session with a peer.
func (m *Manager) Refuse(peer string, err error) {
	m.deliver(peer, session.Denied{Reason: fault.From(err)})
}

// End ends a session on the controller's word.
func (m *Manager) End(e *weftv1.SessionEnd) {
	reason := fault.New(fault.SessionEnded, "%s", e.GetReason())
	m.deliver(e.GetPeer(), session.Ended{Epoch: e.GetEpoch(), Reason: reason, Cause: session.ByController})
}

// Peer takes in a change of another node.
func (m *Manager) Peer(node *weftv1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peer(node.GetName())
	m.step(p, session.Announced{Incarnation: node.GetIncarnation(), Addresses: node.GetAddresses()})
	p.learn(node)
}

// learn keeps what the controller says of the incarnation that p is in session
// with. No other's labels may reach that session's access checks.
func (p *peer) learn(node *weftv1.Node) {
	if p.current != nil && p.current.grant.Remote == node.GetIncarnation() {
		p.addresses = node.GetAddresses()
		p.labels.Store(new(node.GetLabels()))
	}
}

// Sessions lists the sessions with other nodes that have not ended.
func (m *Manager) Sessions() []*weftv1.SessionReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	var reports []*weftv1.SessionReport
	for _, p := range m.peers {
		if p.current != nil {
			report := m.describeLive(p)
			report.Establishing = p.machine.State() != session.Up
			reports = append(reports, report)
		}
	}
	return reports
}

func (m *Manager) reportDown(peer string, grant session.Grant, reason string) {
	m.cfg.Log.Info("session down", "peer", peer, "epoch", grant.Epoch, "reason", reason)
	m.cfg.Controller.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_SESSION_DOWN, Session: m.describe(peer, grant), Reason: reason})
}

func (m *Manager) describe(peer string, grant session.Grant) *weftv1.SessionReport {
	return &weftv1.SessionReport{Peer: peer, PeerIncarnation: grant.Remote, Epoch: grant.Epoch, Floor: m.cfg.State.HighestEpoch()}
}
