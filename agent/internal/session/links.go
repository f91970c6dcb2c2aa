package session

import "time"

func (s *live) linked() bool { return s.chosen > s.lost }

func (m *Machine) offered(e Offered) {
	s := m.live
	m.dialEnded(e.Attempt, 0)
	switch {
	case e.Hello.Target != s.grant.Local || e.Hello.Source != s.grant.Remote:
		m.emit(Reject{e.Conn, WrongIncarnation})
	case !s.allows(e.Path):
		m.emit(Reject{e.Conn, Unusable})
	case m.leads():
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

// linkDown is for a link that has failed, which counts against its path.
func (m *Machine) linkDown(cause string) {
	m.linkReset(cause)
	m.holdIfUnproven(cause)
}

func (m *Machine) linkReset(cause string) {
	s := m.live
	s.lost = s.chosen
	m.startRace(cause, s.expires.IsZero())
	m.startExpiry()
}

// reroute also leaves a link that the new paths do not allow.
func (m *Machine) reroute(paths []Path) {
	const cause = "the configuration no longer allows it"
	s := m.live
	s.list(paths)
	if s.linked() && !s.allows(s.on.Path) {
		m.emit(Drop{s.chosen, cause})
		m.linkReset(cause)
	}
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
