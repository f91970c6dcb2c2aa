package peers

import (
	"context"
	"slices"
	"strings"

	"github.com/weftfabric/weft/dataplane/mux"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Totals counts the traffic of one session or of several.
type Totals struct {
	// The bytes include frames' headers, heartbeats, and the data of this end's gets
	// and puts that a device did.
	BytesSent, BytesReceived uint64
	// HardwareOps counts those gets and puts, and such atomics; HardwareBytes their data.
	HardwareOps, HardwareBytes uint64
	// Resumes counts links that came up after a session's first.
	Resumes uint64
}

func (t *Totals) add(s mux.Stats) {
	t.BytesSent += s.BytesSent + s.HardwareBytes - s.HardwareBytesRead
	t.BytesReceived += s.BytesReceived + s.HardwareBytesRead
	t.HardwareOps += s.HardwareOps
	t.HardwareBytes += s.HardwareBytes
	t.Resumes += s.Resumes
}

// SessionTraffic describes a live session with another node.
type SessionTraffic struct {
	Peer  string
	Epoch uint64
	// Route is nil between two links.
	Route *weftv1.Route
	Totals
	// Stats is the session's own account, of which Totals is a digest.
	Stats mux.Stats
}

// Traffic returns the totals of all sessions with other nodes, past and present, which
// only rise, and the live sessions in order of peer.
func (m *Manager) Traffic() (Totals, []SessionTraffic) {
	total, sessions, muxes := m.listSessions()
	for i := range sessions {
		s := &sessions[i]
		s.Stats = muxes[i].Stats() // final, if the session has ended since
		s.add(s.Stats)
		total.add(s.Stats)
	}
	slices.SortFunc(sessions, func(a, b SessionTraffic) int { return strings.Compare(a.Peer, b.Peer) })
	return total, sessions
}

// MeasureRoundTrips renews each session's Stats.RoundTrip. It waits for the results
// until ctx ends; those that come later are kept too.
func (m *Manager) MeasureRoundTrips(ctx context.Context) {
	_, _, muxes := m.listSessions()
	pending := make([]<-chan struct{}, len(muxes))
	for i, session := range muxes {
		pending[i] = session.MeasureRoundTrip()
	}
	for _, over := range pending {
		select {
		case <-over:
		case <-ctx.Done():
			return
		}
	}
}

// listSessions sees each session either as ended or as live, and never as both.
func (m *Manager) listSessions() (ended Totals, live []SessionTraffic, muxes []*mux.Mux) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.peers {
		if s := p.current; s != nil {
			session := SessionTraffic{Peer: p.name, Epoch: s.grant.Epoch}
			if s.route != (Route{}) {
				session.Route = m.describeLive(p).GetRoute()
			}
			live, muxes = append(live, session), append(muxes, s.mux)
		}
	}
	return m.ended, live, muxes
}
