package agent

import (
	"time"

	"github.com/weftfabric/weft/agent/internal/peers"
	"github.com/weftfabric/weft/internal/quota"
)

// snapshot is the agent's figures at one moment, for inspection and for metrics.
type snapshot struct {
	time time.Time
	// totals only rise: they include the sessions that have ended.
	totals   peers.Totals
	sessions []peers.SessionTraffic
	// clients counts the processes that are attached.
	clients int
	quotas  quota.Report
}

// snapshot sends nothing. Round trips are those of the last MeasureRoundTrips.
func (f *fabric) snapshot() snapshot {
	s := snapshot{clients: f.host.Clients(), quotas: f.host.Quotas()}
	s.totals, s.sessions = f.Traffic()
	s.time = time.Now()
	return s
}
