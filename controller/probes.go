package controller

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// forgetEvery is how often the findings of removed nodes are deleted.
const forgetEvery = time.Minute

// findings holds, by node, its agent's latest report that had news.
var findings = store.ProtoTable[weftv1.ProbeRequest]("findings")

// probeService serves agents. An agent's stream need not be on the replica that
// it is attached to.
type probeService struct {
	weftv1.UnimplementedProbeServiceServer
	*replica
}

func (s probeService) Probe(stream weftv1.ProbeService_ProbeServer) error {
	id, term, err := s.callerAndTerm(stream.Context())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(term)
	defer cancel(nil)
	defer context.AfterFunc(stream.Context(), func() { cancel(nil) })()
	// Returning ends the stream, which frees a goroutine that is blocked on it.
	go func() {
		report, err := stream.Recv()
		if err != nil {
			cancel(err)
			return
		}
		admitted := make(chan struct{})
		go func(incarnation uint64) { cancel(s.sendPlans(ctx, stream, id.Name, incarnation, admitted)) }(report.GetIncarnation())
		select {
		case <-admitted:
		case <-ctx.Done():
			return
		}
		for err == nil {
			if err = s.storeFindings(ctx, id.Name, report); err == nil {
				report, err = stream.Recv()
			}
		}
		cancel(err)
	}()
	<-ctx.Done()
	if stream.Context().Err() != nil {
		return nil
	}
	return streamError(term, context.Cause(ctx))
}

// sendPlans sends the incarnation's part whenever that changes. It closes
// admitted at the first, as the stream may have come before the agent's hello.
func (s probeService) sendPlans(ctx context.Context, stream weftv1.ProbeService_ProbeServer, node string, incarnation uint64, admitted chan<- struct{}) error {
	var sent *weftv1.ProbeResponse
	for {
		plan, changed := s.planner.latest()
		part := plan.of(node, incarnation)
		if part == nil && sent != nil {
			part = &weftv1.ProbeResponse{Sweep: plan.sweep}
		}
		if part != nil && (sent == nil || part.GetSweep() != sent.GetSweep() ||
			!slices.Equal(part.GetSample(), sent.GetSample()) || !slices.Equal(part.GetSuspects(), sent.GetSuspects())) {
			if sent == nil {
				close(admitted)
			}
			if err := stream.Send(part); err != nil {
				return err
			}
			sent = part
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		}
	}
}

// storeFindings writes only a report that has news.
func (s probeService) storeFindings(ctx context.Context, node string, report *weftv1.ProbeRequest) error {
	for _, path := range report.GetPaths() {
		path.From = node
	}
	return s.store.Update(ctx, func(tx *store.Txn) error {
		if self, _ := tx.Node(node); self.Incarnation != report.GetIncarnation() {
			return errReplaced
		}
		if stored, _ := findings.Read(tx, node); hasNews(stored, report) {
			findings.Put(tx, node, report)
		}
		return nil
	})
}

// hasNews ignores latencies and times. stored may be nil.
func hasNews(stored, report *weftv1.ProbeRequest) bool {
	samePath := func(a, b *weftv1.PathStatus) bool { return pathKey(a) == pathKey(b) && a.GetUp() == b.GetUp() }
	sameVerdict := func(a, b *weftv1.Verdict) bool { return proto.Equal(a, b) }
	return stored != nil && stored.GetIncarnation() != report.GetIncarnation() || stored.GetSweep() != report.GetSweep() ||
		!slices.EqualFunc(stored.GetPaths(), report.GetPaths(), samePath) || !slices.EqualFunc(stored.GetVerdicts(), report.GetVerdicts(), sameVerdict)
}

// pathKey identifies a path among its node's, and sorts direct ones first.
func pathKey(path *weftv1.PathStatus) string {
	return path.GetTo() + " " + path.GetVia() + " " + path.GetAddress()
}

// forgetFindings deletes those of removed nodes, a transaction's worth each time.
func (r *replica) forgetFindings(term *store.Term) error {
	return r.store.Update(term, func(tx *store.Txn) error {
		findings.RemoveSome(tx, func(name string, _ *weftv1.ProbeRequest) bool {
			_, member := tx.View().Node(name)
			return !member
		})
		return nil
	})
}
