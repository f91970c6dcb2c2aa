package peers

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp"
	"github.com/weftfabric/weft/internal/pki"
)

const (
	// handshakeTimeout bounds the time from connecting to having a link.
	handshakeTimeout = 2 * time.Second
	// maxHandshakes bounds the connections being accepted, and the peers being
	// dialled, each.
	maxHandshakes = 256
	// maxMessageBytes bounds the messages of link.proto.
	maxMessageBytes = 4 << 10
)

// conn is a TLS connection to another agent that is not yet a link.
type conn struct {
	socket *net.TCPConn
	raw    *tcp.Conn
	secure *tls.Conn
	// reader takes one TLS record at a time, and only when it needs more, so it
	// holds nothing that follows the last message.
	reader *bufio.Reader
	// peer is the node in the other end's certificate.
	peer string
	// via is the relay that forwards the connection, or "".
	via string
	// relaying is true if this agent accepted the connection as a relay.
	relaying bool
	admitted *admitted
	// rdma is the link that the connection has set up, until a session takes it.
	// close leaves it alone, as only the goroutine of the handshake may touch it.
	rdma link.Link
}

// authenticate runs the TLS handshake as side, which is tls.Client or
// tls.Server. It closes socket if that fails.
func (m *Manager) authenticate(ctx context.Context, socket *net.TCPConn, via string, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) (*conn, error) {
	config.DynamicRecordSizingDisabled = true
	c := &conn{socket: socket, raw: tcp.Wrap(socket), via: via, admitted: &m.admitted}
	c.secure = side(c.raw, config)
	c.reader = bufio.NewReader(c.secure)
	err := errors.Join(c.raw.SetDeadline(time.Now().Add(handshakeTimeout)), c.secure.HandshakeContext(ctx))
	if err == nil {
		c.peer, err = peerNode(c.secure)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func peerNode(secure *tls.Conn) (string, error) {
	id, err := pki.PeerIdentity(secure.ConnectionState())
	if err == nil && id.Role != pki.RoleNode {
		err = fmt.Errorf("%s is not a node", id)
	}
	return id.Name, err
}

// send writes a message as one TLS record. Many goroutines may call it.
func (c *conn) send(message proto.Message) error {
	var b bytes.Buffer
	if _, err := protodelim.MarshalTo(&b, message); err != nil {
		return err
	}
	_, err := c.secure.Write(b.Bytes())
	return err
}

func (c *conn) receive(message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxMessageBytes}.UnmarshalFrom(c.reader, message)
}

// close does not affect a link that has been made of c.
func (c *conn) close() {
	_ = c.raw.Close()
	c.admitted.forget(c)
}

// unwrap ends c, and returns its socket for what follows the last message.
func (c *conn) unwrap() *net.TCPConn {
	c.admitted.forget(c)
	return c.socket
}

// closeWith closes c when ctx ends or the function returned is called.
func (c *conn) closeWith(ctx context.Context) func() {
	stop := context.AfterFunc(ctx, c.close)
	return func() {
		stop()
		c.close()
	}
}
