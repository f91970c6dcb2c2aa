package management

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

const (
	// lengthBytes precede each datagram on a line: a little-endian u16.
	lengthBytes = 2
	// maxLines bounds the lines that an agent has dialled.
	maxLines = 1024
	// lineIdle is how long the dialler keeps a line that brings nothing. The
	// listener waits twice that, so as not to close one under a request.
	lineIdle = 10 * time.Second
)

// A Dialer connects over one path to a node that has proved its identity. Its
// error is a *fault.Error.
type Dialer func(ctx context.Context, to Path) (net.Conn, error)

// lines is the Transport over connections. Each path has one, shared by all its
// queries. Requests go only the way it was dialled, so each direction is tested
// by itself.
type lines struct {
	dial    Dialer
	receive Receiver

	mu      sync.Mutex
	byPath  map[Path]*line // nil once closed
	running sync.WaitGroup
}

type line struct {
	// ready closes once conn or err is set.
	ready  chan struct{}
	conn   net.Conn
	err    error
	cancel context.CancelFunc
}

func (ls *lines) Open(ctx context.Context, to Path) error {
	l, err := ls.find(to)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-l.ready:
		return l.err
	}
}

func (ls *lines) find(to Path) (*line, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch l := ls.byPath[to]; {
	case l != nil:
		return l, nil
	case ls.byPath == nil:
		return nil, fault.New(fault.Closed, "the agent is shutting down: try again once it is back")
	case len(ls.byPath) >= maxLines:
		return nil, fault.New(fault.Limit, "the agent is querying over %d paths: try again in %v", maxLines, lineIdle)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &line{ready: make(chan struct{}), cancel: cancel}
	ls.byPath[to] = l
	ls.running.Go(func() {
		defer cancel()
		conn, err := ls.dial(ctx, to)
		ls.mu.Lock()
		l.conn, l.err = conn, err
		ls.mu.Unlock()
		if err != nil {
			ls.forget(to, l) // before its users hear, so that their next try dials
			close(l.ready)
			return
		}
		close(l.ready)
		defer ls.forget(to, l)
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		readLine(to.Node, conn, lineIdle, ls.receive)
	})
	return l, nil
}

func (ls *lines) forget(to Path, l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byPath[to] == l {
		delete(ls.byPath, to)
	}
}

// connected returns the path's line, unless it is gone or still being dialled.
func (ls *lines) connected(to Path) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byPath[to]; l != nil && l.conn != nil {
		return l
	}
	return nil
}

func (ls *lines) Send(to Path, datagram []byte) {
	if l := ls.connected(to); l != nil {
		writeLine(l.conn, datagram)
	}
}

func (ls *lines) Drop(to Path) {
	if l := ls.connected(to); l != nil {
		ls.forget(to, l)
		l.cancel()
	}
}

func (ls *lines) close() {
	ls.mu.Lock()
	for _, l := range ls.byPath {
		l.cancel()
	}
	ls.byPath = nil
	ls.mu.Unlock()
	ls.running.Wait()
}

// readLine passes on datagrams until the line fails, idles or loses its framing.
func readLine(from string, conn net.Conn, idle time.Duration, receive Receiver) {
	reply := func(datagram []byte) { writeLine(conn, datagram) }
	var length [lengthBytes]byte
	for conn.SetReadDeadline(time.Now().Add(idle)) == nil {
		if _, err := io.ReadFull(conn, length[:]); err != nil {
			return
		}
		n := binary.LittleEndian.Uint16(length[:])
		if n > maxDatagramBytes {
			return
		}
		b := takeBuffer() // only now, so that an idle line holds none
		_, err := io.ReadFull(conn, b[:n])
		if err == nil {
			receive(from, b[:n], reply)
		}
		if b.release(); err != nil {
			return
		}
	}
}

// writeLine closes the line if it fails, since part of the datagram may have gone.
func writeLine(conn net.Conn, datagram []byte) {
	b := takeBuffer()
	defer b.release()
	_ = conn.SetWriteDeadline(time.Now().Add(queryTimeout)) // if this fails, so does Write
	if _, err := conn.Write(append(binary.LittleEndian.AppendUint16(b[:0], uint16(len(datagram))), datagram...)); err != nil {
		_ = conn.Close()
	}
}
