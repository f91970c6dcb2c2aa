package management

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// answerTime leaves the asker's last retry time to get a trace's answer.
const answerTime = queryRetries * queryTimeout * 5 / 6

// answerTrace probes only addresses that this agent knows for itself, so that no
// asker can aim it.
func (s *Service) answerTrace(ctx context.Context, from string, request []byte) ([]byte, error) {
	var query weftv1.TraceQuery
	if err := proto.Unmarshal(request, &query); err != nil {
		return nil, err
	}
	if query.GetNode() != from && !s.agent.Information().GetRelay() {
		return nil, errors.New("it is not a relay, and so probes only the node that asks")
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	addresses, err := s.addresses(ctx, query.GetNode())
	if err != nil {
		return proto.Marshal(&weftv1.TraceAnswer{Error: brief("it has no address for that node: " + err.Error())})
	}
	paths := directPaths(query.GetNode(), addresses)
	if query.GetNode() == from && s.agent.RDMAEnabled() {
		paths = append(paths, rdmaPath(from))
	}
	var statuses []*weftv1.PathStatus
	for _, found := range atOnce(paths, func(path Path) finding { return s.probe(ctx, path) }) {
		if found.path.Address != rdmaAddress || !lacksRDMA(found.err) {
			statuses = append(statuses, found.status())
		}
	}
	return proto.Marshal(&weftv1.TraceAnswer{Paths: fitting(statuses, maxBodyBytes)})
}

// Trace probes every path to a node, each relayed one hop by hop, and asks the
// node to probe back. It starts no session. An unreachable node is no error.
func (s *Service) Trace(ctx context.Context, node string) (*local.Trace, error) {
	trace := &local.Trace{From: s.node, To: node, Back: []local.TraceHop{}, Notes: []string{}}
	addresses, err := s.addresses(ctx, node)
	paths := append(directPaths(node, addresses), s.relayedPaths(node)...)
	if err != nil {
		if len(paths) == 0 || !fault.Has(err, fault.Unreachable) {
			return nil, err
		}
		trace.Notes = append(trace.Notes, "no direct path was probed: "+fault.From(err).Message)
	}
	trace.Paths = atOnce(paths, func(path Path) local.TracePath {
		traced := local.TracePath{TraceHop: hopOf(s.node, s.probe(ctx, path).status()), Via: path.Via}
		if path.Via != "" {
			traced.Hops = s.halves(ctx, path)
		}
		return traced
	})
	s.traceRDMA(ctx, trace)
	if best := slices.IndexFunc(trace.Paths, func(p local.TracePath) bool { return p.Up }); best >= 0 {
		s.askFarEnd(ctx, Path{Node: node, Address: trace.Paths[best].Address, Via: trace.Paths[best].Via}, trace)
	}
	s.markRoute(trace)
	return trace, ctx.Err()
}

func hopOf(from string, status *weftv1.PathStatus) local.TraceHop {
	return local.TraceHop{
		From: from, To: status.GetTo(), Address: status.GetAddress(),
		Up: status.GetUp(), RoundTrip: status.GetRoundTrip().AsDuration(), Error: status.GetError(),
	}
}

// halves probes the way to a relay, and has the relay probe the way on.
func (s *Service) halves(ctx context.Context, path Path) (hops []local.TraceHop) {
	addresses, err := s.addresses(ctx, path.Via)
	if err != nil {
		return []local.TraceHop{{From: s.node, To: path.Via, Error: err.Error()}}
	}
	found := atOnce(directPaths(path.Via, addresses), func(p Path) finding { return s.probe(ctx, p) })
	for _, f := range found {
		hops = append(hops, hopOf(s.node, f.status()))
	}
	i := slices.IndexFunc(found, func(f finding) bool { return f.err == nil })
	if i < 0 {
		return hops
	}
	onward, err := s.probeFrom(ctx, found[i].path, path.Node)
	if err != nil {
		return append(hops, local.TraceHop{From: path.Via, To: path.Node, Error: err.Error()})
	}
	return append(hops, onward...)
}

// probeFrom has the node at the end of a path probe its direct paths to another.
func (s *Service) probeFrom(ctx context.Context, path Path, node string) (hops []local.TraceHop, err error) {
	var answer weftv1.TraceAnswer
	if err := ask(ctx, s.trace, path, &weftv1.TraceQuery{Node: node}, &answer); err != nil {
		return nil, err
	}
	if answer.GetError() != "" {
		return nil, errors.New(answer.GetError())
	}
	for _, status := range answer.GetPaths() {
		hops = append(hops, hopOf(path.Node, status))
	}
	return hops, nil
}

func (s *Service) askFarEnd(ctx context.Context, path Path, trace *local.Trace) {
	back, err := s.probeFrom(ctx, path, s.node)
	if trace.Back = append(trace.Back, back...); err != nil {
		trace.Notes = append(trace.Notes, fmt.Sprintf("%s did not probe back: %v", path.Node, err))
	}
	var information weftv1.NodeInformation
	var counters weftv1.Counters
	if err = ask(ctx, s.information, path, nil, &information); err == nil {
		err = ask(ctx, s.counters, path, nil, &counters)
	}
	if err != nil {
		trace.Notes = append(trace.Notes, fmt.Sprintf("%s did not describe itself: %v", path.Node, err))
		return
	}
	trace.Peer = &local.TracePeer{
		Version: information.GetVersion(), Uptime: information.GetUptime().AsDuration().Round(time.Second),
		ConfigRevision: information.GetConfigRevision(), Attached: information.GetAttached(),
		Sessions: counters.GetSessions(), Clients: counters.GetClients(), Drops: counters.GetDrops(),
	}
}

// markRoute marks the path that the session's link takes or, with no link, the
// one that a dial would choose: the fastest address, or else the fastest relay.
func (s *Service) markRoute(trace *local.Trace) {
	var link *weftv1.LinkCounters
	for _, l := range s.agent.Links() {
		if l.GetPeer() == trace.To {
			link = l
			trace.Session = &local.TraceSession{
				Epoch: l.GetEpoch(), Link: l.GetKind(), Address: l.GetAddress(), Via: l.GetVia(),
				BytesSent: l.GetBytesSent(), BytesReceived: l.GetBytesReceived(), Resumes: l.GetResumes(),
				HardwareBytes: l.GetHardwareBytes(),
			}
		}
	}
	var route *local.TracePath
	overRDMA := link.GetUp() && link.GetKind() == rdmaAddress
	for i := range trace.Paths {
		switch p := &trace.Paths[i]; {
		case (p.Address == rdmaAddress) != overRDMA:
		case link.GetUp() && p.Via != link.GetVia():
		case link.GetUp() && (overRDMA || p.Via != "" || p.Address == link.GetAddress()):
			p.Route = true
			return
		case p.Up && (route == nil || (p.Via == "") == (route.Via == "") && p.RoundTrip < route.RoundTrip):
			route = p // also for a link that the peer dialled, whose far port is no path's
		}
	}
	if route != nil {
		route.Route = true
	} else if link.GetUp() && !overRDMA {
		trace.Notes = append(trace.Notes, "no direct path answers, yet the session has a direct link: "+trace.To+" may have dialled it")
	}
}
