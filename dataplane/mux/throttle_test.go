package mux

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/wire"
)

// The model is a link of some rate and idle round trip, with a queue before it.
func TestAThrottleFillsALinkAndKeepsItsQueueShort(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		bytesPerNanosecond := 0.2 * math.Pow(50, random.Float64())
		idle := float64(10*time.Microsecond) * math.Pow(1000, random.Float64())
		roundTrip := func(bytes uint64) time.Duration { return time.Duration(max(idle, float64(bytes)/bytesPerNanosecond)) }
		throttle := newThrottle()
		throttle.measured(1, roundTrip(1))
		for range 50 {
			throttle.measured(throttle.window, roundTrip(throttle.window))
		}
		if needed := min(bytesPerNanosecond*idle, bulkWindowBytes); float64(throttle.window) < 0.99*needed {
			t.Errorf("at %.1f GB/s and %v the window is %d bytes, and the link needs %.0f", bytesPerNanosecond, time.Duration(idle), throttle.window, needed)
		}
		if most := max(time.Duration(idle)*3/2+allowedDelay, roundTrip(leastWindowBytes)); roundTrip(throttle.window) > most+most/100 {
			t.Errorf("at %.1f GB/s and %v a round trip takes %v, want at most %v", bytesPerNanosecond, time.Duration(idle), roundTrip(throttle.window), most)
		}
	}
}

func TestDelayThatOthersCauseDoesNotStopBulk(t *testing.T) {
	t.Parallel()
	const delay = 10 * time.Millisecond
	throttle := newThrottle()
	throttle.measured(1, 20*time.Microsecond)
	for range 50 {
		throttle.measured(throttle.window, delay)
	}
	if want := uint64(delay / leastPace); throttle.window < want {
		t.Errorf("the window is %d bytes, want %d", throttle.window, want)
	}
}

func TestASmallFrameBehindBulkThrottlesItForAWhile(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	_, small := f.openChannel()
	id, _ := f.openImport(segment(t, 1, wire.MaxSharedBytes), false)
	f.send(frames(id, get(0, wire.MaxSharedBytes)), frames(id, get(0, 8)))
	f.agent.await("the gets are answered", func() bool { return f.agent.out.unacked() > wire.MaxSharedBytes+3*headerBytes })
	f.agent.call(func() {
		if f.agent.throttle.on() {
			t.Error("the stream that sends the bulk has throttled it")
		}
	})

	small.Tx(port.Replies).TryWrite(1, 0, nil)
	for h, _ := f.next(); h.kind != framePing; h, _ = f.next() {
	}
	f.agent.await("the throttle has ended", func() bool { return !f.agent.throttle.on() })
}

func TestThrottledBulkNeedsOnlyTheAcksOfItsPings(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	id, _ := f.openImport(segment(t, 1, wire.MaxSharedBytes), false)
	f.agent.call(func() { f.agent.throttle.ticksLeft, f.agent.throttle.window = math.MaxInt, leastWindowBytes })
	f.send(frames(id, get(0, wire.MaxSharedBytes)))
	for h, payload := f.next(); h.kind != frameDone; h, payload = f.next() {
		if h.kind != framePing {
			continue
		}
		if queued := f.agent.Stats().QueuedBytes; queued > 2*leastWindowBytes {
			t.Fatalf("%d bytes are in flight", queued)
		}
		f.send(frame(frameAck, 0, 0, payload)) // a ping's number is its offset
	}
}
