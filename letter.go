package weft

import (
	"math/bits"
	"sync"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/wire"
)

// keptBodyBytes is the largest body whose memory is kept for any that comes next.
const keptBodyBytes = 64 << 10

// letter is a message between its ring and its handler or receiver.
type letter struct {
	Message
	from    *inbound
	handler Handler // nil if it is for the mailbox
	flags   wire.Flags
	id      uint64
	length  uint64
	// pending is true while the body is still with the sender.
	pending bool
	// own is the letter's memory for a body.
	own []byte

	// The mailbox guards these.
	next   *letter
	charge int64
	// arrival is its place in the order of posting, from 1.
	arrival uint64
}

// letters has a pool for memory of up to keptBodyBytes, and one for each doubling
// of that up to earlyBytes, so that a short body never holds a long one's memory.
var letters [letterPools]sync.Pool

const (
	letterPools = 5
	_           = uint(keptBodyBytes<<(letterPools-1) - earlyBytes)
)

// poolFor takes a length of up to earlyBytes.
func poolFor(bodyBytes uint64) *sync.Pool {
	return &letters[bits.Len64((max(1, bodyBytes)-1)/keptBodyBytes)]
}

// blankLetter returns one whose memory is empty, and likely to suit such a body.
func blankLetter(bodyBytes uint64) *letter {
	if l, ok := poolFor(bodyBytes).Get().(*letter); ok {
		return l
	}
	return new(letter)
}

func newLetter(from *inbound, tag uint64, e *wire.Envelope, handler Handler) *letter {
	var l *letter
	switch {
	case e.Flags&wire.Parted != 0:
		l, from.parts = from.parts, nil
	case e.Flags&(wire.Lent|wire.Sync|wire.Placed) == 0 && e.Length <= earlyBytes:
		l = blankLetter(e.Length)
	default:
		l = blankLetter(0)
	}
	l.fill(tag, e, from.peer)
	l.from, l.handler, l.flags, l.id, l.length, l.pending = from, handler, e.Flags, e.ID, e.Length, e.Flags&wire.Streamed != 0
	return l
}

// findBody gives the letter its body, or the room for one that is to be fetched
// now, unless the message is refused.
func (l *letter) findBody(e *wire.Envelope, inline []byte, fetchNow bool) *fault.Error {
	endpoint := l.from.endpoint
	if e.Flags&wire.Lent != 0 {
		if refusal := l.borrow(e); refusal != nil {
			return refusal
		}
	} else if !l.pending {
		l.own = append(l.own, inline...)
		l.Body = l.own
	}
	if hook := endpoint.options.OnReceive; hook != nil {
		if err := hook(&l.Message); err != nil {
			return fault.New(fault.Refused, "the receiver refused the message: %v", err)
		}
	}
	switch {
	case l.handler == nil && e.Flags&wire.Answer != 0:
		return fault.New(fault.NoHandler, "the endpoint has no handler for type %d: register one, or send without asking for an answer", l.Type)
	case l.handler != nil && e.Flags&wire.Placed != 0:
		place, err := endpoint.place(e)
		copy(place, l.Body)
		l.Body = place
		return fault.From(err)
	case fetchNow && e.Length > uint64(endpoint.options.MaxBody):
		return bodyTooLarge(e.Length, endpoint.options.MaxBody)
	case fetchNow:
		l.Body = l.own[:0]
	}
	return nil
}

func (l *letter) borrow(e *wire.Envelope) *fault.Error {
	var found loan
	body := l.from.borrow(&found, wire.Loan{Region: e.Region, Offset: e.Offset, Length: e.Length})
	if body != nil && found.region.Retain() {
		l.Body, l.loan = body, found
		return nil
	}
	l.from.port.Corrupt("a lent body lies in no buffer")
	return l.from.port.Err()
}

// heldBytes is the length of the body that the letter itself holds.
func (l *letter) heldBytes() int64 {
	if l.loan.region != nil {
		return 0
	}
	return int64(len(l.Body))
}

// trim gives up memory that is left from a much longer body.
func (l *letter) trim() {
	switch held := l.heldBytes(); {
	case int64(cap(l.own)) <= 2*held+letterBytes:
	case l.loan.region != nil:
		l.own = nil
	default:
		l.own = append([]byte(nil), l.Body...)
		l.Body = l.own
	}
}

// refuse tells a waiting sender why its message is dropped, and recycles it.
func (l *letter) refuse(reason *fault.Error) {
	if l.pending || l.flags&(wire.Answer|wire.Sync) != 0 {
		l.from.conclude(l.id, reason)
	}
	l.recycle()
}

// recycle releases a lent body too.
func (l *letter) recycle() {
	l.Release()
	own := l.own[:0]
	if cap(own) > earlyBytes {
		own = nil
	}
	*l = letter{Message: Message{Words: l.Words}, own: own}
	poolFor(uint64(cap(own))).Put(l)
}
