package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/agent/internal/host"
	"github.com/weftfabric/weft/agent/internal/inquiry"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/quota"
	"github.com/weftfabric/weft/internal/version"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// roundTripWait is how long an answer waits for round trips. A slower link shows
	// its result in the next.
	roundTripWait = 100 * time.Millisecond
	// maxNameBytes is the longest that a namespace or a service account can truly be.
	maxNameBytes = 253
)

func startInspection(_ Config, f *fabric) (run func(context.Context) error, err error) {
	agent := inspected{f, time.Now()}
	return func(ctx context.Context) error {
		inquiry.Run(ctx, f.uplink, f.state.Incarnation(), agent)
		return nil
	}, nil
}

// inspected is the inquiry.Agent.
type inspected struct {
	fabric  *fabric
	started time.Time
}

func (i inspected) Traffic() *weftv1.Traffic { return i.trafficOf(i.fabric.snapshot()) }

func (i inspected) trafficOf(s snapshot) *weftv1.Traffic {
	traffic := &weftv1.Traffic{
		Time: timestamppb.New(s.time), BytesSent: s.totals.BytesSent, BytesReceived: s.totals.BytesReceived,
		LocalBytes: i.fabric.host.LocalTraffic(), Sessions: uint32(len(s.sessions)), Clients: uint32(s.clients),
	}
	for _, n := range s.quotas.Refusals {
		traffic.Refusals += uint64(n)
	}
	return traffic
}

func (i inspected) Node(ctx context.Context) *weftv1.InspectNodeResponse {
	ctx, cancel := context.WithTimeout(ctx, roundTripWait)
	defer cancel()
	i.fabric.MeasureRoundTrips(ctx)
	s := i.fabric.snapshot()
	sessions, peersOmitted := inquiry.Fit(s.sessions, inquiry.MaxPeers)
	identities, clientsOmitted := inquiry.Fit(s.quotas.Identities, inquiry.MaxClients)
	revision, _ := i.fabric.members.Stamp()
	node := &weftv1.InspectNodeResponse{
		Traffic: i.trafficOf(s), Version: version.String(), Uptime: durationpb.New(time.Since(i.started)),
		ConfigRevision: revision, PeersOmitted: peersOmitted, ClientsOmitted: clientsOmitted,
	}
	for _, session := range sessions {
		peer := &weftv1.PeerTraffic{
			Peer: session.Peer, Epoch: session.Epoch, Route: session.Route,
			BytesSent: session.BytesSent, BytesReceived: session.BytesReceived, Resumes: session.Resumes,
		}
		if peer.GetRoute() != nil {
			peer.Route.Reason = "" // The session's record has it, and a thousand would not fit.
		}
		if session.Stats.RoundTrip > 0 {
			peer.RoundTrip = durationpb.New(session.Stats.RoundTrip)
		}
		node.Peers = append(node.Peers, peer)
	}
	for _, identity := range identities {
		node.Clients = append(node.Clients, usageOf(identity, s.quotas.Limits))
	}
	return node
}

func usageOf(s quota.Standing, limits quota.Amounts) *weftv1.ClientUsage {
	usage := &weftv1.ClientUsage{
		Principal: shownAs(access.Identity{Node: s.Node, UID: s.UID, Namespace: s.Namespace, ServiceAccount: s.ServiceAccount}),
		Refusals:  s.Refused.Count, LastRefusal: clip(s.Refused.Reason, fault.MaxMessageBytes),
	}
	for r := range quota.Resources {
		usage.Resources = append(usage.Resources, &weftv1.ResourceUsage{Resource: r.Describe().Name, Used: s.Used[r], Limit: limits[r], Bytes: r.Describe().IsBytes})
	}
	return usage
}

func (i inspected) Segment(namespace, name string) *weftv1.InspectSegmentResponse {
	imports, published := i.fabric.host.Imports(namespace, name)
	if !published {
		return nil
	}
	slices.SortFunc(imports, func(x, y host.Import) int {
		a, b := x.Identity, y.Identity
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ServiceAccount, b.ServiceAccount), cmp.Compare(a.UID, b.UID))
	})
	segment := &weftv1.InspectSegmentResponse{}
	imports, segment.ImportersOmitted = inquiry.Fit(imports, inquiry.MaxImporters)
	for _, one := range imports {
		segment.Importers = append(segment.Importers, &weftv1.Importer{Principal: shownAs(one.Identity), Writable: one.Writable, Mapped: one.Mapped})
	}
	return segment
}

// shownAs bounds the parts of an identity that another agent has chosen.
func shownAs(id access.Identity) *weftv1.Principal {
	id.Namespace, id.ServiceAccount = clip(id.Namespace, maxNameBytes), clip(id.ServiceAccount, maxNameBytes)
	return principalOf(id)
}

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
