package uplink

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc"
)

// line is a connection to the controllers that can be made afresh.
type line struct {
	dial func() (*grpc.ClientConn, error)

	mu     sync.Mutex
	conn   *grpc.ClientConn
	closed bool
}

func (l *line) present() *grpc.ClientConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn
}

func (l *line) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return l.present().Invoke(ctx, method, request, response, options...)
}

func (l *line) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return l.present().NewStream(ctx, desc, method, options...)
}

// redial fails the calls that are under way.
func (l *line) redial() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	conn, err := l.dial()
	if err != nil {
		return err
	}
	if l.conn != nil {
		_ = l.conn.Close()
	}
	l.conn = conn
	return nil
}

func (l *line) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.conn.Close()
}

// Redial makes new connections to the controllers, which judge a node by the
// certificate that its connection was made with.
func (u *Uplink) Redial() error { return u.conn.redial() }
