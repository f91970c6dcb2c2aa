package session

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	replaySeed = flag.Uint64("seed", 0, "run only this schedule of TestSimulation, and print its steps")
	schedules  = flag.Uint64("schedules", 10000, "how many schedules TestSimulation runs")
)

// simulate runs the schedule of a seed, and returns the first rule that it breaks.
func simulate(seed uint64, w *world) error {
	w.random, w.stormy = rand.New(rand.NewPCG(seed, 0)), true
	w.choosePolicy()
	for id := range 3 + w.random.IntN(maxNodes-2) {
		w.nodes = append(w.nodes, &node{id: id, relay: w.random.IntN(3) > 0})
	}
	for _, n := range w.nodes {
		w.start(n)
	}
	// A few pairs get all the attention, so that faults meet each other.
	var pairs [2][2]int
	for i := range pairs {
		copy(pairs[i][:], w.random.Perm(len(w.nodes)))
	}
	anEnd := func() *end {
		pair, side := pairs[w.random.IntN(len(pairs))], w.random.IntN(2)
		return w.nodes[pair[side]].ends[pair[1-side]]
	}
	w.want(anEnd())
	for range 5 + w.random.IntN(25) {
		w.run(w.upTo([]time.Duration{10 * time.Millisecond, 200 * time.Millisecond, time.Second}[w.random.IntN(3)]))
		w.disturb(anEnd())
	}

	// The faults stop, though some of the damage may be for good.
	w.stormy = false
	if w.random.IntN(3) > 0 {
		w.network = network{conns: w.conns}
	}
	w.run(wantTimeout + LinkTimeout + dialTimeout)
	w.eachEnd(func(e *end) {
		if e.waiting {
			w.fail("no agreement: a waiter of %v was never answered", e)
		}
	})
	for _, pair := range pairs {
		w.want(w.nodes[pair[0]].ends[pair[1]])
	}
	w.run(wantTimeout + LinkTimeout + time.Second)
	w.eachEnd(func(e *end) { w.run(e.held(w.now)) })
	for _, pair := range pairs {
		w.checkAgreement(w.nodes[pair[0]].ends[pair[1]])
	}
	return w.violation
}

// held returns how long it may be until e has tried all its held paths again.
func (e *end) held(now time.Duration) (longest time.Duration) {
	for _, path := range e.m.Paths() {
		if !path.HeldUntil.IsZero() {
			longest = max(longest, path.HeldUntil.Sub(time.Unix(1, 0))+2*maxProbeBackoff-now)
		}
	}
	return longest
}

func (w *world) eachEnd(visit func(*end)) {
	for _, n := range w.nodes {
		for _, e := range n.ends {
			if e != nil {
				visit(e)
			}
		}
	}
}

func (w *world) want(e *end) {
	e.waiting = true
	w.step(e, Wanted{})
}

func (w *world) choosePolicy() {
	w.policy = []policy{rdmaOff, rdmaOff, rdmaPreferred, rdmaPreferred, rdmaRequired}[w.random.IntN(5)]
}

func (w *world) disturb(e *end) {
	from, to, other := e.node.id, e.peer.id, w.nodes[w.random.IntN(len(w.nodes))]
	switch w.random.IntN(20) {
	case 0, 1, 2:
		w.want(e)
	case 3, 4:
		w.cut[from][to] = !w.cut[from][to]
	case 5:
		w.cut[other.id][to] = !w.cut[other.id][to]
	case 6:
		w.walled[from][other.id] = !w.walled[from][other.id]
	case 7:
		w.network = network{conns: w.conns}
	case 8, 9:
		if e.link != nil {
			w.reset(e.link)
		}
	case 10:
		w.start(other)
		w.announce(other)
	case 11:
		w.restartController([]records{w.store, w.backup, {}}[w.random.IntN(3)])
	case 12:
		w.backup = w.store
	case 13:
		other.relay = !other.relay
		w.eachEnd(func(e *end) { w.step(e, Rerouted{w.paths(e)}) })
	case 14: // an operator
		w.tell(e, Ended{w.record(e).epoch, errEnded, ByController})
	case 15:
		w.start(e.node)
		w.want(e.node.ends[to])
	case 16, 17:
		w.rdmaCut[from][to] = !w.rdmaCut[from][to]
	case 18:
		if c := e.link; c != nil && c.path.Kind == RDMA {
			c.revoked = true
			w.reset(c)
		}
	case 19:
		w.choosePolicy()
		w.eachEnd(func(e *end) { w.step(e, Rerouted{w.paths(e)}) })
	}
	w.eachEnd(func(e *end) {
		if c := e.link; c != nil && !c.closed {
			w.listen(c)
			if c == e.lastUp {
				w.speak(c, e)
			}
		}
	})
}

// checkAgreement holds a pair that has been asked for a session to the best
// route that the network has, and to no session if it has none.
func (w *world) checkAgreement(a *end) {
	b := a.opposite()
	works := func(relay *node) bool {
		return w.whole(a.node, relay, b.node) && (w.opens(a.node, relay, b.node) || w.opens(b.node, relay, a.node))
	}
	rdma := w.policy.allows(RDMA) && works(nil) && w.rdmaWhole(a.node, b.node)
	direct := w.policy.allows(TCP) && works(nil)
	relayed := w.policy.allows(Relayed) && slices.ContainsFunc(w.nodes, func(n *node) bool { return n != a.node && n != b.node && works(n) })
	switch c := a.link; {
	case a.grant.Epoch != b.grant.Epoch || c != b.link || a.waiting:
		w.fail("no agreement: %v is %v in epoch %d, and %v is %v in epoch %d", a, a.m.State(), a.grant.Epoch, b, b.m.State(), b.grant.Epoch)
	case c == nil:
		if rdma || direct || relayed || a.grant.Epoch != 0 {
			w.fail("no agreement: %v is %v (RDMA %t, direct path %t, relay %t)", a, a.m.State(), rdma, direct, relayed)
		}
	case a.m.State() != Up || b.m.State() != Up || c.closed || !w.carries(c, a) || !w.carries(c, b):
		w.fail("no agreement: %v is %v on a dead link", a, a.m.State())
	case direct && c.relay != nil || rdma && c.path.Kind != RDMA:
		w.fail("not the best route: %v goes %v", a, c.path)
	case c.relay != nil:
		w.tally.endedRelayed++
	case c.path.Kind == RDMA:
		w.tally.endedOnRDMA++
	}
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	var sum tally
	if *replaySeed != 0 {
		if err := simulate(*replaySeed, &world{tally: &sum, log: func(line string) { t.Log(line) }}); err != nil {
			t.Fatal(err)
		}
		return
	}
	for seed := uint64(1); seed <= *schedules; seed++ {
		if err := simulate(seed, &world{tally: &sum}); err != nil {
			t.Fatalf("%v\nreplay with: go test ./agent/internal/session -run 'TestSimulation$' -seed %d", err, seed)
		}
	}
	t.Logf("%d schedules: %+v", *schedules, sum)
	if rarest := min(sum.relayedStarts, sum.moves, sum.movesBack, sum.staleHellos, sum.declined, sum.endedRelayed,
		sum.movesToRDMA, sum.movesFromRDMA, sum.dropped, sum.endedOnRDMA); rarest < int(*schedules/100) {
		t.Errorf("the schedules hardly exercise something: %+v", sum)
	}
}

func TestSeedReplaysItsSchedule(t *testing.T) {
	trace := func(seed uint64) string {
		var b strings.Builder
		_ = simulate(seed, &world{tally: &tally{}, log: func(line string) { b.WriteString(line) }})
		return b.String()
	}
	if first := trace(7); first != trace(7) || first == trace(8) {
		t.Error("a seed does not determine its schedule")
	}
}

func TestSimulationCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	for name, planted := range map[string]struct {
		symptom string
		bug     bug
	}{
		"the stored epoch is ignored": {"epoch reused", func(e *end, event Event) Event {
			if e.m.last == e.m.cfg.Floor && e.m.live == nil {
				e.m.last = 0
			}
			return event
		}},
		"a hello's epoch is not checked": {"stale message applied", func(e *end, event Event) Event {
			if offered, ok := event.(Offered); ok {
				offered.Hello.Epoch = e.m.last
				return offered
			}
			return event
		}},
		"an end's epoch is not checked": {"stale message applied", func(e *end, event Event) Event {
			if ended, ok := event.(Ended); ok {
				return Ended{e.m.last, ended.Reason, PeerLeft}
			}
			return event
		}},
		"a relayed session stops probing": {"not the best route", func(e *end, event Event) Event {
			if s := e.m.live; s != nil && s.linked() {
				s.route(Path{Kind: TCP}).dialAt = s.adoptedAt.Add(time.Hour)
			}
			return event
		}},
		"a change of policy is ignored": {"forbidden path", func(_ *end, event Event) Event {
			if _, ok := event.(Rerouted); ok {
				return Tick{}
			}
			return event
		}},
		"a lost link goes unnoticed": {"no agreement", func(_ *end, event Event) Event {
			if _, ok := event.(LinkDown); ok {
				return Tick{}
			}
			return event
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := uint64(1); seed <= 10000; seed++ {
				if err := simulate(seed, &world{tally: &tally{}, bug: planted.bug}); err != nil && strings.Contains(err.Error(), planted.symptom) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no schedule showed %q", planted.symptom)
		})
	}
}
