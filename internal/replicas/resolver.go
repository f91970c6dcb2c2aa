package replicas

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/resolver"
)

const (
	scheme        = "weft"
	lookupTimeout = 2 * time.Second
	// Names are looked up again when a connection fails, but no sooner than
	// leastInterval, and in any case after mostInterval.
	leastInterval = time.Second
	mostInterval  = time.Minute
)

type lookupFunc func(ctx context.Context, host string) ([]string, error)

type target struct {
	host, port string
	// found is the last answer. It outlasts an outage of DNS.
	found []string
}

// builder resolves several names at once, which gRPC's own DNS resolver cannot,
// and without its 30 s between two look-ups.
type builder struct {
	targets []target
	lookup  lookupFunc
}

func (builder) Scheme() string { return scheme }

func (b builder) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, cancel := context.WithCancel(context.Background())
	w := &watcher{targets: slices.Clone(b.targets), lookup: b.lookup, conn: conn, again: make(chan struct{}, 1), stop: cancel}
	go w.run(ctx)
	return w, nil
}

type watcher struct {
	targets []target
	lookup  lookupFunc
	conn    resolver.ClientConn
	again   chan struct{}
	stop    context.CancelFunc
}

func (w *watcher) ResolveNow(resolver.ResolveNowOptions) {
	select {
	case w.again <- struct{}{}:
	default:
	}
}

func (w *watcher) Close() { w.stop() }

func (w *watcher) run(ctx context.Context) {
	for {
		w.resolve(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(leastInterval):
		}
		select {
		case <-ctx.Done():
			return
		case <-w.again:
		case <-time.After(mostInterval):
		}
	}
}

func (w *watcher) resolve(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	failures := make([]error, len(w.targets))
	var lookups sync.WaitGroup
	for i := range w.targets {
		lookups.Go(func() {
			var found []string
			if found, failures[i] = w.lookup(ctx, w.targets[i].host); failures[i] == nil {
				w.targets[i].found = found
			}
		})
	}
	lookups.Wait()

	var state resolver.State
	for _, t := range w.targets {
		for _, ip := range t.found {
			state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: net.JoinHostPort(ip, t.port)}}})
		}
	}
	if len(state.Endpoints) > 0 {
		_ = w.conn.UpdateState(state) // Round robin refuses only an empty list.
		return
	}
	w.conn.ReportError(errors.Join(failures...))
	w.ResolveNow(resolver.ResolveNowOptions{})
}
