// Package session decides when two agents are in a session and which connection
// carries it. A Machine has no goroutines, clock or I/O: events and the time go
// in, and actions come out, so a seed replays any schedule.
//
// The controller grants an epoch to two incarnations. Both then dial, and dial
// again whenever the link is lost, which needs no controller. Of the connections
// that result, the leader, the node with the lower name, chooses one and gives
// it a number. The follower adopts only rising numbers, so both settle on the
// same connection in whatever order the choices arrive.
//
// Every event is first sorted by its epoch (epochs.go). Sessions begin and end in
// lifecycle.go, links.go chooses among connections, and paths.go decides which
// path to dial when.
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

	// routes has every path that is listed or has carried a link.
	routes []*route
	// on is the route of link number chosen, which was adopted at adoptedAt.
	on        *route
	adoptedAt time.Time
	// raceStart is when the session began, or last lost a link.
	raceStart   time.Time
	lastAttempt uint64
}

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

// Paths returns what the present session, if any, knows of its paths.
func (m *Machine) Paths() (paths []PathStatus) {
	if m.live != nil {
		for _, r := range m.live.routes {
			if r.listed || r == m.live.on {
				paths = append(paths, r.PathStatus)
			}
		}
	}
	return paths
}

// leads reports whether this node chooses the pair's links.
func (m *Machine) leads() bool { return m.cfg.Node < m.cfg.Peer }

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
		for _, r := range s.routes {
			consider(s.nextDial(r))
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

// advance does whatever has fallen due.
func (m *Machine) advance() {
	for len(m.early) > 0 && m.due(m.early[0].expires) {
		m.rejectOldestEarly()
	}
	if s := m.live; s != nil && m.due(s.expires) {
		if s.established {
			m.giveUp(LinkLost, fault.New(fault.SessionEnded, "the session ended after %v without a link (%s): check that its agent runs, then connect again", LinkTimeout, s.causes()))
		} else {
			m.giveUp(NeverLinked, fault.New(fault.Unreachable, "no link could be made (%s): check that its agent runs and that its advertised addresses are reachable", s.causes()))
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
	if m.live != nil {
		m.dialDue()
	}
}

func (m *Machine) due(t time.Time) bool { return !t.IsZero() && !m.now.Before(t) }

func (m *Machine) emit(a Action) { m.out = append(m.out, a) }
