package controller

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weftfabric/weft/controller/internal/store"
)

type metrics struct {
	registry *prometheus.Registry
	calls    *grpcprometheus.ServerMetrics
}

func newMetrics(r *replica) *metrics {
	gauge := func(name, help string, labels prometheus.Labels, count func(*store.View) int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() (n float64) {
			r.store.Read(func(v *store.View) { n = float64(count(v)) })
			return n
		})
	}
	nodes := func(state string, down bool) prometheus.Collector {
		return gauge("weft_controller_nodes", "Members of the fabric.", prometheus.Labels{"state": state}, func(v *store.View) (n int) {
			for _, node := range v.Nodes() {
				if node.Down == down {
					n++
				}
			}
			return n
		})
	}
	m := &metrics{
		registry: prometheus.NewRegistry(),
		calls:    grpcprometheus.NewServerMetrics(grpcprometheus.WithServerHandlingTimeHistogram()),
	}
	m.registry.MustRegister(
		m.calls,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		nodes("up", false),
		nodes("down", true),
		gauge("weft_controller_directory_entries", "Published segments and endpoints.", nil, (*store.View).CountEntries),
	)
	return m
}

func (m *metrics) serve(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
