package local

import (
	"context"
	"net"
)

// Dialer opens a connection to an agent, on which the Preface is still to be sent.
type Dialer func(context.Context) (*net.UnixConn, error)

type dialerKey struct{}

// WithDialer returns a context with which weft.Attach uses dial and no socket
// path. It keeps that choice out of the library's API.
func WithDialer(ctx context.Context, dial Dialer) context.Context {
	return context.WithValue(ctx, dialerKey{}, dial)
}

// DialerOf returns what WithDialer set, or nil.
func DialerOf(ctx context.Context) Dialer {
	dial, _ := ctx.Value(dialerKey{}).(Dialer)
	return dial
}
