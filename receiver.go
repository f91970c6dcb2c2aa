package weft

import (
	"context"
	"math"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/wire"
)

// watchLooks is how many polls at the start of a wait are followed by a watch.
const watchLooks = 2

// Receiver is the fastest way to receive: it reads a plain message straight from
// its ring. It belongs to one goroutine at a time. From [Endpoint.Receiver] to
// Close the endpoint takes in messages, and runs handlers, only during its Recv.
type Receiver struct {
	endpoint *Endpoint
	match    Match
	spinner  doorbell.Spinner
	slip     doorbell.Slip
	closed   bool
	// ready[turn:] are the channels whose next message was a match at the last
	// poll. The first may give burst more before the next has its turn.
	ready       []*inbound
	turn, burst int
	// lentBy is the channel whose ring holds the body last returned.
	lentBy *inbound
	// last is the channel that the last such body came from.
	last *inbound
	// message is the last one that came through the mailbox.
	message Message
}

// Receiver waits until no other Receiver has the endpoint, and takes it.
func (e *Endpoint) Receiver(ctx context.Context) (*Receiver, error) {
	if err := e.exclusive.enter(ctx); err != nil {
		return nil, err
	}
	r := &Receiver{endpoint: e, spinner: e.poller.spinner()}
	r.takeTurn()
	return r, nil
}

func (r *Receiver) takeTurn() {
	r.endpoint.poller.turn.Lock()
	if r.endpoint.options.OnReceive == nil {
		r.endpoint.receiver = r
	}
}

func (r *Receiver) yieldTurn() {
	r.endpoint.receiver = nil
	r.endpoint.poller.turn.Unlock()
}

// Recv is [Endpoint.Recv] for the body alone, which is valid until the next call
// or Close. The body may lie in memory that its sender can still change: copy it
// before checking it if the sender is not trusted.
func (r *Receiver) Recv(ctx context.Context, match Match) ([]byte, error) {
	if c := r.lentBy; c != nil {
		c.requests.Advance()
		if r.burst > 0 {
			if kind, tag, body := c.requests.Reader.Peek(); kind == wire.Datagram && r.takes(match, tag) {
				r.burst--
				return body, nil
			}
		}
		r.slip.Took(pollBatch+1-r.burst, r.burst > 0)
		r.lentBy = nil
	}
	return r.wait(ctx, match)
}

// takes reports whether a datagram may skip the mailbox.
func (r *Receiver) takes(match Match, tag uint64) bool {
	event, typ := wire.Untag(tag)
	e := r.endpoint
	return match.accepts(event, typ) && e.mailbox.occupants.Load() == 0 && e.handler(typ) == nil
}

// claims is asked during a poll whether it wants a channel's next datagram left
// in the ring. The Receiver may be nil.
func (r *Receiver) claims(c *inbound, tag uint64) bool {
	if r == nil || c.stalled || !r.takes(r.match, tag) {
		return false
	}
	r.ready = append(r.ready, c)
	return true
}

func (r *Receiver) wait(ctx context.Context, match Match) ([]byte, error) {
	if r.closed {
		return nil, failure(fault.Closed, "the receiver is closed")
	}
	e := r.endpoint
	r.message.Release()
	r.match = match
	r.spinner.Far = e.poller.far.Load()
	for looks := 1; e.mailbox.occupants.Load() == 0; looks++ {
		for r.turn < len(r.ready) {
			c := r.ready[r.turn]
			r.turn++
			if kind, tag, body := c.requests.Reader.Peek(); kind == wire.Datagram && !c.ended && r.takes(match, tag) {
				r.lentBy, r.last, r.burst = c, c, pollBatch
				return body, nil
			}
		}
		r.ready, r.turn = r.ready[:0], 0
		if looks%contextLooks == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if e.poller.set.Poll() {
			r.spinner.Reset()
		} else if looks <= watchLooks && r.watch() {
			c := r.last
			if kind, tag, body := c.requests.Reader.Peek(); kind == wire.Datagram && r.takes(match, tag) {
				c.out.bell.Heat()
				r.lentBy, r.burst = c, pollBatch
				return body, nil
			}
		} else if !r.spinner.Spin() {
			break
		}
	}
	return r.fromMailbox(ctx, match)
}

// watch stares briefly at the channel that sent last, which is the likeliest to
// send next, and reports whether it has a record that may be taken.
func (r *Receiver) watch() bool {
	c := r.last
	return c != nil && !r.spinner.Far && !c.ended && !c.stalled && c.takesRequests() && c.requests.Watch()
}

// fromMailbox is the ordinary receive, which can sleep.
func (r *Receiver) fromMailbox(ctx context.Context, match Match) ([]byte, error) {
	r.ready, r.turn = r.ready[:0], 0
	r.yieldTurn()
	defer r.takeTurn()
	if err := r.endpoint.recv(ctx, wanted{match: match, capacity: math.MaxUint64}, true, &r.message); err != nil {
		return nil, err
	}
	return r.message.Body, nil
}

// Close gives the endpoint back, still open.
func (r *Receiver) Close() error {
	if r.closed {
		return nil
	}
	if r.closed = true; r.lentBy != nil {
		r.lentBy.requests.Advance()
		r.lentBy = nil
	}
	r.message.Release()
	r.yieldTurn()
	r.endpoint.poller.set.Wake()
	r.endpoint.exclusive.leave()
	return nil
}
