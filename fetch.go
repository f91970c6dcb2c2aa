package weft

import (
	"encoding/binary"
	"errors"

	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
)

// fetch is the pulling of a body that has stayed with its sender. The channel's
// lock guards it until it is finished.
type fetch struct {
	waiter
	transfer uint64
	// body is what has come of length bytes.
	body   []byte
	length uint64
	err    error
}

// errWithdrawn ends a fetch whose sender has stopped waiting. The message is
// then dropped as if never sent.
var errWithdrawn = errors.New("the sender has given up")

// startFetch pulls the body of a letter, into the capacity of into if it fits.
func (c *inbound) startFetch(f *fetch, l *letter, into []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTransfer++
	f.transfer, f.body, f.length, f.err = c.lastTransfer, into[:0], l.length, c.err()
	f.reset()
	if f.err != nil || f.length == 0 {
		f.finish()
		return
	}
	c.fetches[f.transfer] = f
	var pull [8]byte
	binary.LittleEndian.PutUint64(pull[:], f.transfer)
	c.out.post(wire.Pull, l.id, pull[:], nil)
}

// cancelFetch reports whether it stopped the fetch before that had finished.
func (c *inbound) cancelFetch(f *fetch) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.fetches, f.transfer)
	return !f.finished()
}

func (c *inbound) endFetch(f *fetch, err error) {
	delete(c.fetches, f.transfer)
	f.err = err
	f.finish()
}

// failFetches follows the end of the port.
func (c *inbound) failFetches() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.fetches {
		c.endFetch(f, c.err())
	}
}

// takePieces reads the Control lane.
func (c *inbound) takePieces() (worked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.endpoint.poller.midBody = len(c.fetches) > 0 }()
	for range pollBatch {
		kind, transfer, piece := c.control.Peek()
		switch f := c.fetches[transfer]; {
		case kind == ring.None:
			return worked
		case kind != wire.Piece && kind != wire.Abort, f != nil && uint64(len(f.body)+len(piece)) > f.length:
			c.port.Corrupt("a piece of a body is malformed")
			return worked
		case f == nil: // cancelled
		case kind == wire.Abort:
			c.endFetch(f, errWithdrawn)
		default:
			if f.body = appendPiece(f.body, piece, f.length); uint64(len(f.body)) == f.length {
				c.endFetch(f, nil)
			}
		}
		c.control.Advance()
		worked = true
	}
	return true
}
