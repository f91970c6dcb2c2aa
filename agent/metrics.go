package agent

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weftfabric/weft/agent/internal/peers"
	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
	"github.com/weftfabric/weft/internal/telemetry"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// roundTripPatience is how long a scrape waits for round trips. A later one is
// seen by the next.
const roundTripPatience = 100 * time.Millisecond

// metrics reads the agent's counters at each scrape. Each label's values are fixed
// here, but for the node's own name. docs/monitoring.md lists them.
type metrics struct {
	*fabric
	// measuring keeps frequent scrapes from loading the links.
	measuring rate.Sometimes
}

func startMetrics(config Config, f *fabric) (func(context.Context) error, error) {
	if config.MetricsListen == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", config.MetricsListen)
	if err != nil {
		return nil, fmt.Errorf("serve metrics (give --metrics-listen a free host:port): %w", err)
	}
	m := &metrics{fabric: f, measuring: rate.Sometimes{Interval: time.Second}}
	registry := telemetry.NewRegistry(f.Credentials(), m.collect)
	return func(ctx context.Context) error { return telemetry.ServeMetrics(ctx, listener, registry, config.Log) }, nil
}

func (m *metrics) collect(s telemetry.Scrape) {
	m.measuring.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), roundTripPatience)
		defer cancel()
		m.MeasureRoundTrips(ctx)
	})
	now := m.snapshot()
	collectSessions(s, now.sessions)
	m.collectLinks(s, now.totals)
	collectQuotas(s, now.quotas)
	m.collectHost(s, now.clients)
	m.collectUplink(s)
}

func collectSessions(s telemetry.Scrape, sessions []peers.SessionTraffic) {
	counts, trips := map[weftv1.RouteKind]int{}, map[weftv1.RouteKind][]time.Duration{}
	var streams, queued int
	for _, live := range sessions {
		kind := live.Route.GetKind()
		counts[kind]++
		if live.Route != nil && live.Stats.RoundTrip > 0 {
			trips[kind] = append(trips[kind], live.Stats.RoundTrip)
		}
		streams, queued = streams+live.Stats.Streams, queued+live.Stats.QueuedBytes
	}
	for kind, route := range telemetry.Routes {
		s.Gauge("weft_agent_sessions", "Sessions with other nodes, by the route that carries them.", float64(counts[kind]), "route", route)
		if sorted := slices.Sorted(slices.Values(trips[kind])); len(sorted) > 0 {
			s.Gauge("weft_agent_round_trip_median_seconds", "The median of the sessions' latest round trips.", sorted[len(sorted)/2].Seconds(), "route", route)
			s.Gauge("weft_agent_round_trip_max_seconds", "The longest of the sessions' latest round trips.", sorted[len(sorted)-1].Seconds(), "route", route)
		}
	}
	s.Gauge("weft_agent_streams", "Channels, circuits and imports that sessions with other nodes carry.", float64(streams))
	s.Gauge("weft_agent_link_queued_bytes", "Bytes that peers have yet to acknowledge.", float64(queued))
}

func (m *metrics) collectLinks(s telemetry.Scrape, totals peers.Totals) {
	s.Counter("weft_agent_link_sent_bytes_total", "Bytes that sessions have sent to other nodes.", float64(totals.BytesSent))
	s.Counter("weft_agent_link_received_bytes_total", "Bytes that sessions have received from other nodes.", float64(totals.BytesReceived))
	s.Counter("weft_agent_rdma_operations_total", "Gets, puts and atomics of this node that an RDMA device performed.", float64(totals.HardwareOps))
	s.Counter("weft_agent_session_resumes_total", "Links that came up after their session's first.", float64(totals.Resumes))
	for cause, n := range m.Ends() {
		s.Counter("weft_agent_session_ends_total", "Sessions that have ended, by the cause that this agent first saw.", float64(n), "cause", session.Cause(cause).String())
	}
	drops := m.Drops()
	for reason, n := range map[string]uint64{"version": drops.WrongVersion, "source": drops.WrongSource, "epoch": drops.WrongEpoch} {
		s.Counter("weft_agent_link_rejections_total", "Connections turned away, by what was wrong with them.", float64(n), "reason", reason)
	}
}

func collectQuotas(s telemetry.Scrape, report quota.Report) {
	for r := range quota.Resources {
		var most int64
		for _, identity := range report.Identities {
			most = max(most, identity.Used[r])
		}
		name := r.Describe().Name
		s.Counter("weft_agent_quota_refusals_total", "Requests that a quota has refused.", float64(report.Refusals[r]), "quota", name)
		s.Gauge("weft_agent_quota_usage_ratio", "The largest share of a quota that one identity uses.", float64(most)/float64(max(1, report.Limits[r])), "quota", name)
	}
}

func (m *metrics) collectHost(s telemetry.Scrape, clients int) {
	var segments, bytes, imports, endpoints float64
	for _, entry := range m.host.Directory() {
		if entry.Kind == local.KindSegment {
			segments, bytes, imports = segments+1, bytes+float64(entry.Size), imports+float64(entry.Importers)
		} else {
			endpoints++
		}
	}
	s.Gauge("weft_agent_clients", "Attached clients.", float64(clients))
	s.Gauge("weft_agent_endpoints", "Published endpoints and circuit listeners.", endpoints)
	s.Gauge("weft_agent_segments", "Published segments.", segments)
	s.Gauge("weft_agent_segment_bytes", "The sum of the published segments' sizes.", bytes)
	s.Gauge("weft_agent_segment_imports", "Imports of the published segments.", imports)
	s.Counter("weft_agent_local_bytes_total", "Bytes of ring cells that clients on this host have written to each other.", float64(m.host.LocalTraffic()))
}

func (m *metrics) collectUplink(s telemetry.Scrape) {
	uplink := m.uplink.Stats()
	revision, _ := m.members.Stamp()
	s.Flag("weft_agent_controller_connected", "Whether a controller has admitted the agent's stream.", uplink.Attached)
	s.Counter("weft_agent_controller_connections_total", "Streams that a controller has admitted.", float64(uplink.Attachments))
	s.Gauge("weft_agent_event_backlog", "Events that no controller has stored yet.", float64(uplink.Backlog))
	s.Counter("weft_agent_events_dropped_total", "Events pushed out of a full backlog.", float64(uplink.Dropped))
	s.Gauge("weft_agent_config_revision", "The revision of the configuration that the agent has enabled.", float64(revision))
}
