package weft

import (
	"context"
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
)

// inReplyHandler marks the context of a reply's handler.
type inReplyHandler struct{}

// forbidInReplyHandler refuses what could wait for the handler that asks for it.
func forbidInReplyHandler(ctx context.Context) error {
	if ctx.Value(inReplyHandler{}) != nil {
		return failure(fault.Misuse, "a reply's handler may not send or wait: pass the work to a goroutine with another context")
	}
	return nil
}

// replyReader reads a channel's Replies lane. The poller's turn guards it.
type replyReader struct {
	channel  *Channel
	rx       *port.Rx
	envelope wire.Envelope
	broken   bool

	// id is the exchange whose reply is arriving, and missing how many bytes of
	// its body are yet to. They are added to the body of into, unless that is nil
	// or the exchange has ended meanwhile.
	id      uint64
	missing uint64
	into    *Message

	// active is the reply to a Request, for its handler; scratch is its body.
	active     Request
	scratch    []byte
	handlerCtx context.Context
}

// Arm implements doorbell.Source.
func (r *replyReader) Arm() {
	r.rx.Arm()
	r.channel.out.arm()
}

// Poll implements doorbell.Source.
func (r *replyReader) Poll() bool {
	c := r.channel
	ended := c.port.Err() != nil
	worked := c.out.flush()
	for i := 0; i < pollBatch && !r.broken; i++ {
		kind, tag, record := r.rx.Peek()
		if kind == ring.None {
			break
		}
		worked = true
		c.mu.Lock()
		handle, ok := r.take(kind, tag, record)
		c.mu.Unlock()
		r.rx.Advance()
		if r.broken = !ok; r.broken {
			c.port.Corrupt("a reply is malformed")
		} else if handle {
			r.runHandler()
		}
	}
	if worked {
		c.poller.midBody = c.out.backedUp.Load() || r.missing > 0
	}
	if ended && !worked && !c.poller.stopped() {
		r.end()
		return true
	}
	return worked
}

// take acts on a record, with the channel locked. It reports whether r.active is
// ready for its handler, and whether the record was well formed.
func (r *replyReader) take(kind ring.Kind, tag uint64, record []byte) (handle, ok bool) {
	c := r.channel
	switch x := c.exchanges[tag]; {
	case kind == wire.Reply && r.missing == 0:
		inline, ok := r.envelope.Parse(kind, record)
		if !ok || r.envelope.Flags&^(wire.Streamed|wire.Placed) != 0 {
			return false, false
		}
		r.begin(tag)
		return r.fill(inline), true
	case kind == wire.Piece && r.missing > 0 && uint64(len(record)) <= r.missing:
		return r.fill(record), true
	case kind == wire.Allowance:
		c.allowance.set(tag)
	case kind == wire.Return:
		c.buffers.noteReturn(uint32(tag))
	case kind == wire.Pull && len(record) == 8:
		transfer := binary.LittleEndian.Uint64(record)
		if transfer == 0 { // which means none, so its stream could not be stopped
			return false, false
		}
		r.pull(x, transfer)
	case kind == wire.Outcome && x == nil:
		c.dropped.Add(1)
	case kind == wire.Outcome && len(record) > 0:
		c.settle(x, wrap(fault.Parse(record), c.peer.Node))
	case kind == wire.Outcome:
		if reply := x.how.reply; reply != nil {
			reply.fill(0, &wire.Envelope{}, &c.peer)
			reply.Body = reply.Body[:0]
		}
		c.settle(x, nil)
	default:
		return false, kind == port.Resized
	}
	return false, true
}

func (r *replyReader) pull(x *exchange, transfer uint64) {
	c := r.channel
	if x == nil || x.offered == nil {
		c.abort(transfer)
		return
	}
	if x.transfer != 0 {
		c.out.withdraw(x.transfer)
	}
	x.transfer = transfer
	c.out.stream(transfer, x.offered)
}

// begin finds the place for the reply whose envelope has been parsed.
func (r *replyReader) begin(tag uint64) {
	c, e := r.channel, &r.envelope
	r.id, r.missing, r.into = e.ID, e.Length, nil
	x := c.exchanges[e.ID]
	if x == nil || x.how.flags&wire.Answer == 0 {
		r.id = 0
		c.dropped.Add(1)
		return
	}
	reply := x.how.reply
	var room []byte
	var err error
	switch {
	case e.Flags&wire.Placed != 0 && !x.how.active:
		err = fault.New(fault.Misuse, "the handler answered a call with ReplyAt, which is for requests")
	case e.Flags&wire.Placed != 0:
		reply = &r.active.Message
		room, err = c.options.Home.place(e)
	case e.Length > uint64(c.options.MaxBody):
		err = bodyTooLarge(e.Length, c.options.MaxBody)
	case x.how.active:
		reply, room = &r.active.Message, r.scratch
	case reply != nil:
		room = reply.Body
	}
	if err != nil {
		c.settle(x, uncertain(err, c.peer.Node))
	} else if reply != nil {
		reply.fill(tag, e, &c.peer)
		reply.Body, r.into = room[:0], reply
	}
}

// fill takes the next bytes of the reply's body.
func (r *replyReader) fill(piece []byte) (handle bool) {
	x := r.channel.exchanges[r.id]
	if x != nil && r.into != nil {
		r.into.Body = appendPiece(r.into.Body, piece, r.envelope.Length)
	}
	if r.missing -= uint64(len(piece)); r.missing > 0 || x == nil {
		return false
	}
	r.into = nil
	if !x.how.active {
		r.channel.settle(x, nil)
		return false
	}
	return true
}

func (r *replyReader) runHandler() {
	c := r.channel
	if r.envelope.Flags&wire.Placed == 0 && cap(r.active.Body) <= keptBodyBytes {
		r.scratch = r.active.Body
	}
	var err error
	if handler := c.options.Home.handler(r.active.Type); handler == nil {
		c.dropped.Add(1)
		err = uncertain(fault.New(fault.NoHandler, "no handler takes replies of type %d: register one with the channel's Home", r.active.Type), c.client.Node())
	} else {
		if r.handlerCtx == nil {
			r.handlerCtx = context.WithValue(c.options.Home.ctx, inReplyHandler{}, true)
		}
		handler(r.handlerCtx, &r.active)
	}
	r.active.Body = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if x := c.exchanges[r.id]; x != nil {
		c.settle(x, err)
	}
}

// end fails all that is unanswered, once the lane has been read to its end.
func (r *replyReader) end() {
	c := r.channel
	err := uncertain(c.Err(), c.peer.Node)
	c.mu.Lock()
	for _, x := range c.exchanges {
		c.settle(x, err)
	}
	c.exchanges = nil
	c.mu.Unlock()
	c.allowance.set(0)
	c.buffers.writeOff()
	c.port.Release()
	r.broken = true
	c.poller.stop()
}
