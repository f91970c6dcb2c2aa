package mux

import (
	"bytes"
	"errors"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

const (
	bufferID    = 1
	bufferBytes = 4 * wire.MaxSharedBytes
)

// A client is an application's end of an import. It writes to the rings itself,
// so none of the library's checks apply.
type client struct {
	*port.Port
	agent *agent
	// buffer is shared with the agent under bufferID.
	buffer []byte
}

func newClient(a *agent) (c *client, agents *port.Port) {
	mine, agents := ports(a.tb, wire.ImportGeometry)
	return &client{Port: mine, agent: a}, agents
}

// share gives the client a buffer of zeros.
func (c *client) share() *client {
	tb := c.agent.tb
	region, file, err := shm.Create("buffer", bufferBytes)
	check(tb, err)
	tb.Cleanup(region.Release)
	check(tb, errors.Join(c.Share(bufferID, file), file.Close()))
	c.buffer = region.Bytes()
	return c
}

func put(offset uint64, data []byte) wire.Op {
	return wire.Op{Kind: wire.Put, Offset: offset, Data: data}
}

func get(offset, length uint64) wire.Op {
	return wire.Op{Kind: wire.Get, Offset: offset, Length: length}
}

func shared(kind ring.Kind, offset, length, bufferOffset uint64) wire.Op {
	return wire.Op{Kind: kind, Offset: offset, Length: length, Region: bufferID, RegionOffset: bufferOffset}
}

func atomicAt(offset uint64, op shm.AtomicOp, width uint8, operand uint64) wire.Op {
	return wire.Op{Kind: wire.Atomic, Offset: offset, Atomic: shm.Atomic{Op: op, Width: width, Operand: operand}}
}

func (c *client) post(ops ...wire.Op) {
	c.agent.tb.Helper()
	tx := c.Tx(port.Requests)
	for _, op := range ops {
		if !tx.Wait(c.agent.hang, op.BodyBytes()) || !op.TryWrite(tx) {
			c.agent.tb.Fatalf("an operation found no room; the port's error is %v", c.Err())
		}
	}
}

type completion struct {
	result uint64
	data   []byte
	err    *fault.Error
}

// next returns the next completion, and skips signals.
func (c *client) next() completion {
	c.agent.tb.Helper()
	for {
		switch kind, tag, body := c.agent.read(c.Port, port.Replies); kind {
		case wire.Signalled:
		case wire.Failed:
			return completion{err: fault.Parse(body)}
		default:
			return completion{result: tag, data: body}
		}
	}
}

// done is next for an operation that must succeed.
func (c *client) done() completion {
	c.agent.tb.Helper()
	got := c.next()
	if got.err != nil {
		c.agent.tb.Fatalf("an operation failed: %v", got.err)
	}
	return got
}

// read takes a lane's next record.
func (a *agent) read(p *port.Port, lane port.Lane) (ring.Kind, uint64, []byte) {
	a.tb.Helper()
	rx := p.Rx(lane)
	if !rx.Wait(a.hang) {
		a.tb.Fatalf("no record came; the port's error is %v", p.Err())
	}
	kind, tag, body := rx.Peek()
	defer rx.Advance()
	return kind, tag, bytes.Clone(body)
}

// exchange sends one message on a lane and checks that it arrives.
func (a *agent) exchange(from, to *port.Port, lane port.Lane) {
	a.tb.Helper()
	const text = "are you there"
	if tx := from.Tx(lane); !tx.Wait(a.hang, len(text)) || !tx.TryWrite(1, 2, []byte(text)) {
		a.tb.Fatalf("lane %d has no room; the port's error is %v", lane, from.Err())
	}
	if kind, tag, body := a.read(to, lane); kind != 1 || tag != 2 || string(body) != text {
		a.tb.Fatalf("lane %d gave kind %d, tag %d, %q", lane, kind, tag, body)
	}
}

// ended waits for a port's end and returns the reason.
func (a *agent) ended(p *port.Port) *fault.Error {
	a.tb.Helper()
	receive(a, p.Done())
	return p.Err()
}
