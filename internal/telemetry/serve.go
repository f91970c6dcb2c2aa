// Package telemetry serves a daemon's metrics and profiles, and has the metrics
// that both daemons share.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

const (
	// maxScrapes is how many scrapes may be under way. More get status 503.
	maxScrapes = 4
	// maxConnections keeps callers, who are not authenticated, from using up descriptors.
	maxConnections = 64
	requestTimeout = 10 * time.Second
)

// ServeMetrics serves /metrics until ctx ends, and closes the listener.
func ServeMetrics(ctx context.Context, listener net.Listener, registry *prometheus.Registry, log *slog.Logger) error {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}))
	log.Info("serving metrics", "address", listener.Addr().String())
	return serve(ctx, listener, routes)
}

// ServeProfiles serves /debug/pprof/ until ctx ends, and closes the listener.
func ServeProfiles(ctx context.Context, listener net.Listener, log *slog.Logger) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /debug/pprof/", pprof.Index)
	routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	log.Info("serving profiles", "address", listener.Addr().String())
	return serve(ctx, listener, routes)
}

func serve(ctx context.Context, listener net.Listener, routes http.Handler) error {
	// A timed profile extends its own deadline.
	server := &http.Server{Handler: routes, ReadHeaderTimeout: requestTimeout, IdleTimeout: requestTimeout, WriteTimeout: requestTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
