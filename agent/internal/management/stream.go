package management

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// follow keeps a stream to a controller until ctx ends. Its failures go
// unlogged, as the uplink logs the same ones.
func (s *Service) follow(ctx context.Context, controller weftv1.ProbeServiceClient) {
	var hearings []hearing // They outlast a stream, so that no verdict lapses in a move.
	defer func() { s.hear(ctx, hearings, nil) }()
	pause := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.6, MaxInterval: time.Second}
	for ctx.Err() == nil {
		_ = s.converse(ctx, controller, func(plan *weftv1.ProbeResponse) {
			pause.Reset()
			hearings = s.hear(ctx, hearings, plan.GetSuspects())
			s.adopt(plan)
		})
		select {
		case <-ctx.Done():
		case <-time.After(pause.NextBackOff()):
		}
	}
}

// converse runs one stream, and returns why it ended.
func (s *Service) converse(ctx context.Context, controller weftv1.ProbeServiceClient, take func(*weftv1.ProbeResponse)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	halves, ctx := errgroup.WithContext(ctx)
	stream, err := controller.Probe(ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	halves.Go(func() error {
		for {
			plan, err := stream.Recv()
			if err != nil {
				return err
			}
			take(plan)
		}
	})
	halves.Go(func() error {
		incarnation := s.agent.Information().GetIncarnation()
		for {
			request, changed := s.findings.latest()
			request.Incarnation = incarnation
			if err := stream.Send(request); err != nil {
				return err
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-changed:
			}
		}
	})
	return halves.Wait()
}

// adopt makes a plan the one that sweeps go by.
func (s *Service) adopt(plan *weftv1.ProbeResponse) {
	for _, peer := range plan.GetSample() {
		s.remember(peer.GetNode(), peer.GetAddresses())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	same := func(a, b *weftv1.ProbeTarget) bool { return proto.Equal(a, b) }
	if plan.GetSweep() != s.plan.GetSweep() || !slices.EqualFunc(plan.GetSample(), s.plan.GetSample(), same) {
		signal(s.sweepNow)
	}
	s.plan = plan
}
