package session

import "github.com/weftfabric/weft/dataplane/fault"

func (m *Machine) wanted() {
	switch {
	case m.stopped:
		m.settle(stopping(fault.Unreachable))
	case m.State() == Up:
		m.settle(nil)
	case m.want == nil:
		m.want = &want{since: m.now, askAt: m.now}
	}
}

func (m *Machine) announced(e Announced) {
	switch s := m.live; {
	case s == nil:
	case e.Incarnation != s.grant.Remote:
		m.end(PeerRestarted, restarted())
	default:
		s.grant.Addresses = e.Addresses
	}
}

func (m *Machine) stop() {
	m.stopped = true
	if m.want != nil {
		m.settle(stopping(fault.Unreachable))
	}
	if m.live != nil {
		m.end(Shutdown, stopping(fault.SessionEnded))
	}
	for len(m.early) > 0 {
		m.rejectOldestEarly()
	}
}

// supersede ends the present session, if any, because a later one exists with
// the given incarnation of the peer.
func (m *Machine) supersede(remote uint64) {
	switch {
	case m.live == nil:
	case m.live.grant.Remote != remote:
		m.end(PeerRestarted, restarted())
	default:
		m.end(PeerLeft, left())
	}
}

func (m *Machine) begin(g Grant) {
	m.last, m.unreachable = g.Epoch, false
	m.live = &live{grant: g, raceStart: m.now}
	m.live.list(g.Paths)
	m.startExpiry()
	m.emit(Begin{g})

	early := m.early
	m.early = nil
	for _, o := range early {
		if o.Hello.Epoch > m.last {
			m.early = append(m.early, o)
		} else {
			m.dispatch(o.Offered)
		}
	}
}

// end leaves the present epoch. Whoever still waits gets another grant.
func (m *Machine) end(cause Cause, reason *fault.Error) {
	if !m.live.established && m.want != nil {
		m.want.failure = reason
	}
	m.live = nil
	m.emit(End{m.last, reason.At(m.cfg.Peer), cause})
	m.askSoon()
}

// giveUp ends the session for a reason that another grant would not cure.
func (m *Machine) giveUp(cause Cause, reason *fault.Error) {
	m.end(cause, reason)
	m.unreachable = true
	if m.want != nil {
		m.settle(reason)
	}
}

func (m *Machine) settle(err *fault.Error) {
	if err != nil {
		err = err.At(m.cfg.Peer)
	}
	m.want = nil
	m.emit(Settle{err})
}

func (m *Machine) askSoon() {
	if m.want != nil && m.want.askAt.IsZero() {
		m.want.askAt = m.now.Add(askPause)
	}
}

func (m *Machine) rejectOldestEarly() {
	m.emit(Reject{m.early[0].Conn, NoGrant})
	m.early = m.early[1:]
}

func restarted() *fault.Error {
	return fault.New(fault.SessionEnded, "the session ended because its agent restarted: connect again")
}

func left() *fault.Error {
	return fault.New(fault.SessionEnded, "the session ended because its agent has left it: connect again")
}

func stopping(code fault.Code) *fault.Error {
	return fault.New(code, "an agent of the session is shutting down: connect again once it is back")
}
