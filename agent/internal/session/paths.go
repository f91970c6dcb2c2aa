package session

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

const (
	// The pause between two dials of a path doubles from minBackoff to
	// maxBackoff, or to maxProbeBackoff while a worse path carries the session.
	minBackoff      = 10 * time.Millisecond
	maxBackoff      = 400 * time.Millisecond
	maxProbeBackoff = 2 * time.Second
	// maxUnusableBackoff is for a path that the peer says it cannot use. The peer
	// dials it too, and knows sooner when that changes.
	maxUnusableBackoff = 30 * time.Second

	// A session without a link races its paths. One with a better path ahead of
	// it starts when that has failed, or after headStart for each better kind; after
	// heldStart if held.
	headStart = 50 * time.Millisecond
	heldStart = 200 * time.Millisecond

	// A path whose link fails within provenAfter is held: no session leaves a
	// working link for it. The hold doubles from minHold to maxHold.
	provenAfter = 5 * time.Second
	minHold     = time.Second
	maxHold     = 30 * time.Second
	// An RDMA link is costly to make, so even a session that has no other waits
	// for this part of the hold, up to maxBackoff.
	rdmaHoldShare = 64
)

// Kind is a sort of path. The machine knows only the order of kinds.
type Kind uint8

// The kinds, the most preferred first.
const (
	RDMA Kind = iota
	TCP
	Relayed
)

// Path is one way to the peer. Both ends name it alike.
type Path struct {
	Kind Kind
	// Via is the relay, or "" for a direct path.
	Via string
}

func (p Path) String() string {
	switch p.Kind {
	case RDMA:
		return "over RDMA"
	case TCP:
		return "directly"
	case Relayed:
	}
	return "through " + p.Via
}

// PathStatus is a path's recent history.
type PathStatus struct {
	Path
	// Failure is why its latest dial or link failed, until a link on it is up.
	Failure string
	// HeldUntil is when its latest hold ends, and HeldFor the failure that caused it.
	HeldUntil time.Time
	HeldFor   string
}

// route is what a session keeps for one path.
type route struct {
	PathStatus
	// listed is false for a path that only the peer dials.
	listed bool
	// attempt is the Dial whose outcome is awaited, or 0. The next waits for dialAt.
	attempt uint64
	dialAt  time.Time
	backoff time.Duration
	// failed is true if the path has failed in the present race.
	failed bool
	hold   time.Duration
}

func (s *live) route(p Path) *route {
	for _, r := range s.routes {
		if r.Path == p {
			return r
		}
	}
	r := &route{PathStatus: PathStatus{Path: p}, dialAt: s.raceStart, backoff: minBackoff}
	s.routes = append(s.routes, r)
	return r
}

// list makes paths the ones to dial, and forgets others that have no hold to keep.
func (s *live) list(paths []Path) {
	for _, p := range paths {
		s.route(p)
	}
	s.routes = slices.DeleteFunc(s.routes, func(r *route) bool {
		r.listed = slices.Contains(paths, r.Path)
		return !r.listed && r != s.on && r.hold == 0
	})
}

// allows reports whether a path may carry the session.
func (s *live) allows(p Path) bool {
	if p.Kind == Relayed {
		p = Path{Kind: TCP}
	}
	return slices.ContainsFunc(s.routes, func(r *route) bool { return r.listed && r.Path == p })
}

// held reports whether r was held when the race started.
func (s *live) held(r *route) bool { return r.HeldUntil.After(s.raceStart) }

// turn returns when r joins the race.
func (s *live) turn(r *route) time.Time {
	var behind, wait time.Duration
	for _, other := range s.routes {
		switch {
		case !other.listed || other.failed:
		case s.held(r) && !s.held(other):
			wait = heldStart
		case s.held(r) == s.held(other) && other.Kind < r.Kind:
			behind += headStart // a better kind has one path
		}
	}
	return s.raceStart.Add(max(behind, wait))
}

// nextDial returns when to dial r, or the zero time if there is no reason to.
func (s *live) nextDial(r *route) time.Time {
	switch {
	case !r.listed || r.attempt != 0:
	case !s.linked():
		return later(r.dialAt, s.turn(r))
	case r.Kind < s.on.Kind:
		return later(r.dialAt, r.HeldUntil)
	}
	return time.Time{}
}

func (m *Machine) dialDue() {
	s := m.live
	for _, r := range s.routes {
		if m.due(s.nextDial(r)) {
			s.lastAttempt++
			r.attempt = s.lastAttempt
			m.emit(Dial{r.attempt, r.Path, s.grant.Addresses, m.hello()})
		}
	}
}

// dialEnded schedules the next dial of an attempt's route, and returns that
// route. It returns nil if the attempt was no longer awaited.
func (m *Machine) dialEnded(attempt uint64, verdict Verdict) *route {
	s := m.live
	i := slices.IndexFunc(s.routes, func(r *route) bool { return r.attempt == attempt })
	if attempt == 0 || i < 0 {
		return nil
	}
	limit := maxBackoff
	if s.linked() && verdict == Unusable {
		limit = maxUnusableBackoff
	} else if s.linked() {
		limit = maxProbeBackoff
	}
	r := s.routes[i]
	pause := min(r.backoff, limit)
	r.attempt, r.backoff = 0, 2*pause
	r.dialAt = m.now.Add(pause + time.Duration(m.jitter.Int64N(int64(pause/2))))
	return r
}

func (m *Machine) dialFailed(e DialFailed) {
	s, r := m.live, m.dialEnded(e.Attempt, e.Verdict)
	switch {
	case e.Verdict == WrongIncarnation:
		m.end(PeerRestarted, restarted())
	case e.Verdict == LeftEpoch:
		m.end(PeerLeft, left())
	case e.Verdict == Redundant || r == nil:
	case e.Reason.Code == fault.Version && !s.linked():
		m.giveUp(NeverLinked, e.Reason)
	default:
		// A peer that answers has been reached: no other path would do better.
		r.Failure, r.failed = e.Reason.Message, e.Verdict == 0 || e.Verdict == Unusable
		hopeful := slices.ContainsFunc(s.routes, func(r *route) bool { return r.listed && !r.failed })
		if limit := m.now.Add(dialBackGrace); !s.established && !s.linked() && !hopeful && limit.Before(s.expires) {
			s.expires = limit
		}
	}
}

// startRace follows the loss of a link, which may or may not have been up.
func (m *Machine) startRace(cause string, wasUp bool) {
	s := m.live
	s.raceStart = m.now
	for _, r := range s.routes {
		// A link that fails as soon as it is made must not make the dialling spin.
		r.dialAt = s.adoptedAt.Add(minBackoff)
		if wasUp {
			// A dial from before may hang for seconds on a path that has since healed.
			r.attempt, r.backoff, r.failed = 0, minBackoff, false
		} else if r == s.on {
			r.dialAt = m.now.Add(min(r.backoff, maxBackoff))
		}
	}
	s.on.Failure = cause
}

// holdIfUnproven follows startRace when the link has failed.
func (m *Machine) holdIfUnproven(cause string) {
	s, r := m.live, m.live.on
	if m.now.Sub(s.adoptedAt) >= provenAfter {
		r.hold = 0
		return
	}
	r.hold = min(max(2*r.hold, minHold), maxHold)
	r.HeldUntil, r.HeldFor = m.now.Add(r.hold), cause
	if r.Kind == RDMA {
		r.dialAt = later(r.dialAt, m.now.Add(min(r.hold/rdmaHoldShare, maxBackoff)))
	}
}

// causes says what became of each path.
func (s *live) causes() string {
	var causes []string
	for _, r := range s.routes {
		if s.allows(r.Path) {
			causes = append(causes, r.String()+": "+cmp.Or(r.Failure, "no answer"))
		}
	}
	if !s.allows(Path{Kind: TCP}) {
		causes = append(causes, "the configuration allows no other path")
	}
	return strings.Join(causes, "; ")
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
