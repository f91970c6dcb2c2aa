package peers

import (
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/tcp"
)

// selfSession is both ends of an agent's session with itself.
type selfSession struct{ opener, acceptor *mux.Mux }

func (m *Manager) openSelf() (*mux.Mux, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil, m.stopping()
	}
	if m.self != nil && m.self.opener.Err() == nil {
		return m.self.opener, nil
	}
	m.closeSelf()
	s := &selfSession{}
	// Even this link falls silent if the whole process is paused. Its closing
	// reaches the opener, whichever end noticed.
	relink := func(link.Link, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.self == s {
			_ = m.joinSelf() // On failure the session has ended, with the cause.
		}
	}
	s.opener = mux.New(mux.Config{Peer: m.node, BusyPoll: m.cfg.BusyPoll, LinkDown: relink})
	s.acceptor = mux.New(mux.Config{Peer: m.node, BusyPoll: m.cfg.BusyPoll, Acceptor: m.cfg.Acceptor(m.node, 0, m.cfg.Labels)})
	m.self = s
	if err := m.joinSelf(); err != nil {
		return nil, err
	}
	return s.opener, nil
}

// joinSelf gives the two ends a new link, or ends the session. m.mu is held.
func (m *Manager) joinSelf() error {
	a, b, err := tcp.Pair()
	if err != nil {
		reason := fault.New(fault.Limit, "the agent cannot link to itself (%v): raise its limit of open files", err).At(m.node)
		m.self.close(reason)
		return reason
	}
	// The opener goes first, so that it does not see its old link close.
	m.self.opener.Attach(a)
	m.self.acceptor.Attach(b)
	return nil
}

// closeSelf ends the session, if there is one. m.mu is held.
func (m *Manager) closeSelf() {
	if m.self != nil {
		m.self.close(fault.New(fault.SessionEnded, "the agent ended its session with itself: connect again").At(m.node))
		m.self = nil
	}
}

func (s *selfSession) close(reason *fault.Error) {
	s.opener.Close(reason)
	s.acceptor.Close(reason)
}
