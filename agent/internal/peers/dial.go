package peers

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// dialSession performs a Dial.
func (m *Manager) dialSession(s *liveSession, node string, d session.Dial) {
	c, answer, err := m.greetForSession(s, node, d)
	verdict := verdictOf(answer.GetRefusal())
	if err == nil {
		defer c.dropRDMA()
		defer c.closeWith(s.ctx)()
		switch {
		case answer.GetSourceIncarnation() != d.Hello.Target:
			verdict = session.WrongIncarnation
		case answer.GetEpoch() != d.Hello.Epoch:
			verdict = session.LeftEpoch
		default:
			m.negotiate(c, answer, d.Attempt)
			return
		}
		m.countRejection(verdict)
		err = fault.New(fault.Unreachable, "it answered for another session")
	}
	m.deliver(node, session.DialFailed{Epoch: d.Hello.Epoch, Attempt: d.Attempt, Verdict: verdict, Reason: fault.From(err)})
}

func (m *Manager) greetForSession(s *liveSession, node string, d session.Dial) (*conn, *weftv1.LinkHello, error) {
	ctx, cancel := context.WithTimeout(s.ctx, 2*handshakeTimeout)
	defer cancel()
	hello := m.sessionHello(d.Hello, d.Path.Via)
	if d.Path.Kind == session.RDMA {
		return m.greetOverRDMA(ctx, s, node, d.Addresses, hello)
	}
	return m.greetOver(ctx, node, d.Path.Via, d.Addresses, hello)
}

// greetOver is greet through the relay via or, if that is "", at the addresses.
func (m *Manager) greetOver(ctx context.Context, node, via string, addresses []string, hello *weftv1.LinkHello) (*conn, *weftv1.LinkHello, error) {
	if via == "" {
		return m.greet(ctx, node, addresses, hello)
	}
	return m.exchange(ctx, node, m.relayedDials, hello, func() (*conn, error) { return m.connectThrough(ctx, node, via) })
}

// greet connects to a node and exchanges hellos. An error is a *fault.Error,
// and comes with the answer if that was a refusal.
func (m *Manager) greet(ctx context.Context, node string, addresses []string, hello *weftv1.LinkHello) (*conn, *weftv1.LinkHello, error) {
	slots := m.dials
	if isForRelay(hello.GetPurpose()) {
		slots = m.relayHops
	}
	return m.exchange(ctx, node, slots, hello, func() (*conn, error) { return m.connect(ctx, node, addresses) })
}

func (m *Manager) exchange(ctx context.Context, node string, slots *semaphore.Weighted, hello *weftv1.LinkHello, connect func() (*conn, error)) (*conn, *weftv1.LinkHello, error) {
	if err := m.cfg.Membership.Admit(node); err != nil {
		return nil, nil, err
	}
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, nil, fault.New(fault.Unreachable, "%v", err)
	}
	defer slots.Release(1)
	c, err := connect()
	if err != nil {
		return nil, nil, err
	}
	if err := m.admit(c); err != nil {
		c.close()
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, c.close)()

	if err := c.send(hello); err != nil {
		c.close()
		return nil, nil, unanswered(c, err)
	}
	answer, err := m.awaitAnswer(c, hello)
	if err != nil {
		c.close()
		return nil, answer, err
	}
	return c, answer, nil
}

// awaitAnswer reads the answer to a hello. A refusal comes with an error.
func (m *Manager) awaitAnswer(c *conn, hello *weftv1.LinkHello) (*weftv1.LinkHello, error) {
	answer := &weftv1.LinkHello{}
	if err := c.receive(answer); err != nil {
		return nil, unanswered(c, err)
	}
	if err := m.checkVersion(answer); err != nil {
		return nil, err
	}
	if answer.GetRefusal() != weftv1.LinkRefusal_LINK_REFUSAL_UNSPECIFIED {
		return answer, fault.New(fault.Unreachable, "%s", explain(hello, answer))
	}
	return answer, nil
}

func unanswered(c *conn, err error) error {
	return fault.New(fault.Unreachable, "%s: no answer to the hello: %v", c.raw.RemoteAddr(), err)
}

// connect tries all addresses at once, and returns the first connection on which
// the node proves its identity.
func (m *Manager) connect(ctx context.Context, node string, addresses []string) (*conn, error) {
	if len(addresses) == 0 {
		return nil, fault.New(fault.Unreachable, "it advertises no address")
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	type attempt struct {
		conn *conn
		err  error
	}
	attempts := make(chan attempt)
	for _, address := range addresses {
		go func() {
			c, err := m.connectTo(ctx, node, address)
			attempts <- attempt{c, err}
		}()
	}
	var winner *conn
	var causes []string
	for range addresses {
		switch a := <-attempts; {
		case a.err != nil:
			causes = append(causes, a.err.Error())
		case winner == nil:
			winner = a.conn
			cancel() // The rest now return at once.
		default:
			a.conn.close()
		}
	}
	if winner == nil {
		return nil, fault.New(fault.Unreachable, "%s", strings.Join(causes, "; "))
	}
	return winner, nil
}

func (m *Manager) connectTo(ctx context.Context, node, address string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c, err := m.authenticate(ctx, socket.(*net.TCPConn), "", tls.Client, m.clientTLS(node))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return c, nil
}

func (m *Manager) clientTLS(node string) *tls.Config {
	return m.cfg.Credentials.ClientTLS(func(id pki.Identity) error {
		if id.Role != pki.RoleNode || id.Name != node {
			return fmt.Errorf("the address leads to %s", id)
		}
		return nil
	})
}
