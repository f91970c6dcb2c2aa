package peers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	queryTimeout = 200 * time.Millisecond
	queryRetries = 3
	// maxPendingQueries bounds the queries in progress.
	maxPendingQueries = 1024
	// maxManagementConns bounds the management connections each way.
	maxManagementConns = 1024
	// lineIdle is how long the dialler keeps a line that brings no answer. The
	// listener waits twice that, so as not to close one under a request.
	lineIdle = 10 * time.Second
)

// binding is what a responder answers.
type binding struct {
	class   weftv1.ManagementClass
	version uint32
}

var ping = binding{weftv1.ManagementClass_MANAGEMENT_CLASS_PING, 1}

var responders = map[binding]func(body []byte) []byte{
	ping: func(body []byte) []byte { return body },
}

// queries is the asking side of management.
type queries struct {
	mu              sync.Mutex
	lines           map[string]*line // by node
	pending         map[uint64]pendingQuery
	lastTransaction uint64
}

type pendingQuery struct {
	node   string
	answer chan *weftv1.ManagementResponse // holds one
}

// line is a management connection to one node, shared by all its queries.
type line struct {
	// ready closes once conn or err is set, and dead once conn is of no more use.
	ready, dead chan struct{}
	conn        *conn
	err         error
}

// Ping returns the round-trip time to a node's agent, which may be this one. It
// neither needs nor starts a session. The error is ctx's or a *fault.Error.
func (m *Manager) Ping(ctx context.Context, node string) (time.Duration, error) {
	_, elapsed, err := m.query(ctx, node, ping, nil)
	return elapsed, err
}

// query returns a responder's answer and how long it took once connected.
func (m *Manager) query(ctx context.Context, node string, to binding, body []byte) ([]byte, time.Duration, error) {
	if err := names.Check("node", node); err != nil {
		return nil, 0, err
	}
	transaction, answer, err := m.queries.add(node)
	if err != nil {
		return nil, 0, err
	}
	defer m.queries.remove(transaction)
	request := &weftv1.ManagementRequest{Transaction: transaction, Class: to.class, Version: to.version, Body: body}

	var used *line
	var sent time.Time
	for range 1 + queryRetries {
		l, err := m.line(ctx, node)
		if err != nil {
			return nil, 0, err
		}
		if l != used {
			used, sent = l, time.Now()
		}
		if errors.Join(l.conn.raw.SetWriteDeadline(time.Now().Add(queryTimeout)), l.conn.send(request)) != nil {
			l.conn.close()
		}
		select {
		case response := <-answer:
			if response.GetUnbound() {
				return nil, 0, fault.New(fault.NoHandler, "its agent does not answer version %d of %v: upgrade it", to.version, to.class).At(node)
			}
			return response.GetBody(), time.Since(sent), nil
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case <-l.dead:
		case <-time.After(queryTimeout):
		}
	}
	used.conn.close() // The next query may find a better path.
	return nil, 0, fault.New(fault.Unreachable, "its agent answered none of %d requests, %v apart: check that it runs", 1+queryRetries, queryTimeout).At(node)
}

func (q *queries) add(node string) (uint64, <-chan *weftv1.ManagementResponse, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) >= maxPendingQueries {
		return 0, nil, fault.New(fault.Limit, "the agent has %d queries in progress: try again", maxPendingQueries)
	}
	q.lastTransaction++
	answer := make(chan *weftv1.ManagementResponse, 1)
	q.pending[q.lastTransaction] = pendingQuery{node, answer}
	return q.lastTransaction, answer, nil
}

func (q *queries) remove(transaction uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.pending, transaction)
}

// settle gives a node's response to its query, and reports whether one waited.
func (q *queries) settle(node string, response *weftv1.ManagementResponse) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	pending, ok := q.pending[response.GetTransaction()]
	if !ok || pending.node != node {
		return false
	}
	delete(q.pending, response.GetTransaction())
	pending.answer <- response
	return true
}

// line returns a connected line to a node.
func (m *Manager) line(ctx context.Context, node string) (*line, error) {
	l, err := m.findLine(node)
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.ready:
		return l, l.err
	}
}

func (m *Manager) findLine(node string) (*line, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := &m.queries
	q.mu.Lock()
	defer q.mu.Unlock()
	switch l := q.lines[node]; {
	case m.ctx.Err() != nil:
		return nil, m.stopping()
	case l != nil:
		return l, nil
	case len(q.lines) >= maxManagementConns:
		return nil, fault.New(fault.Limit, "the agent is querying %d nodes: try again in %v", maxManagementConns, lineIdle)
	}
	l := &line{ready: make(chan struct{}), dead: make(chan struct{})}
	q.lines[node] = l
	m.tasks.Go(func() { m.runLine(node, l) })
	return l, nil
}

func (m *Manager) runLine(node string, l *line) {
	// A line leaves the table before its users hear of its end.
	forget := func() {
		m.queries.mu.Lock()
		defer m.queries.mu.Unlock()
		delete(m.queries.lines, node)
	}
	if l.conn, l.err = m.dialLine(node); l.err != nil {
		forget()
		close(l.ready)
		return
	}
	close(l.ready)
	defer close(l.dead)
	defer forget()
	defer l.conn.closeWith(m.ctx)()
	for {
		response := &weftv1.ManagementResponse{}
		if l.conn.raw.SetReadDeadline(time.Now().Add(lineIdle)) != nil || l.conn.receive(response) != nil {
			return
		}
		if !m.queries.settle(node, response) {
			m.drops.late.Add(1)
		}
	}
}

func (m *Manager) dialLine(node string) (*conn, error) {
	addresses := m.knownAddresses(node)
	if addresses == nil {
		member, err := m.cfg.Controller.LookupNode(m.ctx, node)
		if err != nil {
			return nil, fault.From(err).At(node)
		}
		addresses = member.GetAddresses()
	}
	c, _, err := m.greet(m.ctx, node, addresses, m.hello(weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT))
	if fault.Has(err, fault.Unreachable) {
		err = fault.New(fault.Unreachable, "no address answers (%v): check that its agent runs and that its advertised addresses are reachable", err)
	}
	if err != nil {
		return nil, fault.From(err).At(node)
	}
	return c, nil
}

// knownAddresses returns a node's addresses if they are kept up to date here.
func (m *Manager) knownAddresses(node string) []string {
	if node == m.node {
		return []string{m.cfg.Listener.Addr().String()}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[node]; p != nil && p.current != nil {
		return p.addresses
	}
	return nil
}

// respond answers a management connection's hello, and then its requests.
func (m *Manager) respond(c *conn) {
	if !m.responders.TryAcquire(1) {
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_BUSY)
		return
	}
	defer m.responders.Release(1)
	err := c.send(m.hello(weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT))
	for err == nil {
		var request weftv1.ManagementRequest
		if c.raw.SetDeadline(time.Now().Add(2*lineIdle)) != nil || c.receive(&request) != nil {
			return
		}
		responder, bound := responders[binding{request.GetClass(), request.GetVersion()}]
		response := &weftv1.ManagementResponse{Transaction: request.GetTransaction(), Unbound: !bound}
		if bound {
			response.Body = responder(request.GetBody())
		}
		err = c.send(response)
	}
}
