package weft

import (
	"context"

	"github.com/weftfabric/weft/dataplane/wire"
)

// A body that is too long for one record may go through the queue all the same, in
// parts ahead of its envelope. That spares it the two round trips of a fetch. Until
// the envelope follows, the parts are no message, so a sender can give up at any point.

// maxPartedBytes bounds what a channel can make its endpoint hold outside the mailbox.
const maxPartedBytes = 128 << 10

// allowance returns the longest body that the endpoint takes in parts. Its sender
// waits for no answer, so it must be one that neither limit could refuse.
func (o *ListenOptions) allowance() uint64 {
	return uint64(min(maxPartedBytes, o.MaxBody, o.MailboxBytes/64))
}

// allowance is a dialer's copy of that, which is the first thing that an endpoint sends.
type allowance struct {
	// known finishes once bytes is set, or the channel has ended. The gate's holder waits.
	known waiter
	bytes uint64
}

// set reports false if it has been set before.
func (a *allowance) set(bytes uint64) bool {
	if a.known.finished() {
		return false
	}
	a.bytes = bytes
	a.known.finish()
	return true
}

// writeParts queues body until the rest fits a record behind an envelope of that
// length, and returns the rest. If the endpoint does not take such a body in parts,
// it returns all of it. The gate is held.
func (c *Channel) writeParts(ctx context.Context, body []byte, envelopeBytes int) (rest []byte, err error) {
	if err := c.poller.await(ctx, &c.allowance.known); err != nil || uint64(len(body)) > c.allowance.bytes {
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
