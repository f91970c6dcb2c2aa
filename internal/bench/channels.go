package bench

import (
	"context"
	"math"
	"os"
	"time"

	"github.com/weftfabric/weft"
)

// dialPatience is how long the opening of one channel may take.
const dialPatience = 200 * time.Millisecond

// openIdle opens n more channels to the server, which each carry one message and
// then rest until the process ends. It returns the time spent in dialing.
func (c *counter) openIdle(ctx context.Context, client *weft.Client, n int) (dialing time.Duration, err error) {
	defer func(busy *weft.Sender) { c.sender = busy }(c.sender)
	for range n {
		start := time.Now()
		channel, err := client.Dial(ctx, serverName, nil)
		if err != nil {
			return 0, err
		}
		dialing += time.Since(start)
		if c.sender, err = channel.Sender(ctx); err != nil {
			return 0, err
		}
		if err := c.burst(ctx, 1); err != nil {
			return 0, err
		}
	}
	return dialing, nil
}

// channels measures one channel's latency alone, and again beside n idle ones
// into the same endpoint.
func channels(n int) scenario {
	return scenario{unit: Nanoseconds, setup: time.Duration(n) * dialPatience, serve: serveSequence, probe: func(ctx context.Context, r *role) (Result, error) {
		d, err := connectDriver(ctx, r.client)
		if err != nil {
			return Result{}, err
		}
		messages := &counter{duplex: d}
		alone, err := messages.roundTrips(ctx).Mean(r.duration)
		if err != nil {
			return Result{}, err
		}
		all := append([]int{os.Getpid(), r.server}, r.agents...)
		before, err := usageOf(all...)
		if err != nil {
			return Result{}, err
		}
		dialing, err := messages.openIdle(ctx, r.client, n)
		if err != nil {
			return Result{}, err
		}
		after, err := usageOf(all...)
		if err != nil {
			return Result{}, err
		}
		result, err := latency.measure(messages.roundTrips(ctx), r.duration, r.allocations)
		each := func(total float64) float64 { return math.Round(total/float64(n)*100) / 100 }
		result.Details = map[Detail]Figure{
			Alone:         {math.Round(alone / latency.legs), Nanoseconds},
			Dial:          {each(float64(dialing)), Nanoseconds},
			PrivateMemory: {each(after.privateBytes - before.privateBytes), Bytes},
			SharedMemory:  {each(after.sharedBytes - before.sharedBytes), Bytes},
			Descriptors:   {each(after.descriptors - before.descriptors), Count},
		}
		return result, err
	}}
}

// idleAgents measures two agents that carry n resting channels between them, and
// reports the greater of their figures.
func idleAgents(n int) scenario {
	return scenario{unit: PercentOfCore, setup: time.Duration(n) * dialPatience, serve: serveSequence, probe: func(ctx context.Context, r *role) (Result, error) {
		d, err := connectDriver(ctx, r.client)
		if err != nil {
			return Result{}, err
		}
		messages := &counter{duplex: d}
		if _, err := messages.openIdle(ctx, r.client, n); err != nil {
			return Result{}, err
		}
		before := make([]time.Duration, len(r.agents))
		for i, pid := range r.agents {
			if before[i], err = cpuTime(pid); err != nil {
				return Result{}, err
			}
		}
		time.Sleep(r.duration)
		var share float64
		var largest usage
		for i, pid := range r.agents {
			after, err := cpuTime(pid)
			if err != nil {
				return Result{}, err
			}
			u, err := usageOf(pid)
			if err != nil {
				return Result{}, err
			}
			share = max(share, float64(after-before[i])/float64(r.duration))
			if u.bytes() > largest.bytes() {
				largest = u
			}
		}
		result := Result{Value: math.Round(share*1e5) / 1e3, Details: map[Detail]Figure{
			Memory:         {largest.bytes(), Bytes},
			ResidentMemory: {largest.residentBytes, Bytes},
			PrivateMemory:  {largest.privateBytes, Bytes},
			SharedMemory:   {largest.sharedBytes, Bytes},
			ProgramMemory:  {largest.programBytes, Bytes},
		}}
		return result, messages.burst(ctx, 1) // the session has lasted
	}}
}
