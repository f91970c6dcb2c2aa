package simulated

import (
	"context"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/agent/internal/inquiry"
	"github.com/weftfabric/weft/internal/quota"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// session is a live session, over which made-up bytes have flowed since it began.
type session struct {
	report *weftv1.SessionReport
	began  time.Time
}

// flow returns the bytes that one node has sent another between two times. Each way
// of each pair has its own mean rate, up to 64 MiB/s, and swings about it by half.
func flow(from, to string, start, end time.Time) uint64 {
	lot := crc32.ChecksumIEEE([]byte(from + "/" + to))
	mean, period := float64(1+lot%64)*(1<<20), float64(3+lot>>8%8)
	t, phase := end.Sub(start).Seconds(), float64(lot>>16)
	return uint64(mean * (t + period/2*(math.Sin(phase+t/period)-math.Sin(phase))))
}

// forget ends the session with a peer, if there is one, and keeps its bytes. a.mu is held.
func (a *Agent) forget(peer string) {
	if s, live := a.sessions[peer]; live {
		now := time.Now()
		a.endedSent += flow(a.name, peer, s.began, now)
		a.endedReceived += flow(peer, a.name, s.began, now)
		delete(a.sessions, peer)
	}
}

// figures is the Agent as an inquiry sees it. Its one client owns all its segments,
// which nobody imports.
type figures struct{ *Agent }

func (f figures) Traffic() *weftv1.Traffic {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trafficAt(time.Now())
}

func (f figures) trafficAt(now time.Time) *weftv1.Traffic {
	traffic := &weftv1.Traffic{
		Time: timestamppb.New(now), BytesSent: f.endedSent, BytesReceived: f.endedReceived,
		LocalBytes: flow(f.name, f.name, f.started, now), Sessions: uint32(len(f.sessions)), Clients: 1,
	}
	for peer, s := range f.sessions {
		traffic.BytesSent += flow(f.name, peer, s.began, now)
		traffic.BytesReceived += flow(peer, f.name, s.began, now)
	}
	return traffic
}

func (f figures) Node(context.Context) *weftv1.InspectNodeResponse {
	revision := f.Revision()
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	peers, omitted := inquiry.Fit(slices.Sorted(maps.Keys(f.sessions)), inquiry.MaxPeers)
	use := func(r quota.Resource, used int) *weftv1.ResourceUsage {
		return &weftv1.ResourceUsage{Resource: r.Describe().Name, Used: int64(used), Limit: r.Describe().Default}
	}
	node := &weftv1.InspectNodeResponse{
		Traffic: f.trafficAt(now), Version: "simulated", Uptime: durationpb.New(now.Sub(f.started)), ConfigRevision: revision, PeersOmitted: omitted,
		Clients: []*weftv1.ClientUsage{{
			Principal: &weftv1.Principal{Node: f.name, Uid: 1000},
			Resources: []*weftv1.ResourceUsage{use(quota.Connections, 1), use(quota.Names, len(f.entries))},
		}},
	}
	for _, name := range peers {
		s := f.sessions[name]
		peer := &weftv1.PeerTraffic{
			Peer: name, Epoch: s.report.GetEpoch(), Route: s.report.GetRoute(),
			BytesSent: flow(f.name, name, s.began, now), BytesReceived: flow(name, f.name, s.began, now),
		}
		if roundTrip, up := f.network.path(f.name, name); up {
			peer.RoundTrip = durationpb.New(roundTrip)
		}
		node.Peers = append(node.Peers, peer)
	}
	return node
}

func (f figures) Segment(space, name string) *weftv1.InspectSegmentResponse {
	f.mu.Lock()
	defer f.mu.Unlock()
	if space != namespace || f.entries[name] == nil {
		return nil
	}
	return &weftv1.InspectSegmentResponse{}
}
