package weft

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

const (
	// letterBytes is what a message is charged besides its body.
	letterBytes = 256
	// earlyBytes is the longest streamed body that is fetched before a match.
	earlyBytes = 1 << 20
	// jamTimeout is the length of a round of watchForJam.
	jamTimeout = 500 * time.Millisecond
	// untrimmed is how many letters may wait with more memory than they need, which
	// spares a mailbox that keeps up from allocating.
	untrimmed = 16
)

// mailbox matches messages to receives. It keeps both by event, so the cost of
// a match does not depend on what waits under other events.
type mailbox struct {
	limit int64
	// occupants counts the letters and the receives in it.
	occupants atomic.Int64
	senders   atomic.Int64

	mu sync.Mutex
	// slots is nil once the mailbox is closed. It has no empty slot.
	slots map[uint32]slot
	used  int64
	// stalled holds the channels whose next message had no room, and freed counts
	// the bytes taken out since they were last told to try again.
	stalled  map[*inbound]stall
	freed    int64
	arrivals uint64
	receives int
	// round counts the starts of jamTimer.
	round    uint64
	jamTimer *time.Timer
}

// stall is a channel's wait for room.
type stall struct {
	charge int64
	// round is the one in which it began, or a letter of the channel last left.
	round uint64
}

// slot is what waits under one event, oldest first. No letter in it matches a
// receive in it.
type slot struct {
	first, last *letter
	waiting     *receive
}

// receive is a goroutine's wait for a letter.
type receive struct {
	waiter
	wanted
	// One of letter, probed and err is set when it is finished.
	letter *letter
	probed Envelope
	err    error
	next   *receive
	// round is the mailbox's when it began to wait.
	round uint64
}

// wanted is what a receive can take.
type wanted struct {
	match Match
	// capacity is the longest body that it has room for.
	capacity uint64
	// probe takes nothing.
	probe bool
}

func (b *mailbox) init(limit int64) {
	b.limit, b.slots, b.stalled = limit, make(map[uint32]slot), make(map[*inbound]stall)
}

func (b *mailbox) countSenders(change int64) {
	b.senders.Add(change)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resume()
}

// share is how much one channel may fill. An eighth is left for newcomers.
func (b *mailbox) share() int64 { return (b.limit - b.limit/8) / max(1, b.senders.Load()) }

func (b *mailbox) maxEarlyBytes() int64 { return max(0, min(earlyBytes, b.share()-letterBytes)) }

// admits reports whether a message that holds that many bytes may be posted. If
// not, the channel's bell rings when it should ask again.
func (b *mailbox) admits(c *inbound, event, typ uint32, held int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	charge := letterBytes + held
	ok := b.fits(c, charge)
	for r := b.slots[event].waiting; r != nil && !ok; r = r.next {
		ok = r.match.accepts(event, typ) && !r.probe
	}
	if ok {
		delete(b.stalled, c)
		return true
	}
	s, known := b.stalled[c]
	if s.charge = charge; !known {
		s.round = b.round
	}
	b.stalled[c] = s
	b.watchForJam()
	return false
}

func (b *mailbox) fits(c *inbound, charge int64) bool {
	return b.used == 0 || b.used+charge <= b.limit && (c.used == 0 || c.used+charge <= b.share())
}

func (b *mailbox) unstall(c *inbound) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.stalled, c)
}

func (b *mailbox) resume() {
	b.freed = 0
	for c := range b.stalled {
		c.out.bell.Ring()
	}
}

// post gives a letter to the receive that has waited longest, or else keeps it.
// One that is posted again gets its old place back.
func (b *mailbox) post(l *letter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.slots == nil {
		l.recycle()
		return
	}
	if l.arrival == 0 {
		b.arrivals++
		l.arrival = b.arrivals
	}
	event := l.Event
	s := b.slots[event]
	defer func() { b.store(event, s) }()
	for link := &s.waiting; *link != nil; {
		r := *link
		if !r.match.accepts(event, l.Type) {
			link = &r.next
			continue
		}
		*link = r.next
		b.receives--
		b.occupants.Add(-1)
		took := b.offer(r, l)
		if r.finish(); took {
			return
		}
	}
	l.charge = letterBytes + l.heldBytes()
	b.used, l.from.used = b.used+l.charge, l.from.used+l.charge
	if b.occupants.Add(1) > untrimmed {
		l.trim()
	}
	s.insert(l)
}

func (s *slot) insert(l *letter) {
	link := &s.first
	if s.last != nil && s.last.arrival < l.arrival {
		link = &s.last.next
	}
	for *link != nil && (*link).arrival < l.arrival {
		link = &(*link).next
	}
	if l.next, *link = *link, l; l.next == nil {
		s.last = l
	}
}

// offer sets the result of a receive that matches l, and reports whether it took l.
func (b *mailbox) offer(r *receive, l *letter) bool {
	switch {
	case r.probe:
		r.probed = Envelope{Type: l.Type, Length: int64(l.length), From: l.From}
	case l.length > r.capacity && l.loan.region == nil:
		r.err = failure(fault.ShortBuffer, "a body of %d bytes does not fit a buffer of %d: receive it into a larger one", l.length, r.capacity)
	default:
		r.letter = l
	}
	return r.letter != nil
}

func (b *mailbox) store(event uint32, s slot) {
	if s.first == nil && s.waiting == nil {
		delete(b.slots, event)
	} else {
		b.slots[event] = s
	}
}

// seek finishes r with the oldest match. If there is none, it has r wait, or
// else fails it.
func (b *mailbox) seek(r *receive, wait bool) {
	r.reset()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.slots == nil {
		r.err = wrap(errEndpointClosed, "")
		r.finish()
		return
	}
	event := r.match.Event
	s := b.slots[event]
	defer func() { b.store(event, s) }()
	var before *letter
	for l := s.first; l != nil; before, l = l, l.next {
		if r.match.accepts(event, l.Type) {
			if b.offer(r, l) {
				b.remove(&s, before, l)
			}
			r.finish()
			return
		}
	}
	b.resume() // a stalled channel's next message may be the match
	if !wait {
		r.err = cmp.Or(b.jam(b.round+1), errNoMatch)
		r.finish()
		return
	}
	link := &s.waiting
	for *link != nil {
		link = &(*link).next
	}
	*link, r.next, r.round = r, nil, b.round
	b.receives++
	b.occupants.Add(1)
}

var errNoMatch = failure(fault.WouldBlock, "no message matches: try again, or use Recv")

func (b *mailbox) remove(s *slot, before, l *letter) {
	if before == nil {
		s.first = l.next
	} else {
		before.next = l.next
	}
	if s.last == l {
		s.last = before
	}
	l.next = nil
	b.used, l.from.used = b.used-l.charge, l.from.used-l.charge
	b.occupants.Add(-1)
	if s, ok := b.stalled[l.from]; ok {
		b.stalled[l.from] = stall{s.charge, b.round}
	}
	// Waking the senders for each letter would cost more than the letters do.
	if b.freed += l.charge; b.freed >= b.limit/64 || l.from.used == 0 {
		b.resume()
	}
}

// cancel reports whether it stopped r's wait before that had finished.
func (b *mailbox) cancel(r *receive) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.finished() {
		return false
	}
	s := b.slots[r.match.Event]
	link := &s.waiting
	for *link != r {
		link = &(*link).next
	}
	*link = r.next
	b.store(r.match.Event, s)
	b.receives--
	b.occupants.Add(-1)
	return true
}

// watchForJam fails the receives that wait for a whole round beside a sender who
// is stuck for all of it: their match may be behind messages that nobody wants.
func (b *mailbox) watchForJam() {
	if b.jamTimer != nil || b.receives == 0 || len(b.stalled) == 0 {
		return
	}
	b.round++
	b.jamTimer = time.AfterFunc(jamTimeout, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.jamTimer = nil
		if err := b.jam(b.round); err != nil {
			b.failReceives(err, b.round)
		}
		b.resume()
		b.watchForJam()
	})
}

// jam returns an error if a sender has been stuck since before the round.
func (b *mailbox) jam(round uint64) error {
	var nodes []string
	for c, s := range b.stalled {
		if s.round < round && !b.fits(c, s.charge) {
			nodes = append(nodes, c.peer.Node)
		}
	}
	if nodes == nil {
		return nil
	}
	return wrap(fault.New(fault.MailboxFull, "its unmatched messages fill its share of the mailbox of %d bytes, and a match may be behind them: receive them, or raise MailboxBytes", b.limit), slices.Min(nodes))
}

// failReceives fails those that have waited since before the round.
func (b *mailbox) failReceives(err error, round uint64) {
	for event, s := range b.slots {
		for r := s.waiting; r != nil && r.round < round; r = s.waiting {
			s.waiting, r.err = r.next, err
			b.receives--
			b.occupants.Add(-1)
			r.finish()
		}
		b.store(event, s)
	}
}

func (b *mailbox) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failReceives(wrap(errEndpointClosed, ""), b.round+1)
	for _, s := range b.slots {
		for l := s.first; l != nil; l = s.first {
			s.first = l.next
			l.recycle()
		}
	}
	b.slots = nil
	b.occupants.Add(1) // so that a Receiver comes and finds it closed
}
