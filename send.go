package weft

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
)

// maxMediumBytes is the longest body of a Request.
const maxMediumBytes = 64 << 10

// Send hands the message off, waiting while the queue is full. A body over 128 KiB
// is fetched by the receiver, and one over 1 MiB only once a receive has matched it;
// Send waits for that. An endpoint with low limits or many senders fetches shorter ones too.
func (c *Channel) Send(ctx context.Context, m *Message) error { return c.send(ctx, m, &sending{}) }

// TrySend is Send without waiting. It fails with [ErrWouldBlock] if the queue is
// full, and with [ErrTooLarge] for a body over a quarter of the queue.
func (c *Channel) TrySend(m *Message) error {
	return c.send(context.Background(), m, &sending{try: true})
}

// SendSync is Send, but returns only once a receive or a handler has taken the
// message.
func (c *Channel) SendSync(ctx context.Context, m *Message) error {
	return c.send(ctx, m, &sending{flags: wire.Sync})
}

// Forward is Send for a received message. It keeps the [Message.Origin].
func (c *Channel) Forward(ctx context.Context, m *Message) error {
	origin := cmp.Or(m.Origin, orZero(m.From).Node)
	if len(origin) > 255 {
		return failure(fault.Invalid, "the origin is not a node's name")
	}
	return c.send(ctx, m, &sending{origin: origin})
}

// Lend is Send for a body that lies in a [Buffer] of this channel, and does not
// wait for the receiver. On one host the receiver gets that very memory, however
// large, until it calls [Message.Release]; on another it gets a copy. Leave the
// body alone until [Buffer.Wait] returns.
func (c *Channel) Lend(ctx context.Context, m *Message) error {
	return c.lend(ctx, m, &sending{})
}

func (c *Channel) lend(ctx context.Context, m *Message, how *sending) error {
	if how.loan, how.offset = c.buffers.lend(nil, m.Body); how.loan == nil {
		return failure(fault.Invalid, "a body to lend must be a non-empty part of an open buffer from this channel's Alloc")
	}
	if how.flags = wire.Lent; c.peer.Epoch != 0 {
		how.flags, how.offset, how.unwaited = wire.Streamed, 0, true
	}
	err := c.send(ctx, m, how)
	if err != nil {
		how.loan.giveBack()
	}
	return err
}

// Call runs the endpoint's handler for the request's type and waits for its
// reply, whose words and body reuse the memory that reply has. The reply may be
// nil. A reply that comes after the context has ended is dropped.
func (c *Channel) Call(ctx context.Context, request, reply *Message) error {
	if reply != nil {
		reply.Release()
	}
	return c.send(ctx, request, &sending{flags: wire.Answer, reply: reply})
}

// Request is an active message: it runs the endpoint's handler for the message's
// type, and any reply runs the handler for its own type in [DialOptions.Home].
// The body may have up to 64 KiB. Request waits only while 256 are unanswered;
// [Channel.Flush] tells how they went.
func (c *Channel) Request(ctx context.Context, m *Message) error {
	if len(m.Body) > maxMediumBytes {
		return failure(fault.TooLarge, "a request's body of %d bytes is over %d: use RequestAt or Call", len(m.Body), maxMediumBytes)
	}
	return c.send(ctx, m, &sending{flags: wire.Answer, active: true, unwaited: true})
}

// RequestAt is Request with a body of any length, which is first written at
// offset in the endpoint's [ListenOptions.Segment]. For a body over 64 KiB it
// waits for the answer.
func (c *Channel) RequestAt(ctx context.Context, m *Message, offset int64) error {
	return c.send(ctx, m, &sending{flags: wire.Answer | wire.Placed, offset: uint64(offset), active: true, unwaited: len(m.Body) <= maxMediumBytes})
}

// Resize changes the depth of the queue while it is in use, if the endpoint's
// owner agrees. See [DialOptions.Depth].
func (c *Channel) Resize(ctx context.Context, depth int) error {
	if err := cmp.Or(forbidInReplyHandler(ctx), ring.CheckDepth(depth)); err != nil {
		return wrap(err, "")
	}
	if err := c.gate.enter(ctx); err != nil {
		return err
	}
	defer c.gate.leave()
	request := binary.LittleEndian.AppendUint32(nil, uint32(depth))
	if err := c.awaitRoom(ctx, len(request), false); err != nil {
		return err
	}
	x, id, err := c.expect(&sending{}, nil)
	if err != nil {
		return err
	}
	c.requests.TryWrite(wire.Resize, id, request)
	if err := c.finish(ctx, x); err != nil {
		return err
	}
	if err := c.awaitRoom(ctx, 0, false); err != nil {
		return err
	}
	return wrap(c.requests.Resize(depth), c.peer.Node)
}

// sending is how a message is to be sent.
type sending struct {
	flags  wire.Flags
	offset uint64
	origin string
	loan   *Buffer
	reply  *Message
	// try refuses to wait. active has the reply handled. unwaited returns
	// without the answer. entered means that the caller holds the gate.
	try, active, unwaited, entered bool
}

// takesSlot reports whether the message counts against maxUnanswered.
func (how *sending) takesSlot() bool { return how.flags&wire.Answer != 0 || how.unwaited }

// mayPart reports whether a long body may go in parts. That waits for the receiver to
// read, and leaves the body in its mailbox, which a synchronous one stays out of.
func (how *sending) mayPart() bool {
	return how.flags&(wire.Lent|wire.Sync) == 0 && !how.try && !how.unwaited
}

func (c *Channel) send(ctx context.Context, m *Message, how *sending) error {
	e, err := m.envelope()
	if err == nil {
		err = c.vet(ctx, m)
	}
	if err == nil && how.takesSlot() {
		err = c.slots.enter(ctx)
	}
	if err != nil {
		return err
	}
	e.Flags, e.Offset, e.Origin = how.flags, how.offset, how.origin
	x, err := c.write(ctx, m, &e, how)
	switch {
	case err != nil && how.takesSlot():
		c.slots.leave()
		return err
	case err != nil || x == nil:
		return err
	default:
		return c.finish(ctx, x)
	}
}

func (c *Channel) vet(ctx context.Context, m *Message) error {
	if err := forbidInReplyHandler(ctx); err != nil {
		return err
	}
	if c.options.OnSend != nil {
		if err := c.options.OnSend(m); err != nil {
			return failure(fault.Refused, "the send hook refused the message: %v", err)
		}
	}
	return nil
}

// write queues the message, and returns the exchange to wait for, if any.
func (c *Channel) write(ctx context.Context, m *Message, e *wire.Envelope, how *sending) (*exchange, error) {
	if !how.entered {
		if how.try && !c.gate.tryEnter() {
			return nil, errQueueFull
		} else if !how.try {
			if err := c.gate.enter(ctx); err != nil {
				return nil, err
			}
		}
		defer c.gate.leave()
	}
	kind, inline, head := wire.Message, m.Body, e.Bytes()
	if e.Flags == 0 && len(e.Words) == 0 && e.WordElement|e.BodyElement == 0 && e.Origin == "" && len(inline) <= c.requests.MaxBody() {
		kind, head = wire.Datagram, 0
	}
	if head+len(inline) > c.requests.MaxBody() && how.mayPart() {
		var err error
		if inline, err = c.writeParts(ctx, inline, head); err != nil {
			return nil, err
		} else if len(inline) < len(m.Body) {
			e.Flags |= wire.Parted
		}
	}
	var offered []byte
	switch {
	case e.Flags&wire.Lent != 0:
		e.Region, inline = how.loan.id, nil
	case e.Flags&wire.Streamed == 0 && head+len(inline) <= c.requests.MaxBody():
	case how.try:
		return nil, failure(fault.TooLarge, "a body of %d bytes cannot be handed off at once: use Send, or a deeper queue", len(inline))
	case how.unwaited && how.loan == nil:
		e.Flags, offered, inline = e.Flags|wire.Streamed, slices.Clone(inline), nil
	default:
		e.Flags, offered, inline = e.Flags|wire.Streamed, inline, nil
	}
	if err := c.awaitRoom(ctx, head+len(inline), how.try); err != nil {
		return nil, err
	}
	var x *exchange
	if e.Flags&(wire.Answer|wire.Sync|wire.Streamed) != 0 {
		var err error
		if x, e.ID, err = c.expect(how, offered); err != nil {
			return nil, err
		}
	}
	record := c.requests.Reserve(head + len(inline))
	if kind == wire.Message {
		e.Append(record[:0])
	}
	copy(record[head:], inline)
	c.requests.Commit(kind, wire.Tag(m.Event, m.Type), len(record))
	return x, nil
}

var errQueueFull = failure(fault.WouldBlock, "the channel's queue is full: try again, or use Send")

// awaitRoom returns nil once a record of that length fits. The gate is held.
func (c *Channel) awaitRoom(ctx context.Context, length int, try bool) error {
	fits := c.requests.Fits(length) || !try && c.requests.Wait(ctx.Done(), length)
	switch err := c.Err(); {
	case err != nil || fits:
		return err
	case try:
		return errQueueFull
	default:
		return ctx.Err()
	}
}
