// Package tcp makes links of stream sockets, in plaintext or under TLS. It is
// not API.
//
// A connection begins as a Conn, on which TLS and the agents' greeting block as
// usual. NewLink then takes its descriptor away from Go's poller, which would
// otherwise wake an idle thread for each packet while the link's user spins.
package tcp

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/link"
)

// A TLS record starts with its type, its version and the length of the rest.
const recordHeaderBytes = 5

func recordBodyBytes(header []byte) int { return int(binary.BigEndian.Uint16(header[3:])) }

// Conn is a connection for crypto/tls to run over. It never reads past the end
// of a TLS record, so plaintext may follow the last one.
type Conn struct {
	net.Conn
	tcp *net.TCPConn

	header     [recordHeaderBytes]byte
	headerRead int // bytes of the current record's header read so far
	bodyLeft   int // bytes of the current record's body still to read

	// records replaces the connection once a TLS link has been made of it.
	records *recordBuffer
}

// Wrap takes ownership of c.
func Wrap(c *net.TCPConn) *Conn { return &Conn{Conn: c, tcp: c} }

// Read reads from the current TLS record only.
func (c *Conn) Read(p []byte) (int, error) {
	if c.records != nil {
		return c.records.take(p)
	}
	if c.bodyLeft > 0 {
		n, err := c.Conn.Read(p[:min(len(p), c.bodyLeft)])
		c.bodyLeft -= n
		return n, err
	}
	n, err := c.Conn.Read(p[:min(len(p), recordHeaderBytes-c.headerRead)])
	c.headerRead += copy(c.header[c.headerRead:], p[:n])
	if c.headerRead == recordHeaderBytes {
		c.headerRead, c.bodyLeft = 0, recordBodyBytes(c.header[:])
	}
	return n, err
}

// Write writes TLS records.
func (c *Conn) Write(p []byte) (int, error) {
	if c.records != nil {
		return c.records.put(p)
	}
	return c.Conn.Write(p)
}

// NewLink turns c into a link, and closes c whether or not it succeeds. secure
// is the TLS connection that runs over c, with its handshake done, or nil to go
// on in plaintext. The caller must use neither afterwards. The configuration of
// secure should set DynamicRecordSizingDisabled, or the link starts out slow.
func NewLink(c *Conn, secure *tls.Conn) (link.Link, error) {
	defer c.tcp.Close()
	if c.headerRead != 0 || c.bodyLeft != 0 {
		return nil, errors.New("the handshake stopped in the middle of a TLS record")
	}
	fd, err := duplicate(c.tcp)
	if err != nil {
		return nil, fmt.Errorf("take over the connection to %s: %w", c.RemoteAddr(), err)
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // it only tunes latency
	s, err := newSocket(fd, link.TCP, c.RemoteAddr().String())
	if err != nil {
		return nil, err
	}
	s.backlog = newBacklog(fd)
	if secure == nil {
		return s, nil
	}
	c.records = newRecordBuffer()
	return &tlsLink{socket: s, conn: secure, records: c.records, mayHold: true}, nil
}

func duplicate(c *net.TCPConn) (int, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return -1, err
	}
	var fd int
	var dupErr error
	if err := raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return -1, err
	}
	return fd, dupErr
}

// Pair returns the two ends of a link inside this process.
func Pair() (a, b link.Link, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	first, err := newSocket(fds[0], link.Unix, "self")
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(fds[1]))
	}
	second, err := newSocket(fds[1], link.Unix, "self")
	if err != nil {
		return nil, nil, errors.Join(err, first.Close())
	}
	return first, second, nil
}
