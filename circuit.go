package weft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/internal/local"
)

// A circuit is a port whose Requests and Replies lanes each carry data records,
// which are never empty, and then one end record. A writer always leaves a cell
// free for that, so closing never waits for the reader.
const (
	circuitData ring.Kind = iota + 1
	circuitEnd
)

const (
	circuitNetwork      = "weft"
	defaultCircuitDepth = 4096
)

// DialCircuitOptions are the options of [Client.DialCircuit].
type DialCircuitOptions struct {
	_ extensible

	// Wait waits for the listener to be published, and for its node to be up.
	Wait bool
	// Namespace is the listener's, if not this client's.
	Namespace string
	// Depth is the size of each direction's buffer, in cells of 64 bytes: a power
	// of two from 64 to 1,048,576, and 4,096 (256 KiB) by default.
	Depth int
}

// CircuitAddr is the [net.Addr] of one end of a [Circuit].
type CircuitAddr struct {
	_ keyed

	// Name is the listener's name, and empty for the end that dialled.
	Name string
	// Peer is who dialled, as the agents vouch. For a listener, only its Node and
	// Epoch are set.
	Peer Peer
}

// Network returns "weft".
func (*CircuitAddr) Network() string { return circuitNetwork }

// String returns "node/name" for a listener, and for a dialer its identity as
// the conditions of a [Rule]: "node=n2,uid=1000,gid=1000,namespace=default".
func (a *CircuitAddr) String() string {
	p := &a.Peer
	if a.Name != "" {
		return p.Node + "/" + a.Name
	}
	text := fmt.Sprintf("node=%s,uid=%d,gid=%d,namespace=%s", p.Node, p.UID, p.GID, p.Namespace)
	if p.ServiceAccount != "" {
		text += ",serviceaccount=" + p.Namespace + "/" + p.ServiceAccount
	}
	return text
}

// Circuit is a byte stream in both directions, and a [net.Conn]. As in package
// net, its failures are a [*net.OpError], around [os.ErrDeadlineExceeded] or an
// [*Error].
type Circuit struct {
	client        *Client
	port          *port.Port
	local, remote *CircuitAddr
	closed        atomic.Bool

	readCutoff, writeCutoff cutoff

	reading sync.Mutex
	rx      *port.Rx
	// unread is the rest of the record at the head of rx.
	unread []byte
	atEOF  bool

	writing sync.Mutex
	tx      *port.Tx
	endSent bool
}

var (
	errCircuitGone = fault.New(fault.PeerGone, "the other end has closed the circuit: dial it again")
	// errNetClosed is the cause that code written for package net looks for, too.
	errNetClosed       = errors.Join(ErrClosed, net.ErrClosed)
	errCircuitClosed   = &Error{text: "the circuit is closed", cause: errNetClosed}
	errCircuitHalfShut = &Error{text: "the circuit is closed for writing", cause: errNetClosed}
)

// DialCircuit opens a circuit to the [CircuitListener] "[node/]name". It returns
// once the circuit is in the listener's backlog. The context bounds only that.
func (c *Client) DialCircuit(ctx context.Context, name string, options *DialCircuitOptions) (*Circuit, error) {
	o := orZero(options)
	target, err := targetOf(local.KindEndpoint, name, o.Namespace, o.Wait)
	if err != nil {
		return nil, err
	}
	target.Circuit = true
	depth := cmp.Or(o.Depth, defaultCircuitDepth)
	p, peer, err := c.dialPort(ctx, target, port.Geometry{port.Requests: depth, port.Control: ring.MinCells, port.Replies: depth})
	if err != nil {
		return nil, err
	}
	return c.openCircuit(p, &CircuitAddr{Peer: peerOf(c.identity, peer.Epoch)}, &CircuitAddr{Name: target.Name, Peer: peer})
}

func (c *Client) openCircuit(p *port.Port, here, there *CircuitAddr) (*Circuit, error) {
	out, in := port.Requests, port.Replies
	if p.Side() == port.Acceptor {
		out, in = in, out
	}
	circuit := &Circuit{client: c, port: p, local: here, remote: there, tx: p.Tx(out), rx: p.Rx(in)}
	spinner := doorbell.Spinner{Busy: c.busyPoll, Far: there.Peer.Epoch != 0}
	circuit.tx.Spinner, circuit.rx.Spinner = spinner, spinner
	circuit.readCutoff.init()
	circuit.writeCutoff.init()
	if err := c.track(circuit); err != nil {
		return nil, err
	}
	return circuit, nil
}

// Read returns what has arrived, waiting for at least one byte. After the last
// byte it returns [io.EOF] if the other end called Close or CloseWrite, and
// otherwise [ErrPeerGone] or [ErrSessionEnded]: a cut stream never looks whole.
func (c *Circuit) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for {
		cancel := c.readCutoff.done()
		if isClosed(cancel) {
			return 0, c.opError("read", c.whyCut(&c.readCutoff))
		}
		// Read first: all that was written before the port ended is then in sight.
		ended := c.port.Err() != nil
		n, corrupt := c.take(p)
		switch {
		case n > 0 || len(p) == 0:
			return n, nil
		case c.atEOF:
			return 0, io.EOF
		case ended || corrupt:
			return 0, c.opError("read", c.whyEnded())
		}
		c.rx.Wait(cancel)
	}
}

// take copies what has arrived into p.
func (c *Circuit) take(p []byte) (n int, corrupt bool) {
	for n < len(p) && !c.atEOF {
		if len(c.unread) == 0 {
			switch kind, _, body := c.rx.Peek(); {
			case kind == ring.None:
				return n, false
			case kind == circuitEnd:
				c.atEOF = true
			case kind == circuitData && len(body) > 0:
				c.unread = body
			default:
				c.port.Corrupt("a record is no part of a byte stream")
				c.port.Release() // so that no later Read passes over the record
				return n, true
			}
		}
		copied := copy(p[n:], c.unread)
		n += copied
		if c.unread = c.unread[copied:]; len(c.unread) == 0 {
			c.rx.Advance()
		}
	}
	return n, false
}

// Write hands p off, waiting while the buffer is full. Concurrent writes do not
// mix. As with TCP, only an answer shows that the other end has read it.
func (c *Circuit) Write(p []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for {
		cancel := c.writeCutoff.done()
		switch {
		case isClosed(cancel):
			return n, c.opError("write", c.whyCut(&c.writeCutoff))
		case c.port.Err() != nil && n > 0:
			return n, c.opError("write", uncertain(c.whyEnded(), ""))
		case c.port.Err() != nil:
			return 0, c.opError("write", c.whyEnded())
		case len(p) == 0:
			return 0, nil
		}
		piece := min(len(p)-n, c.tx.MaxBody()-ring.CellBytes)
		if withEnd := piece + ring.CellBytes; !c.tx.Fits(withEnd) {
			c.tx.Wait(cancel, withEnd)
			continue
		}
		c.tx.TryWrite(circuitData, 0, p[n:n+piece])
		if n += piece; n == len(p) {
			return n, nil
		}
	}
}

// CloseWrite ends this direction: the other end reads what was written and then
// [io.EOF], and can still write. A Write that is waiting fails.
func (c *Circuit) CloseWrite() error {
	switch {
	case c.closed.Load():
		return c.opError("close", errCircuitClosed)
	case c.port.Err() != nil && !c.writeCutoff.isShut.Load():
		return c.opError("close", c.whyEnded())
	}
	c.sendEnd()
	return nil
}

func (c *Circuit) sendEnd() {
	c.writeCutoff.shut()
	c.writing.Lock()
	defer c.writing.Unlock()
	if !c.endSent {
		c.endSent = true
		c.tx.TryWrite(circuitEnd, 0, nil)
	}
}

// Close ends the circuit without waiting. What was written is still delivered,
// even if this process exits, and what was not read is dropped. Calls fail from
// then on with an error that is both [ErrClosed] and [net.ErrClosed].
func (c *Circuit) Close() error {
	c.closed.Store(true)
	c.readCutoff.shut()
	c.sendEnd()
	c.port.Close(errCircuitGone)
	c.client.untrack(c)
	c.reading.Lock() // a Read under way would copy zeros
	defer c.reading.Unlock()
	c.port.Release()
	return nil
}

// LocalAddr returns this end's [*CircuitAddr].
func (c *Circuit) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the other end's [*CircuitAddr], which for an accepted
// circuit says who dialled.
func (c *Circuit) RemoteAddr() net.Addr { return c.remote }

// SetDeadline sets the read and the write deadline.
func (c *Circuit) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline has reads, a waiting one included, fail from time t on. The
// zero time is never. The circuit stays usable under a later deadline.
func (c *Circuit) SetReadDeadline(t time.Time) error { return c.setDeadline(&c.readCutoff, t) }

// SetWriteDeadline is [Circuit.SetReadDeadline] for writes. One that times out
// returns how many bytes it has handed off.
func (c *Circuit) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writeCutoff, t) }

func (c *Circuit) setDeadline(direction *cutoff, t time.Time) error {
	if c.closed.Load() {
		return c.opError("set", errCircuitClosed)
	}
	direction.set(t)
	return nil
}

func (c *Circuit) whyCut(direction *cutoff) error {
	switch {
	case c.closed.Load():
		return errCircuitClosed
	case direction.isShut.Load():
		return errCircuitHalfShut
	default:
		return os.ErrDeadlineExceeded
	}
}

func (c *Circuit) whyEnded() error {
	if c.closed.Load() {
		return errCircuitClosed
	}
	return wrap(c.client.ended(c.port, c.remote.Peer.Node, c.remote.Peer.Epoch != 0), "")
}

func (c *Circuit) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: circuitNetwork, Source: c.local, Addr: c.remote, Err: err}
}
