package simulated

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// hearingTime is how long a real agent waits for a suspect that is silent.
	hearingTime = 800 * time.Millisecond
	reopenAfter = 500 * time.Millisecond
)

// probe answers the controller's plans until ctx ends. It speaks for the real
// agent's management service, whose datagrams would load only the other agents.
func (a *Agent) probe(ctx context.Context) {
	for ctx.Err() == nil {
		_ = a.answerPlans(ctx) // The uplink meets the same failures.
		pause(ctx, reopenAfter)
	}
}

func (a *Agent) answerPlans(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := a.uplink.Probes().Probe(ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	for {
		if err := stream.Send(a.findings(a.plan)); err != nil {
			return err
		}
		plan, err := stream.Recv()
		if err != nil {
			return err
		}
		a.plan = plan
		if slices.ContainsFunc(plan.GetSuspects(), func(t *weftv1.ProbeTarget) bool { return !a.network.reaches(t.GetNode()) }) {
			pause(ctx, hearingTime)
		}
	}
}

func (a *Agent) findings(plan *weftv1.ProbeResponse) *weftv1.ProbeRequest {
	found, now := &weftv1.ProbeRequest{Incarnation: a.incarnation, Sweep: plan.GetSweep()}, timestamppb.Now()
	for _, target := range plan.GetSample() {
		path := &weftv1.PathStatus{To: target.GetNode(), Address: target.GetAddresses()[0], Since: now, Measured: now}
		if roundTrip, up := a.network.path(a.name, target.GetNode()); up {
			path.Up, path.RoundTrip = true, durationpb.New(roundTrip)
		} else {
			path.Error = "no answer"
		}
		found.Paths = append(found.Paths, path)
	}
	for _, suspect := range plan.GetSuspects() {
		found.Verdicts = append(found.Verdicts, &weftv1.Verdict{
			Node: suspect.GetNode(), Absence: suspect.GetAbsence(), Heard: a.network.reaches(suspect.GetNode()),
		})
	}
	return found
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
