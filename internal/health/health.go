// Package health answers a supervisor's probes of a daemon.
package health

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

const requestTimeout = 5 * time.Second

// Start serves /livez and /readyz over plain HTTP until stop is called. With an
// empty address it serves nothing. The daemon is ready while ready says so and ctx
// has not ended; whyNot is the answer when ready says no.
func Start(ctx context.Context, address string, ready func() bool, whyNot string) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve probes (give --health-listen a free host:port): %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { answer(w, "") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case ctx.Err() != nil:
			answer(w, "stopping")
		case !ready():
			answer(w, whyNot)
		default:
			answer(w, "")
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // If it fails, so do the probes.
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

func answer(w http.ResponseWriter, problem string) {
	if problem != "" {
		http.Error(w, problem, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}
