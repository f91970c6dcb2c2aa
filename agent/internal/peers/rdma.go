package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// proofTimeout bounds the wait for a new link's first byte. It leaves time to try
// several ports before a session without a link ends.
const proofTimeout = 700 * time.Millisecond

// RDMA makes this node's RDMA links.
type RDMA interface {
	// Ports returns those that are usable now, best first, or says why there is none.
	Ports() ([]RDMAPort, error)
}

// An RDMAPort begins a link.
type RDMAPort interface {
	fmt.Stringer
	Offer() (RDMAOffer, error)
}

// An RDMAOffer is a link that does not know its far end yet.
type RDMAOffer interface {
	// Params are for the far end's Connect.
	Params() []byte
	// Connect closes the offer if it fails.
	Connect(theirs []byte) (link.Link, error)
	// Close is in place of Connect.
	Close() error
}

// rdmaPorts is RDMA.Ports under the configuration.
func (m *Manager) rdmaPorts() ([]RDMAPort, error) {
	switch {
	case m.cfg.Membership.RDMA() == fabricconfig.RDMAOff:
		return nil, fault.New(fault.Unreachable, "links.rdma is off in the configuration of %s", m.node)
	case m.cfg.RDMA == nil:
		return nil, fault.New(fault.Unreachable, "%s has no RDMA", m.node)
	}
	ports, err := m.cfg.RDMA.Ports()
	if err != nil {
		return nil, m.lacksRDMA(err)
	}
	return ports, nil
}

// lacksRDMA names this node, since both ends show the text.
func (m *Manager) lacksRDMA(err error) *fault.Error {
	return fault.New(fault.Unreachable, "%s: %v", m.node, err)
}

// pairing returns the dialler's port and the listener's rail for a session that
// has had so many failures. It tries ports of the same rank first, as they are
// usually cabled together, and then every other pair.
func pairing(failures uint32, ports int) (port int, rail uint32) {
	n := uint32(ports)
	return int(failures % n), failures%n + failures/n
}

// greetOverRDMA is greet for a connection that is to bring an RDMA link. Bytes
// have crossed that link both ways before the session hears of it, so a port that
// leads nowhere disturbs no working link.
func (m *Manager) greetOverRDMA(ctx context.Context, s *liveSession, node string, addresses []string, hello *weftv1.LinkHello) (*conn, *weftv1.LinkHello, error) {
	ports, err := m.rdmaPorts()
	if err != nil {
		return nil, nil, err
	}
	port, rail := pairing(s.rdmaFailures.Load(), len(ports))
	hello.Rdma = &weftv1.RdmaOffer{Rail: rail}
	c, answer, err := m.greet(ctx, node, addresses, hello)
	if err != nil {
		if answer.GetRefusal() == weftv1.LinkRefusal_LINK_REFUSAL_KIND {
			s.rdmaFailures.Add(1)
		}
		return nil, answer, err
	}
	defer context.AfterFunc(ctx, c.close)()
	if err = m.takeOffer(ctx, c, ports[port], answer.GetRdma()); err != nil {
		s.rdmaFailures.Add(1)
		answer, err = nil, fault.New(fault.Unreachable, "%s on %s: %v", m.node, ports[port], err)
	} else if answer, err = m.awaitAnswer(c, hello); err == nil {
		return c, answer, nil
	}
	c.close()
	c.dropRDMA()
	return nil, answer, err
}

// takeOffer is the dialler's part in making c.rdma.
func (m *Manager) takeOffer(ctx context.Context, c *conn, port RDMAPort, theirs *weftv1.RdmaOffer) error {
	mine, err := port.Offer()
	if err != nil {
		return err
	}
	offer := &weftv1.RdmaOffer{Parameters: mine.Params()}
	if err := c.connectRDMA(mine, theirs); err != nil {
		return err
	}
	if err := c.send(offer); err != nil {
		return err
	}
	if err := awaitProof(ctx, c.rdma); err != nil {
		return err
	}
	return cmp.Or(sendProof(ctx, c.rdma), c.raw.SetDeadline(time.Now().Add(handshakeTimeout)))
}

// acceptRDMA serves a hello that asks for RDMA.
func (m *Manager) acceptRDMA(c *conn, hello *weftv1.LinkHello) {
	defer c.dropRDMA()
	mine, err := m.offerOn(c, hello.GetRdma().GetRail())
	if err != nil {
		m.refuseKind(c, err)
		return
	}
	// The dialler reports a failure from here on.
	answer := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_SESSION)
	answer.Rdma = &weftv1.RdmaOffer{Parameters: mine.Params()}
	var theirs weftv1.RdmaOffer
	if c.send(answer) != nil || c.receive(&theirs) != nil {
		_ = mine.Close()
		return
	}
	if err := c.connectRDMA(mine, &theirs); err != nil {
		m.warn(c.raw.RemoteAddr(), err)
		return
	}
	if sendProof(m.ctx, c.rdma) == nil && awaitProof(m.ctx, c.rdma) == nil && c.raw.SetDeadline(time.Now().Add(handshakeTimeout)) == nil {
		m.negotiate(c, hello, 0)
	}
}

func (m *Manager) offerOn(c *conn, rail uint32) (RDMAOffer, error) {
	if c.via != "" {
		return nil, fault.New(fault.Invalid, "an RDMA link cannot be set up through a relay")
	}
	ports, err := m.rdmaPorts()
	if err != nil {
		return nil, err
	}
	offer, err := ports[rail%uint32(len(ports))].Offer()
	if err != nil {
		return nil, m.lacksRDMA(err)
	}
	return offer, nil
}

func (c *conn) connectRDMA(mine RDMAOffer, theirs *weftv1.RdmaOffer) error {
	l, err := mine.Connect(theirs.GetParameters())
	if err != nil {
		return err
	}
	c.rdma = l
	return nil
}

// dropRDMA closes c's RDMA link, unless a session has taken it.
func (c *conn) dropRDMA() {
	if c.rdma != nil {
		_ = c.rdma.Close()
		c.rdma = nil
	}
}

func sendProof(ctx context.Context, l link.Link) error {
	unsent := [][]byte{{1}}
	return awaitLink(ctx, l, link.Writable, func() (bool, error) {
		if unsent != nil {
			if n, err := l.Write(unsent); n == 0 || err != nil {
				return false, err
			}
			unsent = nil
		}
		return l.Flush()
	})
}

func awaitProof(ctx context.Context, l link.Link) error {
	into := [][]byte{{0}}
	return awaitLink(ctx, l, link.Readable, func() (bool, error) {
		n, err := l.Read(into)
		return n > 0, err
	})
}

// awaitLink calls try whenever a condition may hold, until it is done.
func awaitLink(ctx context.Context, l link.Link, when link.Interest, try func() (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	for {
		late := ctx.Err() != nil // before the last try, in case this process was the slow one
		if done, err := try(); done || err != nil {
			return err
		}
		if late {
			return errors.New("nothing crosses the new link to " + l.Addr() + ": check that the two ports are on one network, with one P_Key and MTU")
		}
		woken, wake := context.WithCancel(ctx)
		err := l.Notify(when, wake)
		if err == nil {
			<-woken.Done()
		}
		if wake(); err != nil {
			return err
		}
	}
}
