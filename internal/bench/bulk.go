package bench

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// bulkPuts is the length of one batch of the bulk transfer.
	bulkPuts = 256
	// callPause parts the calls. Back to back, most of them would fall in the gaps
	// of the transfer, and hide those that it delays.
	callPause = 200 * time.Microsecond
)

// probeBesideBulk times calls while puts fill the same link.
func probeBesideBulk(ctx context.Context, r *role) (Result, error) {
	puts, err := drivePuts(ctx, r.client)
	if err != nil {
		return Result{}, err
	}
	calls, err := driveCalls(ctx, r.client)
	if err != nil {
		return Result{}, err
	}
	var (
		bulk  errgroup.Group
		done  atomic.Bool
		moved float64
	)
	start := time.Now()
	bulk.Go(func() error {
		for {
			if err := puts.Run(bulkPuts); err != nil {
				return err
			}
			if moved += bulkPuts * transferBytes; done.Load() {
				moved /= time.Since(start).Seconds()
				return puts.Check()
			}
		}
	})
	h := newHistogram()
	for time.Since(start) < r.duration || h.TotalCount() == 0 {
		time.Sleep(callPause)
		if _, err := calls.record(h); err != nil {
			return Result{}, err
		}
	}
	done.Store(true)
	if err := bulk.Wait(); err != nil {
		return Result{}, err
	}
	result := Result{Details: map[Detail]Figure{Bulk: {math.Round(moved), BytesPerSecond}}}
	result.setPercentiles(h, 1)
	result.Value = result.P99
	return result, nil
}
