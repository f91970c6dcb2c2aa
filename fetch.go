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
	// rest is the part of the destination that has yet to be filled.
	rest []byte
	err  error
}

// errWithdrawn ends a fetch whose sender has stopped waiting. The message is
// then dropped as if never sent.
var errWithdrawn = errors.New("the sender has given up")

// startFetch pulls the body of message id into the whole of into.
func (c *inbound) startFetch(f *fetch, id uint64, into []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTransfer++
	f.transfer, f.rest, f.err = c.lastTransfer, into, c.err()
	f.reset()
	if f.err != nil || len(into) == 0 {
		f.finish()
		return
	}
	c.fetches[f.transfer] = f
	var pull [8]byte
	binary.LittleEndian.PutUint64(pull[:], f.transfer)
	c.out.post(wire.Pull, id, pull[:], nil)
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
	f.rest, f.err = nil, err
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
	for range pollBatch {
		kind, transfer, piece := c.control.Peek()
		switch f := c.fetches[transfer]; {
		case kind == ring.None:
			return worked
		case kind != wire.Piece && kind != wire.Abort, f != nil && len(piece) > len(f.rest):
			c.port.Corrupt("a piece of a body is malformed")
			return worked
		case f == nil: // cancelled
		case kind == wire.Abort:
			c.endFetch(f, errWithdrawn)
		default:
			if f.rest = f.rest[copy(f.rest, piece):]; len(f.rest) == 0 {
				c.endFetch(f, nil)
			}
		}
		c.control.Advance()
		worked = true
	}
	return true
}
