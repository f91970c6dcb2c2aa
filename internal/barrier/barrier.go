// Package barrier is the logic of one member's part in a dissemination barrier.
// It has no goroutines, clock or I/O.
//
// In round k a member sends all that it knows of the barrier's name to the member
// 2^k ranks above it, and hears from the one 2^k below, wrapping round. After
// ceil(log2 size) rounds it has heard of everybody. Each round has a link of its
// own, which delivers in order, so messages need no numbers.
package barrier

import (
	"math"
	"math/bits"
)

// Name is Anonymous, Mismatch, or what Named returns.
type Name uint64

// The names that are no number.
const (
	Anonymous Name = iota
	Mismatch
)

const numbered = 1 << 32

// Named returns the name that is a number.
func Named(number uint32) Name { return numbered | Name(number) }

// Number undoes Named.
func (n Name) Number() (number uint32, named bool) {
	if n>>32 != 1 {
		return 0, false
	}
	return uint32(n), true
}

// Valid reports whether n is a Name.
func (n Name) Valid() bool { return n <= Mismatch || n>>32 == 1 }

// merge may see a member's name any number of times, in any order.
func merge(a, b Name) Name {
	switch {
	case a == Anonymous || a == b:
		return b
	case b == Anonymous:
		return a
	default:
		return Mismatch
	}
}

// Outcome returns what a wait on a name gives, once the notifies have agreed on
// another. A wait does not name a barrier that no notify did.
func Outcome(agreed, waited Name) Name {
	if merge(agreed, waited) == Mismatch {
		return Mismatch
	}
	return agreed
}

// Rounds returns how many rounds a barrier of that many members has.
func Rounds(size int) int { return bits.Len(uint(size - 1)) }

// Above returns the rank that a member sends to in a round.
func Above(rank, round, size int) int { return (rank + 1<<round) % size }

// maxUnread is how far a link can run ahead: its sender may begin the next
// barrier, but cannot finish that without this member.
const maxUnread = 2

// Send is a message to be sent on a round's link.
type Send struct {
	Round int
	Name  Name
}

// Machine is one member's state. Barriers are counted from 0.
type Machine struct {
	links []link // by round
	// finished counts the barriers whose last round is over. While running, the
	// next has sent its message of round and waits for the one from below.
	finished uint64
	running  bool
	round    int
	// name is what is known of the running barrier's name, or else the last one's.
	name Name
	// doomed is the first barrier that some member is known never to finish.
	doomed uint64
}

type link struct {
	// heard counts its messages, which is also the barrier of the next.
	heard  uint64
	unread []Name
}

// New returns the state of a member of a group of size.
func New(size int) *Machine {
	return &Machine{links: make([]link, Rounds(size)), doomed: math.MaxUint64}
}

// Finished returns how many barriers are over, and the name that the last one
// agreed on if no other has begun.
func (m *Machine) Finished() (count uint64, agreed Name) { return m.finished, m.name }

// Notify begins the next barrier. The last must be over.
func (m *Machine) Notify(name Name) []Send {
	m.running, m.round, m.name = true, 0, name
	return m.advance(m.enter(nil))
}

// Receive takes a message from a round's link. It reports false, and changes
// nothing, if no member that keeps to the protocol can have sent it.
func (m *Machine) Receive(round int, name Name) (sends []Send, ok bool) {
	l := &m.links[round]
	if !name.Valid() || len(l.unread) == maxUnread {
		return nil, false
	}
	l.heard++
	l.unread = append(l.unread, name)
	return m.advance(nil), true
}

func (m *Machine) advance(sends []Send) []Send {
	for m.running && len(m.links[m.round].unread) > 0 {
		l := &m.links[m.round]
		m.name = merge(m.name, l.unread[0])
		l.unread = append(l.unread[:0], l.unread[1:]...)
		m.round++
		sends = m.enter(sends)
	}
	return sends
}

// enter begins a round, or ends the barrier if there is none left.
func (m *Machine) enter(sends []Send) []Send {
	if m.round < len(m.links) {
		return append(sends, Send{m.round, m.name})
	}
	m.running = false
	m.finished++
	return sends
}

// Missing returns the first barrier that cannot finish if a round's link has
// ended. Earlier ones go on, so a member may leave right after its last.
func (m *Machine) Missing(round int) uint64 { return m.links[round].heard }

// Doom notes that a barrier and all later ones fail. If that is news, it reports
// true and the caller passes it on over every link. Each member watches the one
// just below it, so the news reaches all who live, whoever else has died.
func (m *Machine) Doom(barrier uint64) (news bool) {
	news = barrier < m.doomed
	m.doomed = min(m.doomed, barrier)
	return news
}

// Doomed reports whether a barrier has failed, or will.
func (m *Machine) Doomed(barrier uint64) bool { return barrier >= max(m.doomed, m.finished) }
