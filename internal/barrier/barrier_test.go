package barrier

import (
	"testing"

	"pgregory.net/rapid"
)

// packet is a round's message, the news of a loss, or the end of the link.
type packet struct {
	name Name
	doom *uint64
	end  bool
}

type member struct {
	*Machine
	// script is the name of each of its notifies. It leaves after the last.
	script []Name
	// out holds what is in flight on each round's link.
	out            [][]packet
	begun, settled uint64
	gone, failed   bool
}

// world runs members as package weft does, one step at a time.
type world struct {
	*rapid.T
	members []*member
	sent    int
}

func (w *world) send(m *member, sends []Send) {
	for _, s := range sends {
		m.out[s.Round] = append(m.out[s.Round], packet{name: s.Name})
		w.sent++
	}
}

func (m *member) broadcast(p packet) {
	for round := range m.out {
		m.out[round] = append(m.out[round], p)
	}
}

func (m *member) leave() {
	m.gone = true
	m.broadcast(packet{end: true})
}

func (w *world) deliver(rank, round int) {
	from, to := w.members[rank], w.members[Above(rank, round, len(w.members))]
	p := from.out[round][0]
	from.out[round] = from.out[round][1:]
	if p.end {
		p.doom = new(to.Missing(round))
	}
	switch {
	case to.gone:
	case p.doom == nil:
		sends, ok := to.Receive(round, p.name)
		if !ok {
			w.Fatalf("a lawful message from %d in round %d was refused", rank, round)
		}
		w.send(to, sends)
	case to.Doom(*p.doom):
		to.broadcast(packet{doom: p.doom})
	}
}

// agreement is the naive twin: it looks at every member's notify.
func (w *world) agreement(barrier uint64) Name {
	distinct := map[Name]bool{}
	agreed := Anonymous
	for rank, m := range w.members {
		if m.begun <= barrier {
			w.Fatalf("barrier %d is over before member %d has notified", barrier, rank)
		}
		if name := m.script[barrier]; name != Anonymous {
			distinct[name], agreed = true, name
		}
	}
	if len(distinct) > 1 {
		return Mismatch
	}
	return agreed
}

// step returns what the member's program can do now, or nil if it must wait.
func (w *world) step(m *member) func() {
	switch finished, agreed := m.Finished(); {
	case m.gone || m.failed:
		return nil
	case m.settled < finished:
		return func() {
			if want := w.agreement(m.settled); agreed != want {
				w.Fatalf("barrier %d agreed on %#x, want %#x", m.settled, agreed, want)
			}
			m.settled++
		}
	case m.settled == uint64(len(m.script)):
		return m.leave
	case m.Doomed(m.settled):
		return func() { m.failed = true } // it stays, so its exit frees nobody
	case m.begun == m.settled:
		return func() {
			m.begun++
			w.send(m, m.Notify(m.script[m.begun-1]))
		}
	}
	return nil
}

// run takes steps in a drawn order until there are none, with up to kills deaths.
func run(t *rapid.T, kills int) (w *world, barriers int) {
	size, barriers := rapid.IntRange(1, 17).Draw(t, "size"), rapid.IntRange(1, 4).Draw(t, "barriers")
	names := rapid.SampledFrom([]Name{Anonymous, Anonymous, Named(0), Named(1 << 31), Mismatch})
	w = &world{T: t}
	for range size {
		w.members = append(w.members, &member{Machine: New(size), out: make([][]packet, Rounds(size)), script: make([]Name, barriers)})
	}
	for barrier := range barriers {
		for range rapid.IntRange(0, 3).Draw(t, "namers") {
			rapid.SampledFrom(w.members).Draw(t, "namer").script[barrier] = names.Draw(t, "name")
		}
	}
	deaths := map[int]*member{}
	for range kills {
		deaths[rapid.IntRange(0, size*barriers*(Rounds(size)+2)).Draw(t, "when")] = w.members[rapid.IntRange(0, size-1).Draw(t, "who")]
	}
	for now := 0; ; now++ {
		if m := deaths[now]; m != nil && !m.gone {
			m.leave()
		}
		var steps []func()
		for rank, m := range w.members {
			if step := w.step(m); step != nil {
				steps = append(steps, step)
			}
			for round, queue := range m.out {
				if len(queue) > 0 {
					steps = append(steps, func() { w.deliver(rank, round) })
				}
			}
		}
		if len(steps) == 0 {
			return w, barriers
		}
		steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")]()
	}
}

func TestEveryBarrierAgreesThoughMembersLeaveRightAfterTheLast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, barriers := run(t, 0)
		for rank, m := range w.members {
			if m.settled != uint64(barriers) {
				t.Fatalf("member %d passed %d of %d barriers", rank, m.settled, barriers)
			}
		}
		rounds := 0
		for 1<<rounds < len(w.members) {
			rounds++
		}
		if want := barriers * len(w.members) * rounds; w.sent != want {
			t.Fatalf("%d messages were sent, want %d", w.sent, want)
		}
	})
}

func TestNobodyWaitsForEverWhoeverDies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := run(t, rapid.IntRange(1, 8).Draw(t, "kills"))
		for rank, m := range w.members {
			if !m.gone && !m.failed {
				t.Fatalf("member %d is stuck in barrier %d", rank, m.settled)
			}
		}
	})
}

func TestUnlawfulMessagesAreRefused(t *testing.T) {
	m := New(2)
	for i, c := range []struct {
		name Name
		ok   bool
	}{{2, false}, {2 << 32, false}, {Named(1), true}, {Anonymous, true}, {Anonymous, false}} {
		if _, ok := m.Receive(0, c.name); ok != c.ok {
			t.Errorf("message %d: accepted is %v, want %v", i, ok, c.ok)
		}
	}
}
