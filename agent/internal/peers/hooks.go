package peers

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxHandled bounds the connections that all handlers serve at once.
const maxHandled = 1024

// Conn is an authenticated connection to an agent, outside any session. It
// closes when the Manager stops or the node is shut out.
type Conn struct{ c *conn }

// Peer returns the node in the other end's certificate.
func (c *Conn) Peer() string { return c.c.peer }

// Via returns the relay that forwards the connection, or "".
func (c *Conn) Via() string { return c.c.via }

// Addr returns the address of the next hop.
func (c *Conn) Addr() string { return c.c.raw.RemoteAddr().String() }

// Send writes a message of at most 4 KiB. Many goroutines may call it.
func (c *Conn) Send(message proto.Message) error { return c.c.send(message) }

// Receive reads a message.
func (c *Conn) Receive(message proto.Message) error { return c.c.receive(message) }

// SetReadDeadline bounds Receive. A new Conn has no deadlines.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.c.raw.SetReadDeadline(t) }

// SetWriteDeadline bounds Send.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.c.raw.SetWriteDeadline(t) }

// Close may be called more than once.
func (c *Conn) Close() { c.c.close() }

// Handle has serve called for each connection of a purpose, which closes when
// serve returns. It must come before Run.
func (m *Manager) Handle(purpose weftv1.LinkPurpose, serve func(*Conn)) { m.handlers[purpose] = serve }

// Connect returns a connection to the handler of a purpose on a node, through
// the relay via or, if that is "", directly. The error is a *fault.Error.
func (m *Manager) Connect(ctx context.Context, node, via string, purpose weftv1.LinkPurpose) (_ *Conn, err error) {
	var addresses []string
	if via == "" {
		if addresses, err = m.findAddresses(ctx, node); err != nil {
			return nil, fault.From(err).At(node)
		}
	}
	c, _, err := m.greetOver(ctx, node, via, addresses, m.hello(purpose))
	if err != nil {
		return nil, fault.From(err).At(node)
	}
	_ = c.raw.SetDeadline(time.Time{}) // fails only if c is closed, as its next use will
	return &Conn{c}, nil
}

func (m *Manager) findAddresses(ctx context.Context, node string) ([]string, error) {
	if addresses := m.addressesOf(node); addresses != nil {
		return addresses, nil
	}
	member, err := m.cfg.Controller.LookupNode(ctx, node)
	return member.GetAddresses(), err
}

// addressesOf returns a node's addresses if they are kept up to date here.
func (m *Manager) addressesOf(node string) []string {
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

func (m *Manager) handle(c *conn, purpose weftv1.LinkPurpose) {
	if !m.handled.TryAcquire(1) {
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_BUSY)
		return
	}
	defer m.handled.Release(1)
	if c.send(m.hello(purpose)) == nil && c.raw.SetDeadline(time.Time{}) == nil {
		m.handlers[purpose](&Conn{c})
	}
}
