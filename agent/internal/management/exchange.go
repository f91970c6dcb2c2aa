// Package management lets agents query each other outside any session, so that
// a sick pair can still be examined.
//
// An Exchange matches requests with answers (exchange.go, binding.go) over a
// Transport that may lose them (datagram.go): TLS connections (lines.go) or RDMA
// datagrams (pairings.go, seal.go, rdma.go, neighbours.go). The Service binds the
// agent's classes (service.go, classes.go) and uses them to trace (trace.go),
// to sweep (sweep.go, witness.go) as the controller asks (stream.go), and to
// raise traps (traps.go).
package management

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxPending bounds the queries in progress.
	maxPending = 1024
	// maxServing bounds the requests being answered, and maxServingEach one node's.
	maxServing     = 1024
	maxServingEach = 64
)

// Path is one way to a node: an address of its own, rdmaAddress, or a relay.
type Path struct{ Node, Address, Via string }

func (p Path) String() string {
	if p.Via != "" {
		return "via " + p.Via
	}
	return p.Address
}

// A Transport carries datagrams between authenticated nodes, and may lose,
// repeat or reorder them. It hands those that arrive to a Receiver.
type Transport interface {
	// Open returns once Send can use the path, so that setting it up is no part
	// of a round trip. Its error is ctx's or a *fault.Error.
	Open(ctx context.Context, to Path) error
	// Send does not keep the datagram, and blocks for at most a time-out.
	Send(to Path, datagram []byte)
	// Drop releases what Open set up. The next Open starts afresh.
	Drop(to Path)
}

// A Receiver takes a datagram from a node, and does not keep it. reply sends
// one back the way it came, and may be called later.
type Receiver func(from string, datagram []byte, reply func(datagram []byte))

// Drops counts datagrams that were not acted on.
type Drops struct {
	// Late counts answers that no query waited for, repeats included.
	Late uint64
	// Malformed counts those of another format too.
	Malformed uint64
	// Unbound counts requests of a class or version that nothing answers.
	Unbound uint64
	// Busy counts requests past the bounds on those being answered.
	Busy uint64
}

// Exchange is one node's end of the datagram layer. It is safe for concurrent use.
type Exchange struct {
	transport Transport
	drops     struct{ late, malformed, unbound, busy atomic.Uint64 }

	mu              sync.Mutex
	bindings        map[Class]*Binding
	pending         map[uint64]pendingQuery // by transaction
	lastTransaction uint64
	serving         map[string]map[uint64]struct{} // by node and transaction
	servingCount    int
}

type pendingQuery struct {
	node   string
	class  Class
	answer chan datagram // holds one
}

// newExchange returns an Exchange, whose Receive the transport must be given.
func newExchange(transport Transport) *Exchange {
	return &Exchange{
		transport: transport,
		bindings:  map[Class]*Binding{},
		pending:   map[uint64]pendingQuery{},
		serving:   map[string]map[uint64]struct{}{},
		// A datagram transport can bring an earlier incarnation's answers.
		lastTransaction: uint64(time.Now().UnixNano()),
	}
}

// Drops returns the counts so far.
func (e *Exchange) Drops() Drops {
	return Drops{Late: e.drops.late.Load(), Malformed: e.drops.malformed.Load(), Unbound: e.drops.unbound.Load(), Busy: e.drops.busy.Load()}
}

// Receive is the Receiver.
func (e *Exchange) Receive(from string, b []byte, reply func([]byte)) {
	switch d, ok := parse(b); {
	case !ok:
		e.drops.malformed.Add(1)
	case d.kind != kindRequest:
		e.settle(from, d)
	case !e.serve(from, d, reply):
		e.drops.unbound.Add(1)
		send(datagram{kind: kindUnbound, class: d.class, transaction: d.transaction}, reply)
	}
}

func send(d datagram, to func([]byte)) {
	b := takeBuffer()
	defer b.release()
	to(d.appendTo(b[:0]))
}

func (e *Exchange) settle(from string, answer datagram) {
	e.mu.Lock()
	defer e.mu.Unlock()
	query, ok := e.pending[answer.transaction]
	if !ok || query.node != from || query.class != answer.class {
		e.drops.late.Add(1)
		return
	}
	delete(e.pending, answer.transaction)
	answer.body = bytes.Clone(answer.body)
	query.answer <- answer
}

// serve starts answering a request, and reports whether its class has a responder.
func (e *Exchange) serve(from string, request datagram, reply func([]byte)) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	binding := e.bindings[request.class]
	if binding == nil || binding.respond == nil {
		return false
	}
	if _, retry := e.serving[from][request.transaction]; retry {
		return true
	}
	if e.servingCount >= maxServing || len(e.serving[from]) >= maxServingEach {
		e.drops.busy.Add(1)
		return true
	}
	if e.serving[from] == nil {
		e.serving[from] = map[uint64]struct{}{}
	}
	e.serving[from][request.transaction] = struct{}{}
	e.servingCount++
	kept := takeBuffer()
	request.body = append(kept[:0], request.body...)
	binding.responding.Go(func() {
		defer kept.release()
		defer e.served(from, request.transaction)
		send(binding.answer(from, request), reply)
	})
	return true
}

func (e *Exchange) served(from string, transaction uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.servingCount--
	if delete(e.serving[from], transaction); len(e.serving[from]) == 0 {
		delete(e.serving, from)
	}
}
