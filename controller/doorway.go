package controller

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/pki"
)

const (
	// maxConnections bounds those to the API. More wait in the kernel's backlog.
	maxConnections = 16384
	// handshakeTimeout is below an agent's, so no turn goes to one that has left.
	handshakeTimeout = 15 * time.Second
	// strangerStay is how long a connection with no certificate is kept.
	strangerStay = 10 * time.Second
)

// doorway is the server's TLS. It paces handshakes, audits bad certificates, and
// limits the stay of callers with none.
type doorway struct {
	credentials.TransportCredentials
	replica *replica
	// turns has an element for each handshake that is computing. A crowd thus
	// waits here, and not ahead of the streams in the queue for a CPU.
	turns chan struct{}
}

func newDoorway(r *replica) doorway {
	return doorway{credentials.NewTLS(r.config.Credentials.JoinableTLS()), r, make(chan struct{}, runtime.GOMAXPROCS(0))}
}

func (d doorway) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if _, inMemory := raw.(gatewayConn); inMemory {
		return raw, viaGateway{}, nil
	}
	paced := &pacedConn{Conn: raw, turns: d.turns, strain: d.replica.config.strain, deadline: time.Now().Add(handshakeTimeout)}
	defer paced.finish()
	conn, info, err := d.TransportCredentials.ServerHandshake(paced)
	if errors.Is(err, pki.ErrUntrusted) {
		ctx := peer.NewContext(context.Background(), &peer.Peer{Addr: raw.RemoteAddr()})
		d.replica.audit(ctx, "handshake", "", status.Error(codes.Unauthenticated, err.Error()))
	}
	if secure, ok := info.(credentials.TLSInfo); ok && len(secure.State.PeerCertificates) == 0 {
		time.AfterFunc(strangerStay, func() { _ = raw.Close() })
	}
	return conn, info, err
}

// pacedConn takes a turn after each read of a handshake, and gives it up before
// the next read or write. So a slow caller holds nobody up.
type pacedConn struct {
	net.Conn
	turns    chan struct{} // nil once the handshake is over
	strain   *strain
	deadline time.Time
	hasTurn  bool
}

func (c *pacedConn) Read(p []byte) (int, error) {
	c.yield()
	n, err := c.Conn.Read(p)
	if err != nil || c.turns == nil {
		return n, err
	}
	began := time.Now()
	select {
	case c.turns <- struct{}{}:
		c.hasTurn = true
	case <-time.After(time.Until(c.deadline)):
		n, err = 0, os.ErrDeadlineExceeded
	}
	c.strain.waited(time.Since(began))
	return n, err
}

func (c *pacedConn) Write(p []byte) (int, error) {
	c.yield()
	return c.Conn.Write(p)
}

func (c *pacedConn) yield() {
	if c.hasTurn {
		c.hasTurn = false
		<-c.turns
	}
}

func (c *pacedConn) finish() {
	c.yield()
	c.turns = nil
}
