package controller

import (
	"context"
	"net"
	"time"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"

	"github.com/weftfabric/weft/internal/telemetry"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// overloadShownFor outlasts the time between two scrapes.
const overloadShownFor = time.Minute

// metrics reads the replica's view at each scrape. Each label's values are fixed
// here or by the API's methods. docs/monitoring.md lists them.
type metrics struct {
	*replica
	calls  *grpcprometheus.ServerMetrics
	status *statusService
}

func newMetrics(r *replica) *metrics {
	return &metrics{replica: r, calls: grpcprometheus.NewServerMetrics(grpcprometheus.WithServerHandlingTimeHistogram()), status: &statusService{replica: r}}
}

func (m *metrics) serve(ctx context.Context, listener net.Listener) error {
	registry := telemetry.NewRegistry(m.config.Credentials, m.collect, m.calls, m.store.Commits, m.store.Failures)
	return telemetry.ServeMetrics(ctx, listener, registry, m.config.Log)
}

func (m *metrics) collect(s telemetry.Scrape) {
	inStep := m.store.Term() != nil
	s.Flag("weft_controller_etcd_connected", "Whether the replica is in step with etcd.", inStep)
	s.Flag("weft_controller_overloaded", "Whether the replica has been short of CPU in the last minute.", time.Since(m.config.strain.last()) < overloadShownFor)
	if !inStep {
		return // Its old view would hide the other replicas' from max().
	}
	found := m.status.survey()
	collectCounts(s, found.counts)
	s.Gauge("weft_controller_config_revision", "The revision of the configuration that is enabled.", float64(found.rollout.GetEnabledRevision()))
	s.Gauge("weft_controller_problems", "Problems that weft status finds.", float64(len(found.problems))+float64(found.omitted))
}

func collectCounts(s telemetry.Scrape, c *weftv1.FabricCounts) {
	for state, n := range map[string]uint32{"up": c.GetNodesUp(), "down": c.GetNodesDown(), "disabled": c.GetNodesDisabled()} {
		s.Gauge("weft_controller_nodes", "Nodes that have joined the fabric.", float64(n), "state", state)
	}
	for state, n := range map[string]uint32{"up": c.GetPathsUp(), "down": c.GetPathsDown()} {
		s.Gauge("weft_controller_paths", "Paths that agents sample.", float64(n), "state", state)
	}
	for kind, n := range map[weftv1.RouteKind]uint32{
		weftv1.RouteKind_ROUTE_KIND_TCP:   c.GetSessionsUp() - c.GetSessionsRelayed() - c.GetSessionsRdma(),
		weftv1.RouteKind_ROUTE_KIND_RELAY: c.GetSessionsRelayed(),
		weftv1.RouteKind_ROUTE_KIND_RDMA:  c.GetSessionsRdma(),
	} {
		s.Gauge("weft_controller_sessions", "Sessions that are up, by their latest route.", float64(n), "route", telemetry.Routes[kind])
	}
	s.Gauge("weft_controller_replicas", "Controllers that hold a lease in etcd.", float64(c.GetControllers()))
	s.Gauge("weft_controller_endpoints", "Endpoints and circuit listeners in the directory.", float64(c.GetEndpoints()))
	s.Gauge("weft_controller_segments", "Segments in the directory.", float64(c.GetSegments()))
	s.Gauge("weft_controller_segment_bytes", "The sum of the sizes of the segments in the directory.", float64(c.GetSegmentBytes()))
}
