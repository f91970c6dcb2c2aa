package doorbell

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file is a model of one ring with a waker, who makes work, and a sleeper,
// who waits for it. The work is records, with the writer as the waker, or
// credit, with the reader. The model has total store order: the waker's plain
// stores wait in a buffer, and its loads pass them.
//
// The sleeper is not modelled: it is the real code, run on scripted answers. The
// waker's three steps are those of ring.Writer.Commit and of the ring reader's
// return of credit, whose order a test in package ring pins.
//
// The one assumption is that a store leaves the buffer within a Nap. Time passes
// in ticks of half a Nap, so a store may outlast one tick but not two.
const (
	ticksPerNap = 2
	tick        = Nap / ticksPerNap
	// workItems is enough for a bell to be late by two items.
	workItems = 3
)

// op is a step of the sleeper that the waker could affect or notice.
type op uint8

const (
	opArm   op = iota // sets the flag, with a fence
	opLook            // answers 1 if there is work, and takes it
	opClock           // answers the ticks since it was last asked
	opNap             // answers a waking
	opSleep           // the same, with no timer
	opEnd             // of a round
)

var opNames = [...]string{"arms", "looks", "reads the clock", "ends a nap", "ends a deep sleep", "starts over"}

// memo is what the sleeper's code remembers from one round to the next.
type memo struct {
	hot, armed bool
	armedTicks uint8
}

// round is one pass of a sleeper's loop. It takes each step by calling do.
type round func(before memo, rung bool, do func(op) uint8) memo

// The waker's next step.
const (
	willStore = iota
	willLoadFlag
	willClearFlag
	willRing
)

// state is the whole system.
type state struct {
	// Shared memory.
	visible uint8
	flag    bool

	// The waker and its buffer, in which old stores have outlasted a tick.
	step, stored, buffered, old uint8

	// A bell crosses the socket, queues the source, and then leaves a token.
	inSocket        uint8
	ringing, queued bool
	token           bool

	// The sleeper's place is the round's start and the answers since.
	memo    memo
	rung    bool
	answers string
	taken   uint8
	// overlooked is true from arming with work visible until the next look.
	overlooked         bool
	sinceClock, asleep uint8
}

// system is a protocol to check.
type system struct {
	round round
	// fenced is true if the waker's store cannot be passed.
	fenced bool
	// unbounded drops the assumption on the store buffer.
	unbounded bool
}

// verdict has the shortest trace of each kind of failure, if there is one.
type verdict struct {
	states int
	// lost ends with the sleeper in a deep sleep, work left and no bell to come.
	lost string
	// late ends with it going to sleep on work that was there when it armed.
	late string
}

type move struct {
	name string
	to   state
}

// explore visits every state that can be reached, breadth first.
func (sys system) explore() (v verdict) {
	start := state{memo: memo{hot: true}}
	cameBy, replays := map[state]move{start: {}}, map[state]replayed{}
	trace := func(s state) string {
		var steps []string
		for ; s != start; s = cameBy[s].to {
			steps = append(steps, cameBy[s].name)
		}
		slices.Reverse(steps)
		return strings.Join(steps, "\n")
	}
	for queue := []state{start}; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		place := state{memo: s.memo, rung: s.rung, answers: s.answers}
		r, known := replays[place]
		if !known {
			r = sys.replay(place)
			replays[place] = r
		}
		next := r.next
		moves := slices.Concat(sys.wakerMoves(s), bellMoves(s), sleeperMoves(s, next, r.after))
		if v.lost == "" && next == opSleep && len(moves) == 0 && s.taken < workItems {
			v.lost = trace(s)
		}
		if v.late == "" && (next == opNap || next == opSleep) && s.overlooked {
			v.late = trace(s)
		}
		for _, m := range append(moves, sys.timeMoves(s, next)...) {
			if _, seen := cameBy[m.to]; !seen {
				cameBy[m.to] = move{m.name, s}
				queue = append(queue, m.to)
			}
		}
	}
	v.states = len(cameBy)
	return v
}

// replayed is the sleeper's first step with no answer yet, and its memo if that
// is opEnd.
type replayed struct {
	next  op
	after memo
}

func (sys system) replay(s state) replayed {
	next, answers := opEnd, s.answers
	after := sys.round(s.memo, s.rung, func(o op) (answer uint8) {
		if answers != "" {
			answer, answers = answers[0], answers[1:]
		} else if next == opEnd {
			next = o // and the rest of the round is ignored
		}
		return answer
	})
	return replayed{next, after}
}

func (sys system) wakerMoves(s state) (moves []move) {
	if t := s; s.buffered > 0 {
		t.visible, t.buffered, t.old = s.visible+1, s.buffered-1, max(s.old, 1)-1
		moves = append(moves, move{"a store leaves the buffer", t})
	}
	switch t := s; {
	case s.step == willStore && s.stored < workItems:
		t.step, t.stored, t.buffered = willLoadFlag, s.stored+1, s.buffered+1
		moves = append(moves, move{"waker stores", t})
	case s.step == willLoadFlag && (s.buffered == 0 || !sys.fenced):
		if t.step = willStore; s.flag {
			t.step = willClearFlag
		}
		moves = append(moves, move{"waker loads the flag: " + strconv.FormatBool(s.flag), t})
	case s.step == willClearFlag && s.buffered == 0: // an atomic store is a fence
		t.step, t.flag = willRing, false
		moves = append(moves, move{"waker clears the flag", t})
	case s.step == willRing:
		t.step, t.inSocket = willStore, s.inSocket+1
		moves = append(moves, move{"waker rings", t})
	}
	return moves
}

func bellMoves(s state) []move {
	switch {
	case s.ringing:
		s.ringing, s.token = false, true
		return []move{{"the bell leaves its token", s}}
	case s.inSocket > 0:
		s.inSocket, s.ringing, s.queued = s.inSocket-1, true, true
		return []move{{"the bell arrives", s}}
	}
	return nil
}

func (sys system) timeMoves(s state, next op) []move {
	if s.old > 0 && !sys.unbounded {
		return nil
	}
	s.old, s.sinceClock = s.buffered, min(s.sinceClock+1, ticksPerNap)
	if next == opNap {
		s.asleep = min(s.asleep+1, ticksPerNap)
	}
	return []move{{"half a nap passes", s}}
}

func sleeperMoves(s state, next op, after memo) (moves []move) {
	answer := func(t state, a uint8) {
		t.answers, t.asleep = t.answers+string(rune(a)), 0
		moves = append(moves, move{"sleeper " + opNames[next] + ": " + strconv.Itoa(int(a)), t})
	}
	switch t := s; next {
	case opArm:
		t.flag, t.overlooked = true, s.visible > s.taken
		answer(t, 0)
	case opLook:
		found := min(s.visible-s.taken, 1)
		t.taken, t.overlooked = s.taken+found, false
		answer(t, found)
	case opClock:
		t.sinceClock = 0
		answer(t, s.sinceClock)
	case opNap, opSleep:
		if s.asleep == ticksPerNap {
			answer(t, uint8(byTimer))
		}
		if t.token = false; s.token {
			answer(t, uint8(byBell))
		}
	case opEnd:
		t.memo, t.answers, t.rung, t.queued = after, "", s.queued, false
		moves = append(moves, move{"sleeper " + opNames[next], t})
	}
	return moves
}

// flaw is a look that the sleeper leaves out.
type flaw uint8

const (
	noLookAfterArming flaw = 1 << iota
	noSecondLook
)

// scripted is a ring whose steps are the model's.
type scripted struct {
	do        func(op) uint8
	flaw      flaw
	justArmed bool
}

func (s *scripted) Arm() {
	s.do(opArm)
	s.justArmed = true
}

func (s *scripted) Poll() bool {
	look := noSecondLook
	if s.justArmed {
		look, s.justArmed = noLookAfterArming, false
	}
	return s.flaw&look == 0 && s.do(opLook) == 1
}

func (s *scripted) sleep(rest Rest) waking {
	switch rest {
	case Short:
		return waking(s.do(opNap))
	case Deep:
		return waking(s.do(opSleep))
	default:
		return byTimer
	}
}

// dozing is the loop of one who waits on a lane: it looks, and then dozes.
func dozing(f flaw) round {
	return func(m memo, _ bool, do func(op) uint8) memo {
		if ring := (&scripted{do: do, flaw: f}); do(opLook) == 0 {
			doze(ring.Arm, ring.Poll, ring.sleep)
		}
		return m
	}
}

// settling is the loop of a Set's owner: it settles, and sleeps as it is told.
func settling(f flaw) round {
	return func(m memo, rung bool, do func(op) uint8) memo {
		ring, set, clock := &scripted{do: do, flaw: f}, NewSet(), time.Hour
		set.now = func() time.Duration {
			clock += tick * time.Duration(do(opClock))
			return clock
		}
		bell := set.Add(ring)
		if m.hot {
			bell.Heat()
		}
		if m.armed {
			bell.armedAt = clock - tick*time.Duration(m.armedTicks)
		}
		if rung {
			bell.Ring()
		}
		ring.sleep(set.Settle())
		if bell.armedAt == 0 {
			return memo{hot: bell.hot}
		}
		return memo{bell.hot, true, uint8(min((clock-bell.armedAt)/tick, ticksPerNap))}
	}
}
