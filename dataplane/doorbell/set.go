// Package doorbell is how a reader of rings waits. It is not API.
//
// A reader that wants to sleep sets a flag in the ring and looks once more; a
// writer looks at the flag after each record, and rings if it is set. The
// writer does not fence between the two, which would cost most of the message
// rate, so its record may still be in its CPU's store buffer while it misses
// the flag and the reader misses the record. The sleeper pays instead: its
// first sleep lasts only Nap, after which it takes a second look. Only then
// does it sleep until rung.
//
// The tests check this over every interleaving, assuming only that a store
// leaves its buffer within a Nap.
package doorbell

import (
	"sync"
	"sync/atomic"
	"time"
)

// Nap is the length of a first sleep: far longer than a store stays buffered.
const Nap = time.Millisecond

// sweepPolls is how often a busy Set looks for sources that have gone quiet.
const sweepPolls = 1024

// Source is something that a Set polls, such as the rings of one channel.
type Source interface {
	// Poll does a bounded amount of work and reports whether there was any.
	Poll() bool
	// Arm asks whoever could bring work to ring the source's Bell.
	Arm()
}

// Set polls many sources at the cost of the active ones. A source is hot, and
// polled, from the time its Bell rings until it has been armed and quiet for a
// Nap. So a source that has ended needs no removal.
//
// Poll, Settle and Bell.Heat belong to one goroutine at a time, the owner. The
// rest is safe for any.
type Set struct {
	hot   []*Bell
	polls uint32
	now   func() time.Duration

	anyRung atomic.Bool
	mu      sync.Mutex
	rung    []*Bell

	wake chan struct{}
}

// Bell is a source's place in a Set.
type Bell struct {
	set    *Set
	source Source
	queued bool // in set.rung; guarded by set.mu

	// The owner's fields.
	hot bool
	// active is true if the source has had work since the last sweep.
	active bool
	// armedAt is zero unless the source has been quiet since it was armed.
	armedAt time.Duration
}

// NewSet returns an empty Set.
func NewSet() *Set { return &Set{now: now, wake: make(chan struct{}, 1)} }

// Add returns the Bell of a new source, which is polled once that has rung.
func (s *Set) Add(source Source) *Bell { return &Bell{set: s, source: source} }

// Ring has the source polled, and wakes the owner.
func (b *Bell) Ring() {
	s := b.set
	s.mu.Lock()
	if !b.queued {
		b.queued = true
		s.rung = append(s.rung, b)
		s.anyRung.Store(true)
	}
	s.mu.Unlock()
	s.Wake()
}

// Heat is Ring for the owner, who needs no waking.
func (b *Bell) Heat() {
	b.active, b.armedAt = true, 0
	if !b.hot {
		b.hot = true
		b.set.hot = append(b.set.hot, b)
	}
}

// Wake ends the owner's present or next sleep.
func (s *Set) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Woken returns the channel on which the owner sleeps.
func (s *Set) Woken() <-chan struct{} { return s.wake }

// Poll polls the hot sources once each, and reports whether any had work.
func (s *Set) Poll() bool {
	if s.anyRung.Load() {
		s.admit()
	}
	worked := false
	for i := 0; i < len(s.hot); i++ { // a source may heat others meanwhile
		if b := s.hot[i]; b.source.Poll() {
			b.active, b.armedAt, worked = true, 0, true
		}
	}
	if s.polls++; s.polls%sweepPolls == 0 && len(s.hot) > 1 {
		return s.sweep(false) || worked
	}
	return worked
}

// Rest is how long the owner of a Set may sleep.
type Rest uint8

const (
	// Awake means not at all: there was work.
	Awake Rest = iota
	// Short means until woken, but no longer than Nap; then call Settle again.
	Short
	// Deep means until woken.
	Deep
)

// Settle arms the hot sources, polls them, and says how long the owner may sleep.
func (s *Set) Settle() Rest {
	s.admit()
	switch {
	case s.sweep(true):
		return Awake
	case len(s.hot) > 0:
		return Short
	default:
		return Deep
	}
}

func (s *Set) admit() {
	s.mu.Lock()
	s.anyRung.Store(false)
	for _, b := range s.rung {
		b.queued = false
		b.Heat()
	}
	clear(s.rung)
	s.rung = s.rung[:0]
	s.mu.Unlock()
}

// sweep arms the quiet sources, or all, and drops those that a second look
// finds still quiet.
func (s *Set) sweep(all bool) (worked bool) {
	t := s.now()
	for i := 0; i < len(s.hot); i++ {
		b := s.hot[i]
		if b.active && !all {
			b.active = false
			continue
		}
		if b.armedAt == 0 {
			b.source.Arm()
			b.armedAt = s.now()
		}
		switch {
		case b.source.Poll():
			b.active, b.armedAt, worked = true, 0, true
		case b.armedAt != 0 && t-b.armedAt >= Nap:
			last := len(s.hot) - 1
			b.hot, s.hot[i], s.hot[last] = false, s.hot[last], nil
			s.hot = s.hot[:last]
			i--
		}
	}
	return worked
}
