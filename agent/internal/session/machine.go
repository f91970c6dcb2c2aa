// Package session decides when two agents are in a session and which connection
// carries it. A Machine has no goroutines, clock or I/O: events and the time go
// in, and actions come out, so a seed replays any schedule.
//
// The controller grants an epoch to two incarnations. Both then dial, and dial
// again whenever the link is lost, which needs no controller. Of the connections
// that result, the leader, the node with the lower name, chooses one and gives
// it a number. The follower adopts only rising numbers, so both settle on the
// same connection in whatever order the choices arrive.
package session

import (
	"math/rand/v2"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

// LinkTimeout is how long a session lasts without a link.
const LinkTimeout = 3 * time.Second

const (
	// wantTimeout bounds a wait for a session, over all the grants it takes.
	wantTimeout = 8 * time.Second
	// askPause comes before the next request when a grant has come to nothing.
	askPause = 50 * time.Millisecond
	// dialBackGrace is how long a new session waits to be dialled once its own
	// dial has found nobody: a firewall may admit one direction only.
	dialBackGrace = time.Second
	// grantWait is how long a hello may be ahead of its grant.
	grantWait = time.Second
	// maxEarly bounds the hellos that wait for their grant.
	maxEarly = 4

	minBackoff = 10 * time.Millisecond
	maxBackoff = 400 * time.Millisecond
)

// State is how a node stands with one peer.
type State uint8

// The states.
const (
	// Down: there is no session, and nobody waits for one.
	Down State = iota
	// Unreachable: as Down, and the latest attempt found no way to the peer.
	Unreachable
	// Establishing: a grant or the first link is awaited.
	Establishing
	// Up: the session has had a link, though it may be between two now.
	Up
)

func (s State) String() string {
	return [...]string{"down", "unreachable", "establishing", "up"}[s]
}

// Config identifies a pair of different nodes.
type Config struct {
	Node, Peer string
	// Incarnation is this node's. It also seeds the jitter of the back-off.
	Incarnation uint64
	// Floor is the highest epoch that earlier incarnations stored.
	Floor uint64
}

// Machine is one node's side of its relation with one peer. It is not safe for
// concurrent use.
type Machine struct {
	cfg    Config
	jitter *rand.Rand

	// last is the highest epoch taken, or Config.Floor. It never falls.
	last uint64
	// live is the session of epoch last, or nil once that has ended.
	live *live
	// want is set while somebody waits, which nobody does in state Up.
	want *want
	// early holds hellos of epochs above last, oldest first.
	early       []earlyOffer
	unreachable bool
	stopped     bool

	now time.Time
	out []Action
}

type live struct {
	grant       Grant
	established bool

	// chosen is the highest link number adopted, and lost the highest that has
	// failed. The session has a link exactly when chosen > lost.
	chosen, lost uint64
	// expires is zero exactly while link number chosen is up.
	expires time.Time
	// cause is why the latest link or dial failed.
	cause string

	// At most one Dial is outstanding. The next waits for dialAt.
	dialling bool
	dialAt   time.Time
	backoff  time.Duration
}

func (s *live) linked() bool { return s.chosen > s.lost }

type want struct {
	since time.Time
	// askAt is zero while an Ask awaits its answer.
	askAt time.Time
	// failure is why the latest grant came to nothing, if one did.
	failure *fault.Error
}

type earlyOffer struct {
	Offered
	expires time.Time
}

// New returns a machine in state Down.
func New(cfg Config) *Machine {
	return &Machine{cfg: cfg, last: cfg.Floor, jitter: rand.New(rand.NewPCG(cfg.Incarnation, cfg.Floor))}
}

// State returns the present state.
func (m *Machine) State() State {
	switch {
	case m.live != nil && m.live.established:
		return Up
	case m.live != nil || m.want != nil:
		return Establishing
	case m.unreachable:
		return Unreachable
	}
	return Down
}

// Leads reports whether this node chooses the pair's links.
func (m *Machine) Leads() bool { return m.cfg.Node < m.cfg.Peer }

// Blank reports whether the machine may be discarded, because a new one would
// do the same.
func (m *Machine) Blank() bool {
	return m.last == m.cfg.Floor && m.want == nil && len(m.early) == 0
}

// Deadline returns when the next Tick is due, or the zero time if none is.
func (m *Machine) Deadline() time.Time {
	var next time.Time
	consider := func(t time.Time) {
		if !t.IsZero() && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	if len(m.early) > 0 {
		consider(m.early[0].expires)
	}
	if m.want != nil {
		consider(m.want.since.Add(wantTimeout))
		if m.live == nil {
			consider(m.want.askAt)
		}
	}
	if s := m.live; s != nil {
		consider(s.expires)
		if !s.linked() && !s.dialling {
			consider(s.dialAt)
		}
	}
	return next
}

// Step applies one event and returns what to do. now must never go back.
func (m *Machine) Step(now time.Time, e Event) []Action {
	m.now, m.out = now, nil
	m.dispatch(e)
	m.advance()
	return m.out
}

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
			m.end(e.Reason)
		}
	}
}

func (m *Machine) stepPresent(e Event) {
	s := m.live
	switch e := e.(type) {
	case Granted:
		if e.Grant.Local != s.grant.Local || e.Grant.Remote != s.grant.Remote {
			// Only a controller that has lost its store issues an epoch twice.
			m.end(restarted())
			return
		}
		s.grant.Addresses = e.Grant.Addresses
	case Ended:
		m.end(e.Reason)
	case DialFailed:
		m.dialFailed(e)
	case Offered:
		m.offered(e)
	case Chosen:
		if m.Leads() || e.Number <= s.chosen {
			m.emit(Reject{e.Conn, Redundant})
			return
		}
		m.adopt(e.Conn, e.Number)
	case LinkUp:
		if e.Number == s.chosen && s.linked() {
			m.linkUp()
		}
	case LinkDown:
		if e.Number == s.chosen && s.linked() {
			s.lost, s.cause = e.Number, e.Cause
			m.startExpiry()
		}
	}
}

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
		m.end(restarted())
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
		m.end(stopping(fault.SessionEnded))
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
		m.end(restarted())
	default:
		m.end(left())
	}
}

func (m *Machine) begin(g Grant) {
	m.last, m.unreachable = g.Epoch, false
	m.live = &live{grant: g, dialAt: m.now, backoff: minBackoff, cause: "no answer"}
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

func (m *Machine) offered(e Offered) {
	s := m.live
	if e.Dialled {
		s.dialling = false
		m.delayDial()
	}
	switch {
	case e.Hello.Target != s.grant.Local || e.Hello.Source != s.grant.Remote:
		m.emit(Reject{e.Conn, WrongIncarnation})
	case !m.Leads():
		m.emit(Await{e.Conn, m.hello()})
	case s.linked() && e.Hello.Lost < s.chosen:
		// The follower spoke before it had the present link. Replacing that link
		// would make it dial again, and so on for ever.
		m.emit(Reject{e.Conn, Redundant})
	default:
		m.adopt(e.Conn, s.chosen+1)
	}
}

func (m *Machine) adopt(conn ConnID, number uint64) {
	m.live.chosen = number
	m.startExpiry()
	m.emit(Adopt{conn, m.hello(), number})
}

func (m *Machine) linkUp() {
	s := m.live
	s.expires, s.backoff = time.Time{}, minBackoff
	// A link that fails as soon as it is up must not make the dialling spin.
	s.dialAt = m.now.Add(minBackoff)
	if s.established {
		return
	}
	s.established = true
	m.emit(Established{m.last})
	if m.want != nil {
		m.settle(nil)
	}
}

func (m *Machine) dialFailed(e DialFailed) {
	s := m.live
	s.dialling = false
	m.delayDial()
	switch {
	case e.Verdict == WrongIncarnation:
		m.end(restarted())
	case e.Verdict == LeftEpoch:
		m.end(left())
	case e.Verdict == Redundant || s.linked():
	case e.Reason.Code == fault.Version:
		m.giveUp(e.Reason)
	default:
		s.cause = e.Reason.Message
		if limit := m.now.Add(dialBackGrace); !s.established && e.Verdict == 0 && limit.Before(s.expires) {
			s.expires = limit
		}
	}
}

// advance does whatever has fallen due.
func (m *Machine) advance() {
	for len(m.early) > 0 && m.due(m.early[0].expires) {
		m.rejectOldestEarly()
	}
	if s := m.live; s != nil && m.due(s.expires) {
		if s.established {
			m.giveUp(fault.New(fault.SessionEnded, "the session ended after %v without a link (%s): check that its agent runs, then connect again", LinkTimeout, s.cause))
		} else {
			m.giveUp(fault.New(fault.Unreachable, "no link could be made (%s): check that its agent runs and that its advertised addresses are reachable", s.cause))
		}
	}
	if w := m.want; w != nil && m.due(w.since.Add(wantTimeout)) {
		cause := "the controller granted none"
		if w.failure != nil {
			cause = w.failure.Message
		}
		m.settle(fault.New(fault.Unreachable, "no session within %v (%s): check the logs of the controller and of both agents", wantTimeout, cause))
	}
	if w := m.want; w != nil && m.live == nil && m.due(w.askAt) {
		w.askAt = time.Time{}
		m.emit(Ask{m.last})
	}
	if s := m.live; s != nil && !s.linked() && !s.dialling && m.due(s.dialAt) {
		s.dialling = true
		m.emit(Dial{s.grant.Addresses, m.hello()})
	}
}

// end leaves the present epoch. Whoever still waits gets another grant.
func (m *Machine) end(reason *fault.Error) {
	if !m.live.established && m.want != nil {
		m.want.failure = reason
	}
	m.live = nil
	m.emit(End{m.last, reason.At(m.cfg.Peer)})
	m.askSoon()
}

// giveUp ends the session for a reason that another grant would not cure.
func (m *Machine) giveUp(reason *fault.Error) {
	m.end(reason)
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

func (m *Machine) startExpiry() {
	if m.live.expires.IsZero() {
		m.live.expires = m.now.Add(LinkTimeout)
	}
}

func (m *Machine) delayDial() {
	s := m.live
	s.dialAt = m.now.Add(s.backoff + time.Duration(m.jitter.Int64N(int64(s.backoff/2))))
	s.backoff = min(2*s.backoff, maxBackoff)
}

func (m *Machine) rejectOldestEarly() {
	m.emit(Reject{m.early[0].Conn, NoGrant})
	m.early = m.early[1:]
}

func (m *Machine) hello() Hello {
	g := m.live.grant
	return Hello{Epoch: g.Epoch, Source: g.Local, Target: g.Remote, Lost: m.live.lost}
}

func (m *Machine) due(t time.Time) bool { return !t.IsZero() && !m.now.Before(t) }

func (m *Machine) emit(a Action) { m.out = append(m.out, a) }

func restarted() *fault.Error {
	return fault.New(fault.SessionEnded, "the session ended because its agent restarted: connect again")
}

func left() *fault.Error {
	return fault.New(fault.SessionEnded, "the session ended because its agent has left it: connect again")
}

func stopping(code fault.Code) *fault.Error {
	return fault.New(code, "an agent of the session is shutting down: connect again once it is back")
}
