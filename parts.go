package weft

import (
	"context"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/wire"
)

// A body that is too long for one record may go through the queue all the same, in
// parts ahead of its envelope. That spares it the wait for a fetch. Until
// the envelope follows, the parts are no message, so a sender can give up at any point.

// allowance returns the longest body that the endpoint takes in parts. Its sender
// waits for no answer, so it must be one that neither limit could refuse.
func (o *ListenOptions) allowance() uint64 {
	return uint64(min(wire.MaxPartedBytes, o.MaxBody, o.MailboxBytes/64))
}

// tellAllowance greets a new channel. Once a channel's share of the mailbox is too small
// for such a body, all lose the allowance for good, or one body from each would fill
// the mailbox. e.mu is held.
func (e *Endpoint) tellAllowance(newcomer *inbound) {
	bytes, wasCrowded := e.options.allowance(), e.crowded
	if e.crowded = bytes > uint64(e.mailbox.maxEarlyBytes()); e.crowded {
		bytes = 0
	}
	newcomer.mayPart = !e.crowded
	newcomer.out.post(wire.Allowance, bytes, nil, nil)
	if !e.crowded || wasCrowded {
		return
	}
	for c := range e.channels {
		if c.mayPart {
			c.mayPart = false
			c.out.post(wire.Allowance, 0, nil, nil)
		}
	}
}

// allowance is the last one that a dialer has been told.
type allowance struct {
	// known finishes with the first, or when the channel ends. The gate's holder waits.
	known waiter
	bytes atomic.Uint64
}

func (a *allowance) set(bytes uint64) {
	a.bytes.Store(bytes)
	a.known.finish()
}

// writeParts queues body until the rest fits a record behind an envelope of that
// length, and returns the rest. If the endpoint does not take such a body in parts,
// it returns all of it. The gate is held.
func (c *Channel) writeParts(ctx context.Context, body []byte, envelopeBytes int) (rest []byte, err error) {
	if err := c.poller.await(ctx, &c.allowance.known); err != nil || uint64(len(body)) > c.allowance.bytes.Load() {
		return body, err
	}
	longest := c.requests.MaxBody()
	for rest = body; envelopeBytes+len(rest) > longest; {
		part := rest[:min(len(rest), longest)]
		if err := c.awaitRoom(ctx, len(part), false); err != nil {
			return nil, err
		}
		c.requests.TryWrite(wire.Part, wire.PartTag(uint32(len(body)-len(rest)), uint32(len(body))), part)
		rest = rest[len(part):]
	}
	return rest, nil
}

// takePart adds to the body that is arriving, and reports whether the record was
// well formed. A first part replaces those of a sender who gave up.
func (c *inbound) takePart(tag uint64, part []byte) bool {
	offset, length := wire.UntagPart(tag)
	if length > c.endpoint.options.allowance() || offset+uint64(len(part)) > length {
		return false
	}
	if offset == 0 {
		if c.parts != nil {
			c.parts.recycle()
		}
		c.parts = blankLetter(length)
	}
	if c.parts == nil || uint64(len(c.parts.own)) != offset {
		return false
	}
	c.parts.own = appendPiece(c.parts.own, part, length)
	return true
}

// completes reports whether the parts so far and rest make up a body of that length.
func (c *inbound) completes(rest []byte, length uint64) bool {
	return c.parts != nil && uint64(len(c.parts.own)+len(rest)) == length && length <= c.endpoint.options.allowance()
}
