package main

import (
	"context"
	"io"
	"net"
	"sync/atomic"
)

// wire forwards TCP connections until it is cut. From then on it carries nothing
// and closes nothing, like the cable of a host that has lost power.
type wire struct {
	listener net.Listener
	cut      atomic.Bool
}

// newWire returns a wire to target that lasts until ctx ends.
func newWire(ctx context.Context, target string) (*wire, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	w := &wire{listener: listener}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			go w.forward(ctx, near, far)
			go w.forward(ctx, far, near)
		}
	}()
	return w, nil
}

func (w *wire) address() string { return w.listener.Addr().String() }

func (w *wire) forward(ctx context.Context, to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if w.cut.Load() {
			<-ctx.Done()
			return
		}
		if _, unsent := to.Write(buffer[:n]); err != nil || unsent != nil {
			return
		}
	}
}
