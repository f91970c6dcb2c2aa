package session

import "github.com/weftfabric/weft/dataplane/fault"

// dispatch is the one place that compares epochs. The handlers of the present
// session's events rely on m.live being the session that the event is about.
func (m *Machine) dispatch(e Event) {
	if epoch, ok := epochOf(e); ok {
		switch {
		case epoch > m.last && !m.stopped:
			m.stepFuture(e)
		case epoch == m.last && m.live != nil:
			m.stepPresent(e)
		default:
			m.stepPast(e)
		}
		return
	}
	switch e := e.(type) {
	case Wanted:
		m.wanted()
	case Denied:
		if m.live == nil && m.want != nil {
			m.unreachable = e.Reason.Code == fault.Unreachable
			m.settle(e.Reason)
		}
	case Announced:
		m.announced(e)
	case Rerouted:
		if m.live != nil {
			m.reroute(e.Paths)
		}
	case Stopped:
		m.stop()
	}
}

func epochOf(e Event) (uint64, bool) {
	switch e := e.(type) {
	case Granted:
		return e.Grant.Epoch, true
	case Offered:
		return e.Hello.Epoch, true
	case Chosen:
		return e.Epoch, true
	case Ended:
		return e.Epoch, true
	case DialFailed:
		return e.Epoch, true
	case LinkUp:
		return e.Epoch, true
	case LinkDown:
		return e.Epoch, true
	case LinkReset:
		return e.Epoch, true
	}
	return 0, false
}

func (m *Machine) stepPast(e Event) {
	switch e := e.(type) {
	case Granted:
		m.emit(Decline{e.Grant.Epoch})
		m.askSoon()
	case Offered:
		if e.Hello.Target != m.cfg.Incarnation {
			m.emit(Reject{e.Conn, WrongIncarnation})
		} else {
			m.emit(Reject{e.Conn, LeftEpoch})
		}
	case Chosen:
		m.emit(Reject{e.Conn, LeftEpoch})
	}
}

func (m *Machine) stepFuture(e Event) {
	switch e := e.(type) {
	case Granted:
		if e.Grant.Local != m.cfg.Incarnation {
			m.emit(Decline{e.Grant.Epoch})
			m.askSoon()
			return
		}
		m.supersede(e.Grant.Remote)
		m.begin(e.Grant)
	case Offered:
		if e.Hello.Target != m.cfg.Incarnation {
			m.emit(Reject{e.Conn, WrongIncarnation})
			return
		}
		m.supersede(e.Hello.Source)
		if len(m.early) == maxEarly {
			m.rejectOldestEarly()
		}
		m.early = append(m.early, earlyOffer{e, m.now.Add(grantWait)})
	case Chosen:
		m.emit(Reject{e.Conn, NoGrant})
	case Ended:
		if m.live != nil {
			m.end(e.Cause, e.Reason)
		}
	}
}

func (m *Machine) stepPresent(e Event) {
	s := m.live
	switch e := e.(type) {
	case Granted:
		if e.Grant.Local != s.grant.Local || e.Grant.Remote != s.grant.Remote {
			// Only a controller that has lost its store issues an epoch twice.
			m.end(PeerRestarted, restarted())
			return
		}
		s.grant.Addresses = e.Grant.Addresses
	case Ended:
		m.end(e.Cause, e.Reason)
	case DialFailed:
		m.dialFailed(e)
	case Offered:
		m.offered(e)
	case Chosen:
		switch {
		case m.leads() || e.Number <= s.chosen:
			m.emit(Reject{e.Conn, Redundant})
		case !s.allows(e.Path):
			m.emit(Reject{e.Conn, Unusable})
		default:
			m.adopt(e.Conn, e.Number, s.route(e.Path))
		}
	case LinkUp:
		if e.Number == s.chosen && s.linked() {
			m.linkUp()
		}
	case LinkDown:
		if e.Number == s.chosen && s.linked() {
			m.linkDown(e.Cause)
		}
	case LinkReset:
		if e.Number == s.chosen && s.linked() {
			m.linkReset(e.Cause)
		}
	}
}
