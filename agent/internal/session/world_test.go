package session

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

// The simulated world is agents that run the real Machine, one for each peer; a
// controller (controller_test.go); and a network (network_test.go). All of it
// runs on one goroutine from one random source.

const maxNodes = 5

var nodeNames = [maxNodes]string{"a", "b", "c", "d", "e"}

type world struct {
	random *rand.Rand
	// now is the time since the start.
	now    time.Duration
	agenda agenda
	posted uint64
	// stormy is true while faults are made.
	stormy bool

	nodes        []*node
	incarnations uint64
	policy       policy
	network
	controller

	bug   bug
	log   func(line string) // nil for no trace
	tally *tally
	// violation is the first broken rule.
	violation error
}

// A bug stands between the world and each machine, as a flaw in it would.
type bug func(e *end, event Event) Event

// tally counts what schedules have exercised.
type tally struct {
	steps, sessions, relayedStarts, moves, movesBack, applied, staleHellos, declined, endedRelayed int
	movesToRDMA, movesFromRDMA, dropped, endedOnRDMA                                               int
}

// policy is links.rdma.
type policy int

const (
	rdmaOff policy = iota
	rdmaPreferred
	rdmaRequired
)

func (p policy) allows(k Kind) bool { return p == rdmaPreferred || (p == rdmaRequired) == (k == RDMA) }

// node is a host, which outlasts its agent's incarnations.
type node struct {
	id          int
	relay       bool
	incarnation uint64
	stored      uint64           // the highest epoch on its disk
	began       [maxNodes]uint64 // the highest epoch begun with each peer
	ends        [maxNodes]*end
}

// end is one incarnation's machine for one peer, and what its driver would keep.
type end struct {
	node, peer *node
	m          *Machine
	dead       bool
	tickAt     time.Duration // of the earliest Tick on the agenda, or 0
	grant      Grant         // of the live session, or zero
	link       *conn
	lastUp     *conn
	waiting    bool
}

type entry struct {
	at    time.Duration
	order uint64
	do    func()
}

type agenda []*entry

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(*entry)) }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) {
	w.posted++
	heap.Push(&w.agenda, &entry{w.now + d, w.posted, do})
}

func (w *world) run(d time.Duration) {
	const mostEntries = 1 << 20
	until := w.now + d
	for len(w.agenda) > 0 && w.agenda[0].at <= until && w.violation == nil {
		next := heap.Pop(&w.agenda).(*entry)
		w.now = next.at
		next.do()
		if w.posted > mostEntries {
			w.fail("the agents never fall silent")
		}
	}
	w.now = until
}

func (w *world) fail(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

// oneIn is never true once the storm is over.
func (w *world) oneIn(n int) bool { return w.stormy && w.random.IntN(n) == 0 }

// latency is now and then long enough to reorder anything.
func (w *world) latency() time.Duration {
	if w.oneIn(12) {
		return w.upTo(1500 * time.Millisecond)
	}
	return w.upTo(5 * time.Millisecond)
}

func (w *world) post(e *end, event Event) { w.after(w.latency(), func() { w.step(e, event) }) }

func (e *end) String() string { return nodeNames[e.node.id] + " to " + nodeNames[e.peer.id] }

func (e *end) opposite() *end { return e.peer.ends[e.node.id] }

// start gives a node a new incarnation, as after kill -9.
func (w *world) start(n *node) {
	w.incarnations++
	n.incarnation = w.incarnations
	for _, peer := range w.nodes {
		if old := n.ends[peer.id]; old != nil {
			old.dead = true
		}
		if peer != n {
			n.ends[peer.id] = &end{node: n, peer: peer, m: New(Config{nodeNames[n.id], nodeNames[peer.id], n.incarnation, n.stored})}
		}
	}
	for _, c := range w.conns {
		if c.ends[0].node == n || c.ends[1].node == n || c.relay == n {
			w.reset(c)
		}
	}
}

func (w *world) paths(e *end) []Path {
	paths := []Path{{Kind: RDMA}, {Kind: TCP}}
	for _, n := range w.nodes {
		if n.relay && n != e.node && n != e.peer {
			paths = append(paths, Path{Relayed, nodeNames[n.id]})
		}
	}
	return slices.DeleteFunc(paths, func(p Path) bool { return !w.policy.allows(p.Kind) })
}

func (w *world) step(e *end, event Event) {
	if e.dead {
		return
	}
	if g, ok := event.(Granted); ok {
		e.node.stored = max(e.node.stored, g.Grant.Epoch)
		g.Grant.Paths = w.paths(e)
		event = g
	}
	seen := event
	if w.bug != nil {
		seen = w.bug(e, event)
	}
	start, before := time.Unix(1, 0), e.grant.Epoch
	actions := e.m.Step(start.Add(w.now), seen)
	w.tally.steps++
	if w.log != nil {
		line := fmt.Sprintf("%v %v: %T%+[3]v", w.now, e, event)
		for _, a := range actions {
			line += fmt.Sprintf(" => %T%+[1]v", a)
		}
		w.log(strings.ReplaceAll(line, "session.", ""))
	}
	// What is about an earlier epoch may do nothing to the present one.
	epoch, stamped := epochOf(event)
	for _, action := range actions {
		if _, adopts := action.(Adopt); adopts && stamped && epoch < before {
			w.fail("stale message applied: %v adopted a connection of epoch %d in epoch %d", e, epoch, before)
		}
		if _, ends := action.(End); ends && stamped && epoch < before && e.link != nil && e.link == e.lastUp && !e.link.closed {
			w.fail("stale message applied: %T of epoch %d ended epoch %d of %v", event, epoch, before, e)
		}
		w.perform(e, action)
	}
	due := e.m.Deadline()
	switch at := due.Sub(start); {
	case due.IsZero():
	case at <= w.now:
		w.fail("the deadline of %v is not in the future after %T", e, event)
	case e.tickAt == 0 || at < e.tickAt:
		e.tickAt = at
		w.after(at-w.now, func() {
			if e.tickAt == at {
				e.tickAt = 0
				w.step(e, Tick{})
			}
		})
	}
}

func (w *world) perform(e *end, action Action) {
	switch a := action.(type) {
	case Ask:
		w.ask(e, a.Last)
	case Decline:
		w.tally.declined++
		w.report(e, a.Epoch)
	case Begin:
		if began := &e.node.began[e.peer.id]; e.grant.Epoch != 0 || a.Grant.Epoch <= *began {
			w.fail("epoch reused: %v began %d in %d, having begun %d before", e, a.Grant.Epoch, e.grant.Epoch, *began)
		} else {
			e.grant, *began = a.Grant, a.Grant.Epoch
		}
	case Established:
		w.tally.sessions++
	case End:
		if a.Epoch != e.grant.Epoch {
			w.fail("%v ended epoch %d in epoch %d", e, a.Epoch, e.grant.Epoch)
		}
		w.hangUp(e)
		e.grant, e.link, e.lastUp = Grant{}, nil, nil
		w.report(e, a.Epoch)
	case Settle:
		if a.Err == nil && e.lastUp == nil {
			w.fail("a waiter of %v was given no linked session and no error", e)
		}
		e.waiting = false
	case Dial:
		w.dial(e, a)
	case Drop:
		w.tally.dropped++
		w.reset(e.link)
		e.link = nil
	case Reject:
		w.reject(e, w.conns[a.Conn], a.Verdict)
	case Await:
		w.answer(e, w.conns[a.Conn], a.Hello)
	case Adopt:
		w.adopt(e, w.conns[a.Conn], a)
	}
}

var (
	errNoAnswer = fault.New(fault.Unreachable, "no answer")
	errEnded    = fault.New(fault.SessionEnded, "ended")
)
