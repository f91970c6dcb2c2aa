package management

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// transports is the Transport that picks one of the two by the path.
type transports struct{ tls, rdma Transport }

func (t transports) of(p Path) Transport {
	if p.Address == rdmaAddress {
		return t.rdma
	}
	return t.tls
}

func (t transports) Open(ctx context.Context, to Path) error { return t.of(to).Open(ctx, to) }
func (t transports) Send(to Path, datagram []byte)           { t.of(to).Send(to, datagram) }
func (t transports) Drop(to Path)                            { t.of(to).Drop(to) }

func (s *Service) introduce(ctx context.Context, node string, request []byte) ([]byte, error) {
	found, err := s.reach(ctx, node)
	if fault.Has(err, fault.Unreachable) {
		return nil, fault.New(fault.Refused, "not probed, as no path carries the secret that it takes")
	} else if err != nil {
		return nil, fault.From(err)
	}
	address, _, err := s.pairing.Query(ctx, found.path, request)
	return address, err
}

// probeRDMA pairs afresh if an old pairing brings no answer, since the node may
// have restarted or reopened its port.
func (s *Service) probeRDMA(ctx context.Context, path Path) finding {
	paired := s.pairings.find(end{path.Node, packetToAsker}) != nil
	found := s.pingOver(ctx, path)
	if paired && fault.Has(found.err, fault.Unreachable) && ctx.Err() == nil {
		return s.pingOver(ctx, path)
	}
	return found
}

// lacksRDMA reports whether a probe's error means that an end has no RDMA port,
// rather than that the path between two ports is down.
func lacksRDMA(err error) bool {
	return fault.Has(err, fault.Refused) || fault.Has(err, fault.NoHandler)
}

// An announcer remembers the last announcement. Only sweeps change it.
type announcer struct {
	port rdma.DatagramPort
	last time.Time
	// failure is set if that one failed.
	failure atomic.Pointer[fault.Error]
}

// discover tends the RDMA port, announces this node if that is due, and returns
// the sample with the neighbours that it lacks.
func (s *Service) discover(ctx context.Context, sample []*weftv1.ProbeTarget, demanded bool) []*weftv1.ProbeTarget {
	s.pairings.forget(func(p *pairing) bool { return !s.pairings.valid(p) })
	port, err := s.pairings.currentPort()
	if err != nil {
		s.announcer.failure.Store(nil)
		return sample
	}
	if a := &s.announcer; demanded || port != a.port || time.Since(a.last) >= announceEvery {
		a.port, a.last = port, time.Now()
		a.failure.Store(fault.From(port.Announce(announcement(s.node, s.agent.Information().GetIncarnation()))))
	}
	for _, target := range s.neighbours.targets(ctx, s.addresses) {
		if !slices.ContainsFunc(sample, func(t *weftv1.ProbeTarget) bool { return t.GetNode() == target.GetNode() }) {
			sample = append(sample, target)
		}
	}
	return sample
}

// traceRDMA adds the RDMA path to a trace, or a note on why there is none.
func (s *Service) traceRDMA(ctx context.Context, trace *local.Trace) {
	if !s.agent.RDMAEnabled() {
		return
	}
	if found := s.probe(ctx, rdmaPath(trace.To)); lacksRDMA(found.err) {
		trace.Notes = append(trace.Notes, "no RDMA path was probed: "+found.err.Error())
	} else {
		trace.Paths = append(trace.Paths, local.TracePath{TraceHop: hopOf(s.node, found.status())})
	}
	if err := s.announcer.failure.Load(); err != nil {
		trace.Notes = append(trace.Notes, "sweeps discover no RDMA neighbours: "+err.Error())
	}
}
