package peers

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// dialSession performs a Dial. ctx ends with the session.
func (m *Manager) dialSession(ctx context.Context, node string, d session.Dial) {
	c, answer, err := m.greet(ctx, node, d.Addresses, m.sessionHello(d.Hello))
	verdict := verdictOf(answer.GetRefusal())
	if err == nil {
		defer c.closeWith(ctx)()
		switch {
		case answer.GetSourceIncarnation() != d.Hello.Target:
			verdict = session.WrongIncarnation
		case answer.GetEpoch() != d.Hello.Epoch:
			verdict = session.LeftEpoch
		default:
			m.negotiate(c, answer, true)
			return
		}
		m.countRejection(verdict)
		err = fault.New(fault.Unreachable, "it answered for another session")
	}
	m.deliver(node, session.DialFailed{Epoch: d.Hello.Epoch, Verdict: verdict, Reason: fault.From(err)})
}

// greet connects to a node and exchanges hellos. An error is a *fault.Error,
// and comes with the answer if that was a refusal.
func (m *Manager) greet(ctx context.Context, node string, addresses []string, hello *weftv1.LinkHello) (*conn, *weftv1.LinkHello, error) {
	if err := m.dials.Acquire(ctx, 1); err != nil {
		return nil, nil, fault.New(fault.Unreachable, "%v", err)
	}
	defer m.dials.Release(1)
	c, err := m.connect(ctx, node, addresses)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, c.close)()

	answer := &weftv1.LinkHello{}
	if err = c.send(hello); err == nil {
		err = c.receive(answer)
	}
	if err != nil {
		c.close()
		return nil, nil, fault.New(fault.Unreachable, "%s: no answer to the hello: %v", c.raw.RemoteAddr(), err)
	}
	if err := m.checkVersion(answer); err != nil {
		c.close()
		return nil, nil, err
	}
	if refusal := answer.GetRefusal(); refusal != weftv1.LinkRefusal_LINK_REFUSAL_UNSPECIFIED {
		c.close()
		return nil, answer, fault.New(fault.Unreachable, "its agent answered %v", refusal)
	}
	return c, answer, nil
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
	config := m.cfg.Credentials.ClientTLS(func(id pki.Identity) error {
		if id.Role != pki.RoleNode || id.Name != node {
			return fmt.Errorf("the address leads to %s", id)
		}
		return nil
	})
	c, err := authenticate(ctx, socket.(*net.TCPConn), tls.Client, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return c, nil
}
