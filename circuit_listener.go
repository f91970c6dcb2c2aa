package weft

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
)

const (
	defaultBacklog = 128
	maxBacklog     = 1 << 16
)

// ListenCircuitOptions are the options of [Client.ListenCircuit].
type ListenCircuitOptions struct {
	_ extensible

	// Allow says who may dial. See [Rule] for the default.
	Allow []Rule
	// Backlog is how many circuits may wait for Accept: up to 65,536, and 128 by
	// default. A dial beyond it fails at once with [ErrLimit].
	Backlog int
}

// CircuitListener is a named receiver of circuits, and a [net.Listener]. It
// outlasts a restart of the agent.
type CircuitListener struct {
	client  *Client
	listing *listing
	addr    *CircuitAddr
	closing sync.Once

	// mu is held to send on backlog, and to close done.
	mu      sync.Mutex
	backlog chan dialledPort
	done    chan struct{}
}

// dialledPort is a circuit that waits for Accept.
type dialledPort struct {
	port *port.Port
	from *Peer
}

var (
	errListenerGone   = fault.New(fault.PeerGone, "the listener was closed before it accepted the circuit: dial it again once it is back")
	errListenerClosed = &Error{text: "the listener is closed", cause: errNetClosed}
)

// ListenCircuit publishes a listener, whose name is unique among this node's
// listeners and endpoints. The context bounds only the publishing.
func (c *Client) ListenCircuit(ctx context.Context, name string, options *ListenCircuitOptions) (*CircuitListener, error) {
	o := orZero(options)
	if o.Backlog < 0 || o.Backlog > maxBacklog {
		return nil, failure(fault.Invalid, "a backlog cannot hold %d circuits: use 1 to %d, or 0 for the default", o.Backlog, maxBacklog)
	}
	l := &CircuitListener{
		client: c, addr: &CircuitAddr{Name: name, Peer: Peer{Node: c.Node()}},
		backlog: make(chan dialledPort, cmp.Or(o.Backlog, defaultBacklog)), done: make(chan struct{}),
	}
	var err error
	if l.listing, err = c.list(ctx, name, o.Allow, true, l.enqueue); err != nil {
		l.refuseAll()
		return nil, err
	}
	if err := c.track(l); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *CircuitListener) enqueue(p *port.Port, from *Peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case isClosed(l.done):
		p.Discard(errListenerGone)
	case len(l.backlog) == cap(l.backlog):
		p.Discard(fault.New(fault.Limit, "listener %q has %d circuits waiting to be accepted: try again later, or raise its Backlog", l.addr.Name, cap(l.backlog)))
	default:
		p.Accept() // before anybody can close it
		l.backlog <- dialledPort{p, from}
	}
}

// Accept waits for the next circuit, and returns a [*Circuit]. It fails only
// once the listener is closed, with both [ErrClosed] and [net.ErrClosed].
func (l *CircuitListener) Accept() (net.Conn, error) {
	select {
	case d := <-l.backlog:
		here := &CircuitAddr{Name: l.addr.Name, Peer: Peer{Node: l.addr.Peer.Node, Epoch: d.from.Epoch}}
		if circuit, err := l.client.openCircuit(d.port, here, &CircuitAddr{Peer: *d.from}); err == nil {
			return circuit, nil
		} // otherwise the client is closing, and the listener with it
	case <-l.done:
	}
	return nil, &net.OpError{Op: "accept", Net: circuitNetwork, Addr: l.addr, Err: errListenerClosed}
}

// Addr returns a [*CircuitAddr], whose String is the "node/name" to dial.
func (l *CircuitListener) Addr() net.Addr { return l.addr }

// Close takes the name away, and ends the circuits in the backlog with
// [ErrPeerGone]. Those that have been accepted stay open.
func (l *CircuitListener) Close() error {
	l.closing.Do(func() {
		l.listing.close()
		l.refuseAll()
		l.client.untrack(l)
	})
	return nil
}

func (l *CircuitListener) refuseAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.done)
	for range len(l.backlog) {
		select {
		case d := <-l.backlog:
			d.port.Discard(errListenerGone)
		default: // an Accept took it
		}
	}
}
