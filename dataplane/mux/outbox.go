package mux

import (
	"bytes"
	"sync"

	"github.com/weftfabric/weft/dataplane/shm"
)

// blockBytes bounds what one call of room or reserve can return.
const blockBytes = headerBytes + maxPayloadBytes

type block [blockBytes]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// A span is a run of the outgoing stream.
type span struct {
	start uint64 // offset in the stream
	data  []byte
	// lender is the stream whose mapped memory data lies in, or 0.
	lender streamID
	// region keeps lent data mapped.
	region *shm.Region
	// last is the block to free with this span, which is the last one in it.
	last *block
}

func (s *span) end() uint64 { return s.start + uint64(len(s.data)) }

// An outbox holds the outgoing stream from the first byte that the peer has not
// acknowledged, so that it can be sent again on another link.
type outbox struct {
	// Offsets in the stream: acked <= sent <= furthest <= end.
	acked    uint64 // the peer has all before it
	sent     uint64 // the current link has taken all before it
	furthest uint64 // the most that sent has been
	end      uint64

	spans  fifo[span] // contiguous; covers acked to end
	cursor int        // no span before this index has unsent bytes

	block *block // where copied bytes go
	used  int    // bytes of block
	open  bool   // the last span ends at block[used], so it can grow
}

func (o *outbox) unsent() int  { return int(o.end - o.sent) }
func (o *outbox) unacked() int { return int(o.end - o.acked) }

// room returns at least n bytes to write in. Nothing is queued until commit.
func (o *outbox) room(n int) []byte {
	if o.block != nil && blockBytes-o.used < n {
		o.spans.push(span{start: o.end, last: o.block})
		o.block = nil
	}
	if o.block == nil {
		o.block, _ = blocks.Get().(*block)
		o.used, o.open = 0, false
	}
	return o.block[o.used:]
}

// commit queues the first n bytes of the last room.
func (o *outbox) commit(n int) {
	if o.open {
		s := o.spans.at(o.spans.len() - 1)
		s.data = s.data[:len(s.data)+n]
	} else {
		o.spans.push(span{start: o.end, data: o.block[o.used : o.used+n]})
		o.open = true
	}
	o.used += n
	o.end += uint64(n)
}

// reserve queues n bytes, which the caller fills at once.
func (o *outbox) reserve(n int) []byte {
	b := o.room(n)[:n]
	o.commit(n)
	return b
}

// lend queues data, which lies in region, without copying it. It may be read
// until it is acknowledged or reclaimed.
func (o *outbox) lend(lender streamID, region *shm.Region, data []byte) {
	o.spans.push(span{start: o.end, data: data, lender: lender, region: region})
	o.open = false
	o.end += uint64(len(data))
}

// reclaim replaces all that lender has lent by private copies.
func (o *outbox) reclaim(lender streamID) {
	for i := range o.spans.len() {
		if s := o.spans.at(i); s.lender == lender {
			*s = span{start: s.start, data: bytes.Clone(s.data)}
		}
	}
}

// gather appends unsent bytes to bufs, up to its capacity.
func (o *outbox) gather(bufs [][]byte) [][]byte {
	for o.cursor < o.spans.len()-1 && o.spans.at(o.cursor).end() <= o.sent {
		o.cursor++
	}
	for i := o.cursor; i < o.spans.len() && len(bufs) < cap(bufs); i++ {
		s := o.spans.at(i)
		bufs = append(bufs, s.data[max(o.sent, s.start)-s.start:])
	}
	return bufs
}

// advance records that the link took n bytes.
func (o *outbox) advance(n int) {
	o.sent += uint64(n)
	o.furthest = max(o.furthest, o.sent)
}

// release frees what lies before offset, which is at most sent.
func (o *outbox) release(offset uint64) {
	o.acked = max(o.acked, offset)
	for o.spans.len() > 0 && o.spans.at(0).end() <= o.acked {
		if b := o.spans.at(0).last; b != nil {
			blocks.Put(b)
		}
		o.spans.pop()
		o.cursor = max(o.cursor-1, 0)
	}
	if o.spans.len() == 0 {
		o.used, o.open = 0, false
	}
}

// rewind makes offset, between acked and furthest, the next byte to send.
func (o *outbox) rewind(offset uint64) {
	o.sent, o.cursor = offset, 0
	o.release(offset)
}
