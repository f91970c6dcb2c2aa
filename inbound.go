package weft

import (
	"encoding/binary"
	"sync"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// inbound is an endpoint's end of one channel.
type inbound struct {
	endpoint *Endpoint
	port     *port.Port
	peer     *Peer
	out      outbox

	// The poller's turn guards these.
	requests, control *port.Rx
	envelope          wire.Envelope
	depth             int
	// stalled is true if the next request had no room in the mailbox.
	stalled bool
	// parts holds the start of a body whose envelope is yet to come.
	parts *letter
	// early is a letter whose body is being fetched before it is delivered.
	// Later requests wait for it.
	early      *letter
	earlyFetch fetch
	ended      bool
	// lastRegion is what the last loan lay in, which spares the next a look-up.
	lastRegion   *shm.Region
	lastRegionID uint32

	// used is how much of the mailbox the channel fills. The mailbox guards it.
	used int64
	// mayPart is true until the channel is told to send no parts. The endpoint's mu guards it.
	mayPart bool

	mu           sync.Mutex
	fetches      map[uint64]*fetch
	lastTransfer uint64
}

func newInbound(e *Endpoint, p *port.Port, peer *Peer) *inbound {
	c := &inbound{
		endpoint: e, port: p, peer: peer, requests: p.Rx(port.Requests), control: p.Rx(port.Control),
		depth: p.Geometry()[port.Requests], fetches: make(map[uint64]*fetch),
	}
	c.out.port, c.out.tx, c.out.bell = p, p.Tx(port.Replies), e.poller.set.Add(c)
	if c.out.tx.Depth() < minReplyDepth {
		p.Corrupt("its lane for replies is too short")
	}
	return c
}

func (c *inbound) err() error {
	if c.port.Err() == nil {
		return nil
	}
	return wrap(c.endpoint.client.ended(c.port, c.peer.Node, c.peer.Epoch != 0), "")
}

// conclude tells a waiting sender that its message was taken, or why not.
func (c *inbound) conclude(id uint64, refusal *fault.Error) {
	var text []byte
	if refusal != nil {
		text = refusal.Append(nil)
	}
	c.out.post(wire.Outcome, id, text, nil)
}

// Arm implements doorbell.Source.
func (c *inbound) Arm() {
	if !c.stalled {
		c.requests.Arm()
	}
	c.control.Arm()
	c.out.arm()
}

// Poll implements doorbell.Source.
func (c *inbound) Poll() bool {
	if c.ended {
		return false
	}
	reason := c.port.Err()
	if reason != nil && (reason.Code == fault.Corrupt || reason.Code == fault.Closed) {
		c.end()
		return true
	}
	worked := c.out.flush()
	if c.control.Ready() && c.takePieces() {
		worked = true
	} else if reason != nil {
		c.failFetches()
		c.stalled = false // unless it stalls again: its sender may have spoiled the message
	}
	if c.early != nil && c.earlyFetch.finished() {
		c.deliverEarly()
		worked = true
	}
	if c.requests.Ready() && c.takeRequests() {
		if far := c.peer.Epoch != 0; c.endpoint.poller.far.Load() != far {
			c.endpoint.poller.far.Store(far)
		}
		return true
	}
	if reason != nil && !worked && !c.stalled {
		c.end()
		return true
	}
	return worked
}

// end lets go of a channel whose port has ended.
func (c *inbound) end() {
	if c.ended {
		return
	}
	c.ended, c.parts = true, nil // its letters in the mailbox would keep those alive
	c.failFetches()
	c.endpoint.mailbox.unstall(c)
	if c.early != nil {
		c.deliverEarly()
	}
	c.port.Release()
	c.endpoint.forget(c)
}

// takesRequests reports whether nothing has to happen before the next request.
func (c *inbound) takesRequests() bool { return c.early == nil && !c.out.backedUp.Load() }

func (c *inbound) takeRequests() (worked bool) {
	for i := 0; i < pollBatch && c.takesRequests(); i++ {
		switch kind, tag, record := c.requests.Peek(); {
		case kind == ring.None:
			return worked
		case c.endpoint.receiver.claims(c, kind, tag, record):
			return true
		case kind == wire.Datagram || kind == wire.Message:
			if !c.takeMessage(kind, tag, record) {
				return worked
			}
		case kind == wire.Part:
			if !c.takePart(tag, record) {
				c.port.Corrupt("a part of a body is malformed")
				return worked
			}
			c.requests.Advance()
		case kind == wire.Resize && len(record) == 4:
			depth := int(binary.LittleEndian.Uint32(record))
			c.requests.Advance()
			c.conclude(tag, c.resize(depth))
		case kind != port.Resized || int(tag) != c.depth:
			c.port.Corrupt("a record is of no known kind")
			return worked // it stays unread, so it must not count as work
		}
		worked = true
	}
	return worked
}

func (c *inbound) resize(depth int) *fault.Error {
	refusal := fault.From(ring.CheckDepth(depth))
	if refusal == nil {
		refusal = c.endpoint.queueChanged(QueueEvent{From: c.peer, Old: c.depth, New: depth})
	}
	if refusal == nil {
		c.depth = depth
	}
	return refusal
}

// takeMessage consumes a message, or reports false and leaves it in the ring.
func (c *inbound) takeMessage(kind ring.Kind, tag uint64, record []byte) bool {
	e, envelope := c.endpoint, &c.envelope
	inline, ok := envelope.Parse(kind, record)
	parted := envelope.Flags&wire.Parted != 0
	if !ok || envelope.Flags&(wire.Placed|wire.Answer) == wire.Placed || parted && !c.completes(inline, envelope.Length) {
		c.port.Corrupt("a message is malformed")
		return false
	}
	event, typ := wire.Untag(tag)
	handler := e.handler(typ)
	// A mailbox holds only the envelope of a long or synchronous streamed body.
	fetchNow := envelope.Flags&wire.Streamed != 0 &&
		(handler != nil || envelope.Flags&wire.Sync == 0 && envelope.Length <= uint64(min(e.mailbox.maxEarlyBytes(), e.options.MaxBody)))
	if handler == nil && envelope.Flags&wire.Answer == 0 {
		held := int64(len(inline))
		if fetchNow || parted {
			held = int64(envelope.Length)
		}
		if c.stalled = !e.mailbox.admits(c, event, typ, held); c.stalled {
			return false
		}
	} else if c.stalled {
		c.stalled = false
		e.mailbox.unstall(c)
	}
	l := newLetter(c, tag, envelope, handler)
	refusal := l.findBody(envelope, inline, fetchNow)
	c.requests.Advance()
	switch {
	case refusal != nil:
		e.dropped.Add(1)
		l.refuse(refusal)
	case fetchNow:
		c.early = l
		c.startFetch(&c.earlyFetch, l, l.Body)
	default:
		c.deliver(l)
	}
	return true
}

func (c *inbound) deliverEarly() {
	l := c.early
	l.Body, c.early, c.earlyFetch.body = c.earlyFetch.body, nil, nil
	if l.flags&wire.Placed == 0 {
		l.own = l.Body
	}
	if c.earlyFetch.err != nil {
		c.endpoint.dropped.Add(1)
		l.recycle()
		return
	}
	if l.pending = false; l.flags&(wire.Answer|wire.Sync) == 0 {
		c.conclude(l.id, nil)
	}
	c.deliver(l)
}

// deliver takes over a letter.
func (c *inbound) deliver(l *letter) {
	e := c.endpoint
	if l.handler == nil {
		e.mailbox.post(l)
		return
	}
	r := &e.request
	*r = Request{Message: l.Message, id: l.id}
	if l.loan = (loan{}); l.flags&wire.Answer != 0 {
		r.to = c
	} else if l.flags&wire.Sync != 0 {
		c.conclude(l.id, nil)
	}
	l.handler(e.ctx, r)
	if r.to != nil {
		c.conclude(l.id, nil)
	}
	r.Release()
	*r = Request{}
	l.recycle()
}
