package session

import "time"

func (s *live) linked() bool { return s.chosen > s.lost }

func (m *Machine) offered(e Offered) {
	s := m.live
	m.dialEnded(e.Attempt)
	switch {
	case e.Hello.Target != s.grant.Local || e.Hello.Source != s.grant.Remote:
		m.emit(Reject{e.Conn, WrongIncarnation})
	case m.Leads():
		m.choose(e)
	default:
		m.emit(Await{e.Conn, m.hello()})
	}
}

// choose is the leader's decision on a connection.
func (m *Machine) choose(e Offered) {
	s := m.live
	if s.linked() && e.Hello.Lost >= s.chosen {
		m.linkDown("the peer lost the link")
	}
	r := s.route(e.Path)
	// Only a better kind replaces a link. Were an equal one to, the follower
	// would see its link close and dial again, and so on for ever.
	better := s.linked() && r.Kind < s.on.Kind && !m.now.Before(r.HeldUntil)
	needed := !s.linked() && (!s.held(r) || m.due(s.turn(r)))
	if better || needed {
		m.adopt(e.Conn, s.chosen+1, r)
	} else {
		m.emit(Reject{e.Conn, Redundant})
	}
}

func (m *Machine) adopt(conn ConnID, number uint64, r *route) {
	s := m.live
	s.chosen, s.on, s.adoptedAt = number, r, m.now
	m.startExpiry()
	m.emit(Adopt{conn, m.hello(), number})
}

func (m *Machine) linkUp() {
	s := m.live
	s.expires, s.on.Failure = time.Time{}, ""
	if s.established {
		return
	}
	s.established = true
	m.emit(Established{m.last})
	if m.want != nil {
		m.settle(nil)
	}
}

func (m *Machine) linkDown(cause string) {
	s := m.live
	s.lost = s.chosen
	m.startRace(cause, s.expires.IsZero())
	m.startExpiry()
}

func (m *Machine) startExpiry() {
	if m.live.expires.IsZero() {
		m.live.expires = m.now.Add(LinkTimeout)
	}
}

func (m *Machine) hello() Hello {
	s := m.live
	return Hello{Epoch: s.grant.Epoch, Source: s.grant.Local, Target: s.grant.Remote, Lost: s.lost, Established: s.established}
}
