package weft

import (
	"context"
	"math"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
)

// watchLooks is how many polls at the start of a wait are followed by a watch.
const watchLooks = 2

// Receiver is the fastest way to receive: it reads a plain or lent message straight
// from its ring. It belongs to one goroutine at a time. From [Endpoint.Receiver] to
// Close the endpoint takes in messages, and runs handlers, only during its Recv.
type Receiver struct {
	endpoint *Endpoint
	match    Match
	spinner  doorbell.Spinner
	slip     doorbell.Slip
	lag      doorbell.Lag
	closed   bool
	// ready[turn:] are the channels whose next message was a match at the last
	// poll. The first may give burst more before the next has its turn.
	ready       []*inbound
	turn, burst int
	// last is the channel that was last read directly. While holding is true, its
	// ring holds the body last returned.
	last    *inbound
	holding bool
	// loan is that of the body last returned, if borrowing is true. Its region is not
	// retained: only a poll releases a port, and a sender that unshares it leaves zeros.
	loan      loan
	borrowing bool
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
	if r.holding {
		c := r.last
		c.requests.Advance()
		if r.burst > 0 {
			r.lag.Pass()
			if kind, tag, body := c.requests.Reader.Peek(); kind == wire.Datagram && r.takes(match, tag) {
				r.burst--
				return body, nil
			}
		}
		if r.burst > 0 && !r.spinner.Far {
			r.lag.Lengthen()
		} else { // a stream needs none, and another host's answer takes far longer
			r.lag.Drop()
		}
		r.slip.Took(pollBatch+1-r.burst, r.burst > 0)
		r.holding = false
	}
	return r.wait(ctx, match)
}

// takes reports whether a message may skip the mailbox.
func (r *Receiver) takes(match Match, tag uint64) bool {
	event, typ := wire.Untag(tag)
	e := r.endpoint
	return match.accepts(event, typ) && e.mailbox.occupants.Load() == 0 && e.handler(typ) == nil
}

// claims is asked during a poll whether it wants a channel's next record left in
// the ring. The Receiver may be nil.
func (r *Receiver) claims(c *inbound, kind ring.Kind, tag uint64, record []byte) bool {
	if r == nil || c.stalled || kind != wire.Datagram && !c.isLoan(kind, record) || !r.takes(r.match, tag) {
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
	r.release()
	r.match = match
	r.spinner.Far = e.poller.far.Load()
	for looks := 1; e.mailbox.occupants.Load() == 0; looks++ {
		for r.turn < len(r.ready) {
			r.turn++
			if body := r.take(r.ready[r.turn-1]); body != nil {
				r.spinner.Reset()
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
			r.last.out.bell.Heat()
			r.ready = append(r.ready, r.last)
		} else if !r.spinner.Spin() {
			break
		}
	}
	return r.fromMailbox(ctx, match)
}

// take returns the body of a channel's next record, or nil if that is not for Recv.
func (r *Receiver) take(c *inbound) []byte {
	kind, tag, body := c.requests.Reader.Peek()
	if c.ended || !r.takes(r.match, tag) {
		return nil
	}
	if c != r.last { // others must not wait for one channel's answer
		r.lag.Drop()
	}
	if kind == wire.Datagram {
		r.last, r.holding, r.burst = c, true, pollBatch
		return body
	}
	at, ok := wire.ParseLoan(body)
	if kind != wire.Message || !ok {
		return nil
	}
	if body = c.borrow(&r.loan, at); body != nil {
		r.last, r.borrowing = c, true
		c.requests.Advance()
	}
	return body
}

// release ends the loan of the body last returned, if it has one.
func (r *Receiver) release() {
	if r.borrowing {
		r.borrowing = false
		r.loan.giveBack()
	}
	r.message.Release()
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
	if r.closed = true; r.holding {
		r.last.requests.Advance()
		r.holding = false
	}
	r.release()
	r.yieldTurn()
	r.endpoint.poller.set.Wake()
	r.endpoint.exclusive.leave()
	return nil
}
