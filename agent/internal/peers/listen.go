package peers

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// acceptPause follows a failure to accept, such as a shortage of descriptors.
const acceptPause = 50 * time.Millisecond

func (m *Manager) listen() {
	handshakes := semaphore.NewWeighted(maxHandshakes)
	for handshakes.Acquire(m.ctx, 1) == nil {
		release := releaser(handshakes)
		socket, err := m.cfg.Listener.AcceptTCP()
		if err != nil {
			release()
			m.warn(m.cfg.Listener.Addr(), err)
			select {
			case <-m.ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		m.tasks.Go(func() {
			defer release()
			m.warn(socket.RemoteAddr(), m.accept(socket, "", release))
		})
	}
}

// releaser returns a function that gives back one slot, however often it is called.
func releaser(slots *semaphore.Weighted) func() { return sync.OnceFunc(func() { slots.Release(1) }) }

// warn logs err, if any, at a rate that strangers cannot fill the log with.
func (m *Manager) warn(address net.Addr, err error) {
	if err != nil && m.ctx.Err() == nil {
		m.warnings.Do(func() { m.cfg.Log.Warn("connection not accepted", "address", address.String(), "error", err) })
	}
}

// accept serves one connection, which the relay via forwards unless that is "".
// It calls greeted before anything that is not bounded by handshakeTimeout.
func (m *Manager) accept(socket *net.TCPConn, via string, greeted func()) error {
	c, err := m.authenticate(m.ctx, socket, via, tls.Server, m.cfg.Credentials.ServerTLS())
	if err != nil {
		return m.stranger(err)
	}
	defer c.closeWith(m.ctx)()
	var hello weftv1.LinkHello
	if err := c.receive(&hello); err != nil {
		return m.stranger(err)
	}
	if err := m.checkVersion(&hello); err != nil {
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_VERSION)
		return err
	}
	// The later configuration may be the one that admits the peer.
	inStep := !m.comparesConfigurations(c.peer, &hello) || m.catchUp(&hello)
	c.relaying = isForRelay(hello.GetPurpose())
	if c.relaying && (via != "" || !m.cfg.Membership.IsRelay()) {
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_NOT_A_RELAY)
		return nil
	}
	if err := m.admit(c); err != nil {
		m.drops.source.Add(1)
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_NOT_ADMITTED)
		return err
	}
	switch purpose := hello.GetPurpose(); {
	case !inStep:
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_CONFIGURATION)
	case c.relaying:
		greeted()
		m.serveAsRelay(c, &hello)
	case m.handlers[purpose] != nil:
		greeted()
		m.handle(c, purpose)
	case purpose == weftv1.LinkPurpose_LINK_PURPOSE_SESSION && c.peer != m.node:
		if hello.GetRdma() != nil {
			m.acceptRDMA(c, &hello)
		} else {
			m.negotiate(c, &hello, 0)
		}
	default:
		m.drops.source.Add(1)
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_PURPOSE)
	}
	return nil
}

// stranger counts a connection that brought no hello from a node, unless the
// dialler only hung up, as it does on all of a peer's addresses but one.
func (m *Manager) stranger(err error) error {
	if hungUp(err) {
		return nil
	}
	m.drops.source.Add(1)
	return err
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
