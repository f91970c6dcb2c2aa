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
	"golang.org/x/time/rate"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// acceptPause follows a failure to accept, such as a shortage of descriptors.
const acceptPause = 50 * time.Millisecond

func (m *Manager) listen() {
	handshakes := semaphore.NewWeighted(maxHandshakes)
	// Strangers can cause these warnings, so they must not fill the log.
	warnings := rate.Sometimes{First: 10, Interval: 10 * time.Second}
	warn := func(address net.Addr, err error) {
		if m.ctx.Err() == nil {
			warnings.Do(func() { m.cfg.Log.Warn("connection not accepted", "address", address.String(), "error", err) })
		}
	}
	for handshakes.Acquire(m.ctx, 1) == nil {
		release := sync.OnceFunc(func() { handshakes.Release(1) })
		socket, err := m.cfg.Listener.AcceptTCP()
		if err != nil {
			release()
			warn(m.cfg.Listener.Addr(), err)
			select {
			case <-m.ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		m.tasks.Go(func() {
			defer release()
			if err := m.accept(socket, release); err != nil {
				warn(socket.RemoteAddr(), err)
			}
		})
	}
}

// accept serves one connection. It calls greeted before anything that is not
// bounded by handshakeTimeout.
func (m *Manager) accept(socket *net.TCPConn, greeted func()) error {
	c, err := authenticate(m.ctx, socket, tls.Server, m.cfg.Credentials.ServerTLS())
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
	switch purpose := hello.GetPurpose(); {
	case m.handlers[purpose] != nil:
		greeted()
		m.handle(c, purpose)
	case purpose == weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT: // management.go
		greeted()    // management.go
		m.respond(c) // management.go
	case purpose == weftv1.LinkPurpose_LINK_PURPOSE_SESSION && c.peer != m.node:
		m.negotiate(c, &hello, false)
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
