package management

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// sweepEvery is the mean pause between sweeps, and sweepGap the least.
	sweepEvery = 2 * time.Second
	sweepGap   = 100 * time.Millisecond
	// A sample is the controller's, up to sessionPeers more that have a session,
	// and the neighbours on the RDMA network.
	sessionPeers = 8
	// maxPaths bounds the paths of one sweep. Its peers have equal shares.
	maxPaths = 128
	// Every node shares the relays, so relayed paths are probed sparingly: to the
	// first relayedPeers of the sample every relayedEvery, and in each sweep only
	// to a peer that no direct path reaches.
	relayedPeers = 2
	relayedEvery = time.Minute
)

// A round is what one sweep goes by.
type round struct {
	// before is what the last sweep found.
	before map[Path]*weftv1.PathStatus
	// demanded is set if an operator asked, and wants nothing old.
	demanded bool
	share    int
}

func (s *Service) sweepOften(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.sweepNow:
		case <-time.After(sweepEvery*3/4 + rand.N(sweepEvery/2)): //nolint:gosec // Jitter, not a secret.
		}
		s.sweep(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(sweepGap):
		}
	}
}

// sweep probes the sample, raising traps as it goes.
func (s *Service) sweep(ctx context.Context) {
	s.mu.Lock()
	plan := s.plan
	s.mu.Unlock()
	last, _ := s.findings.latest()
	demanded := plan.GetSweep() != last.GetSweep()
	sample := s.discover(ctx, s.withSessionPeers(plan.GetSample()), demanded)
	r := round{before: map[Path]*weftv1.PathStatus{}, demanded: demanded, share: maxPaths / max(len(sample), 1)}
	for _, status := range last.GetPaths() {
		r.before[pathOf(status)] = status
	}
	found := atOnce(sample, func(peer *weftv1.ProbeTarget) []*weftv1.PathStatus {
		return s.sweepPeer(ctx, r, peer, slices.Index(sample, peer) < relayedPeers)
	})
	if ctx.Err() == nil && plan != nil {
		s.findings.setPaths(slices.Concat(found...), plan.GetSweep())
	}
}

func (s *Service) withSessionPeers(given []*weftv1.ProbeTarget) []*weftv1.ProbeTarget {
	sample := slices.Clone(given)
	for _, node := range s.agent.Peers() {
		if len(sample) == len(given)+sessionPeers {
			break
		}
		if !slices.ContainsFunc(given, func(t *weftv1.ProbeTarget) bool { return t.GetNode() == node }) {
			sample = append(sample, &weftv1.ProbeTarget{Node: node, Addresses: s.agent.Addresses(node)})
		}
	}
	return sample
}

func (s *Service) sweepPeer(ctx context.Context, r round, peer *weftv1.ProbeTarget, alwaysRelayed bool) []*weftv1.PathStatus {
	direct, relayed := directPaths(peer.GetNode(), peer.GetAddresses()), s.relayedPaths(peer.GetNode())
	relayed = relayed[:min(len(relayed), r.share/2)]
	room, overRDMA := r.share-len(relayed), s.agent.RDMAEnabled()
	if overRDMA {
		room--
	}
	direct = direct[:min(len(direct), room)]
	found := atOnce(direct, func(path Path) *weftv1.PathStatus { return s.check(ctx, path, r.before[path]) })
	cutOff := !slices.ContainsFunc(found, (*weftv1.PathStatus).GetUp)
	if path := rdmaPath(peer.GetNode()); overRDMA && !cutOff {
		found = append(found, s.check(ctx, path, r.before[path]))
	}
	if cutOff || alwaysRelayed {
		found = append(found, atOnce(relayed, func(path Path) *weftv1.PathStatus {
			before := r.before[path]
			if !cutOff {
				if !r.demanded && before.GetUp() && time.Since(before.GetMeasured().AsTime()) < relayedEvery {
					return before
				}
				defer s.lines.Drop(path)
			}
			return s.check(ctx, path, before)
		})...)
	}
	return slices.DeleteFunc(found, func(status *weftv1.PathStatus) bool { return status == nil })
}

// check probes a path, and raises a trap if it has changed. It returns before,
// which may be nil, if the failure says nothing about the path.
func (s *Service) check(ctx context.Context, path Path, before *weftv1.PathStatus) *weftv1.PathStatus {
	found := s.probe(ctx, path)
	if ctx.Err() != nil || fault.Has(found.err, fault.Limit) || fault.Has(found.err, fault.Closed) {
		return before
	}
	if fault.Has(found.err, fault.Permission) {
		return nil // The node is shut out, and is about to leave the sample.
	}
	if path.Address == rdmaAddress && lacksRDMA(found.err) && before == nil {
		return nil // There never was such a path.
	}
	status := found.status()
	switch {
	case before != nil && before.GetUp() == status.GetUp():
		status.Since = before.GetSince()
	case !status.GetUp():
		s.traps.raise(trap{weftv1.TrapKind_TRAP_KIND_PATH_DOWN, path}, status.GetError())
	case before != nil:
		s.traps.raise(trap{weftv1.TrapKind_TRAP_KIND_PATH_UP, path}, "")
	}
	return status
}

func pathOf(status *weftv1.PathStatus) Path {
	return Path{Node: status.GetTo(), Address: status.GetAddress(), Via: status.GetVia()}
}
