package peers

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/mux"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// peer is another node. Manager.mu guards all but labels.
type peer struct {
	name    string
	machine *session.Machine
	timer   *time.Timer
	current *liveSession // between the machine's Begin and End
	waiters *outcome     // until the machine's next Settle

	// addresses and labels are the controller's latest.
	addresses []string
	labels    atomic.Pointer[map[string]string]
}

// liveSession is what one epoch owns.
type liveSession struct {
	grant session.Grant
	mux   *mux.Mux
	// ctx ends with the session, and stops its dial.
	ctx    context.Context
	cancel context.CancelFunc
	// rdmaFailures counts failed RDMA dials and links, and so picks the next ports.
	rdmaFailures atomic.Uint32
	// link is the latest attached, and number the leader's for it. Manager.mu
	// guards these and the rest.
	link   link.Link
	number uint64
	// dropped is the highest number that the machine has given up of its own accord.
	dropped uint64
	// via is the relay of link. crossed is closed and replaced when a relayed link
	// follows a direct one or the reverse, as last happened at crossedAt.
	via       string
	crossed   chan struct{}
	crossedAt time.Time
	// route is that of link while it is up, and reported what the controller was told.
	route, reported Route
	// excuse is why the session is not on RDMA, as reported at excusedAt.
	excuse    string
	excusedAt time.Time
	// reach is what each relay last said of the peer.
	reach map[string]reach
}

// outcome is shared by all who wait for a session. done closes once it is set.
type outcome struct {
	done    chan struct{}
	session *liveSession
	err     *fault.Error
}

// peer returns the entry for a node, which a step must follow. m.mu is held.
func (m *Manager) peer(name string) *peer {
	p := m.peers[name]
	if p == nil {
		p = &peer{name: name, machine: session.New(session.Config{Node: m.node, Peer: name, Incarnation: m.cfg.State.Incarnation(), Floor: m.floor})}
		p.labels.Store(new(map[string]string))
		p.timer = time.AfterFunc(time.Hour, func() { m.deliver(name, session.Tick{}) })
		if m.ctx.Err() != nil {
			p.machine.Step(time.Now(), session.Stopped{})
		}
		m.peers[name] = p
	}
	return p
}

func (m *Manager) deliver(name string, e session.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.step(m.peer(name), e)
}

// step gives an event to a peer's machine and performs the actions. m.mu is held.
func (m *Manager) step(p *peer, e session.Event) {
	for e != nil {
		actions := p.machine.Step(time.Now(), e)
		e = nil
		for _, a := range actions {
			if answer := m.perform(p, a); answer != nil {
				e = answer
			}
		}
	}
	m.reportExcuse(p)
	if due := p.machine.Deadline(); due.IsZero() {
		p.timer.Stop()
	} else {
		p.timer.Reset(time.Until(due))
	}
	if p.machine.Blank() {
		delete(m.peers, p.name)
	}
}

// perform does one action. Only an Ask that fails has an immediate answer.
func (m *Manager) perform(p *peer, action session.Action) session.Event {
	switch a := action.(type) {
	case session.Ask:
		if err := m.cfg.Controller.RequestSession(p.name, m.cfg.State.HighestEpoch(), a.Last); err != nil {
			return session.Denied{Reason: fault.From(err)}
		}
	case session.Decline:
		m.reportDown(p.name, session.Grant{Epoch: a.Epoch}, "the agent declined a grant of an old epoch or for another incarnation")
	case session.Begin:
		m.begin(p, a.Grant)
	case session.Established:
		m.cfg.Log.Info("session up", "peer", p.name, "epoch", a.Epoch, "link", p.current.link.Kind(), "via", p.current.via, "address", p.current.link.Addr())
		m.cfg.Controller.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_SESSION_UP, Session: m.describeLive(p)})
	case session.End:
		m.ends[a.Cause]++
		m.end(p, a.Reason)
	case session.Settle:
		p.waiters.session, p.waiters.err = p.current, a.Err
		close(p.waiters.done)
		p.waiters = nil
	case session.Dial:
		s := p.current
		m.tasks.Go(func() { m.dialSession(s, p.name, a) })
	case session.Drop:
		m.drop(p, a)
	case session.Reject:
		m.countRejection(a.Verdict)
		m.decide(a.Conn, a)
	case session.Await:
		m.decide(a.Conn, a)
	case session.Adopt:
		m.decide(a.Conn, a)
	}
	return nil
}

func (m *Manager) begin(p *peer, grant session.Grant) {
	s := &liveSession{grant: grant, crossed: make(chan struct{}), reach: map[string]reach{}}
	s.ctx, s.cancel = context.WithCancel(m.ctx)
	s.mux = mux.New(mux.Config{
		Peer:     p.name,
		Acceptor: m.cfg.Acceptor(p.name, grant.Epoch, func() map[string]string { return *p.labels.Load() }),
		BusyPoll: m.cfg.BusyPoll,
		PinFailed: func(err error) {
			m.cfg.Log.Warn("gets and puts are copied, as their memory cannot be registered", "peer", p.name, "error", err)
		},
		LinkUp:   func(l link.Link) { m.linkChanged(p, s, l, nil) },
		LinkDown: func(l link.Link, err error) { m.linkChanged(p, s, l, err) },
	})
	p.current = s
	for _, a := range m.relays {
		select {
		case a.newPeers <- p.name:
		default:
		}
	}
	m.tasks.Go(func() {
		<-s.mux.Done()
		m.deliver(p.name, session.Ended{Epoch: grant.Epoch, Reason: s.mux.Err(), Cause: session.PeerLeft})
	})
}

func (m *Manager) end(p *peer, reason *fault.Error) {
	s := p.current
	p.current = nil
	s.cancel()
	// The peer hears this too, and each end of the mux names the other.
	s.mux.Close(&fault.Error{Code: reason.Code, Message: reason.Message})
	m.ended.add(s.mux.Stats())
	m.reportDown(p.name, s.grant, reason.Message)
}

// linkChanged hears from the mux that a link is up or, with an error, down.
func (m *Manager) linkChanged(p *peer, s *liveSession, l link.Link, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case s != p.current || l != s.link || s.number <= s.dropped:
	case err == nil:
		m.setRoute(p, Route{Kind: l.Kind(), Via: s.via, Address: l.Addr()}, "")
		m.step(p, session.LinkUp{Epoch: s.grant.Epoch, Number: s.number})
	default:
		m.cfg.Log.Info("link lost", "peer", p.name, "epoch", s.grant.Epoch, "error", err)
		m.setRoute(p, Route{}, err.Error())
		down := session.LinkDown{Epoch: s.grant.Epoch, Number: s.number, Cause: err.Error()}
		if errors.Is(err, link.ErrRevoked) {
			m.step(p, session.LinkReset(down))
			return
		}
		if l.Kind() == link.RDMA {
			s.rdmaFailures.Add(1)
		}
		m.step(p, down)
	}
}

func (m *Manager) drop(p *peer, d session.Drop) {
	s := p.current
	if s.dropped = d.Number; s.link != nil {
		m.cfg.Log.Info("link dropped", "peer", p.name, "epoch", s.grant.Epoch, "reason", d.Cause)
		_ = s.link.Close()
		m.setRoute(p, Route{}, d.Cause)
	}
}

// attach hands an adopted link to its session, unless it has been overtaken.
func (m *Manager) attach(name, via string, adopted session.Adopt, l link.Link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.peers[name].current
	if s == nil || s.grant.Epoch != adopted.Hello.Epoch || s.number > adopted.Number || s.dropped >= adopted.Number {
		_ = l.Close()
		return
	}
	if (via == "") != (s.via == "") {
		close(s.crossed)
		s.crossed, s.crossedAt = make(chan struct{}), time.Now()
	}
	s.link, s.number, s.via = l, adopted.Number, via
	s.mux.Attach(l)
}

// submit gives the machine an event about a connection and waits for its
// verdict, which the machine's own time-outs bound.
func (m *Manager) submit(name string, about func(session.ConnID) session.Event) session.Action {
	verdict := make(chan session.Action, 1)
	m.mu.Lock()
	m.lastConn++
	m.offers[m.lastConn] = verdict
	m.step(m.peer(name), about(m.lastConn))
	m.mu.Unlock()
	return <-verdict
}

func (m *Manager) decide(conn session.ConnID, verdict session.Action) {
	m.offers[conn] <- verdict
	delete(m.offers, conn)
}

func (m *Manager) countRejection(v session.Verdict) {
	switch v {
	case session.WrongIncarnation:
		m.drops.source.Add(1)
	case session.LeftEpoch, session.NoGrant:
		m.drops.epoch.Add(1)
	case session.Redundant, session.OutOfStep, session.Unusable:
	}
}
