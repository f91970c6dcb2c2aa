package peers

import (
	"context"
	"sync"
	"time"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// catchUpTimeout is how long a hello waits for the configuration that it names.
const catchUpTimeout = time.Second

// admitted holds the open connections that are not links, so that a change of
// configuration can close them.
type admitted struct {
	mu    sync.Mutex
	conns map[*conn]struct{}
}

func (a *admitted) forget(c *conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.conns, c)
}

// admit checks c against the configuration, now and after every change.
func (m *Manager) admit(c *conn) error {
	m.admitted.mu.Lock()
	defer m.admitted.mu.Unlock()
	err := m.check(c)
	if err == nil {
		m.admitted.conns[c] = struct{}{}
	}
	return err
}

func (m *Manager) check(c *conn) error {
	switch {
	case m.ctx.Err() != nil:
		return m.stopping()
	case c.relaying && !m.cfg.Membership.IsRelay():
		return fault.New(fault.Permission, "node %s is not a relay", m.node)
	case c.via != "":
		if _, err := m.relayAddresses(c.via); err != nil {
			return err
		}
	}
	return m.cfg.Membership.Admit(c.peer)
}

// closeShutOut closes the connections that admit would now refuse.
func (m *Manager) closeShutOut() {
	m.admitted.mu.Lock()
	defer m.admitted.mu.Unlock()
	for c := range m.admitted.conns {
		if m.check(c) != nil {
			_ = c.raw.Close()
			delete(m.admitted.conns, c)
		}
	}
}

// followConfiguration applies each configuration until the Manager stops.
func (m *Manager) followConfiguration() {
	defer m.closeShutOut()
	for {
		changed := m.cfg.Membership.Changed()
		m.closeShutOut()
		m.reviewSessions()
		select {
		case <-changed:
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Manager) reviewSessions() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reviewRelays()
	for _, p := range m.peers {
		s := p.current
		if err := m.cfg.Membership.Admit(p.name); err != nil {
			if s != nil {
				m.step(p, session.Ended{Epoch: s.grant.Epoch, Cause: session.Excluded, Reason: fault.New(fault.SessionEnded, "the session ended: %s", fault.From(err).Message)})
			}
			m.step(p, session.Denied{Reason: fault.From(err)})
		} else if s != nil {
			m.reroute(p)
			if s.via != "" && m.relays[s.via] == nil {
				_ = s.link.Close() // The mux reports it down.
			}
		}
	}
}

// comparesConfigurations reports whether a hello is for a session that has had
// no link at either end.
func (m *Manager) comparesConfigurations(node string, hello *weftv1.LinkHello) bool {
	if hello.GetPurpose() != weftv1.LinkPurpose_LINK_PURPOSE_SESSION || hello.GetEstablished() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[node]
	return p == nil || p.machine.State() != session.Up || p.current.grant.Epoch != hello.GetEpoch()
}

// catchUp reports whether this agent has the configuration of a hello, waiting
// for it if it is a later one. A dialler that is behind is refused, and dials again.
func (m *Manager) catchUp(hello *weftv1.LinkHello) bool {
	same := func() bool {
		_, cookie := m.cfg.Membership.Stamp()
		return cookie == hello.GetCookie()
	}
	if same() {
		return true
	}
	ctx, cancel := context.WithTimeout(m.ctx, catchUpTimeout)
	defer cancel()
	return m.cfg.Membership.Await(ctx, hello.GetRevision()) == nil && same()
}
