package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Each viewer lists every node's traffic at the pace of the dashboard.
const (
	viewers      = 3
	viewingEvery = 2 * time.Second
	viewings     = 3
)

// watched reports what viewers cost. They are spread evenly, so that they share few answers.
func (m *measurement) watched(ctx context.Context) error {
	took, silent := make([]time.Duration, viewers*viewings), make([]int, viewers*viewings)
	spent, writes, lasted, err := m.cost(ctx, func(ctx context.Context) error {
		lists, ctx := errgroup.WithContext(ctx)
		for i := range took {
			lists.Go(func() (err error) {
				began := time.Now()
				silent[i], err = m.countSilent(ctx)
				took[i] = time.Since(began)
				return err
			})
			if pause(ctx, viewingEvery/viewers) != nil {
				break
			}
		}
		return lists.Wait()
	})
	if err != nil {
		return fmt.Errorf("list the traffic: %w", err)
	}
	m.report(figure{name: "traffic listed, slowest", value: slices.Max(took).Seconds(), unit: "s", limit: new(viewingEvery.Seconds()),
		note: fmt.Sprintf("%d viewers for %.1f s; %v; %d etcd writes; at most %d nodes missing", viewers, lasted.Seconds(), spent, writes, slices.Max(silent))})
	return nil
}

// countSilent lists every page, and returns how many agents were on none.
func (m *measurement) countSilent(ctx context.Context) (int, error) {
	silent := len(m.agents)
	for request := (&weftv1.ListTrafficRequest{PageSize: 1000}); ; {
		page, err := weftv1.NewInspectServiceClient(m.operator).ListTraffic(ctx, request)
		silent -= len(page.GetTraffic())
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return silent, err
		}
	}
}
