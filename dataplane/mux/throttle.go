package mux

import "time"

const (
	bulkUnsentBytes = 64 << 10
	// longWriteBytes replaces that for bulk that has a fast link to itself, since
	// long writes cost the kernel less.
	longWriteBytes = 1 << 20

	bulkWindowBytes  = 8 << 20
	leastWindowBytes = 128 << 10
	// allowedDelay is the queue that a throttled window leaves, beyond half a round trip's.
	allowedDelay = 50 * time.Microsecond
	// leastPace is the time for a byte at 1 Gb/s, below which bulk is never throttled:
	// delay that others cause must not stop it.
	leastPace = 8 * time.Nanosecond
	// throttleTicks is how many heartbeats, about a second's, a throttle lasts.
	throttleTicks = 7
)

// A throttle keeps bulk from queueing, in this end's outbox or the peer's socket,
// for as long as other streams have small frames to send. Pings that follow the bulk
// fetch its acknowledgements early, and their round trips size the window.
type throttle struct {
	ticksLeft int
	window    uint64
	quickest  time.Duration // of the round trips on this link
	lastWrite uint64        // what the link last took at once
	// pingedAt is where in the outbox the last ping lies.
	pingedAt uint64

	// timed is the one ping that is being timed, if timedBehind is above 0.
	timed       ping
	timedBehind uint64 // bytes in flight ahead of it
}

func newThrottle() throttle { return throttle{window: bulkWindowBytes, quickest: time.Hour} }

func (t *throttle) on() bool { return t.ticksLeft > 0 }

func (t *throttle) tick() { t.ticksLeft = max(0, t.ticksLeft-1) }

// limits returns how much bulk may be unsent, and how much unacknowledged.
func (t *throttle) limits() (unsent, window uint64) {
	if t.on() {
		return bulkUnsentBytes, t.window
	}
	return max(bulkUnsentBytes, min(4*t.lastWrite, longWriteBytes)), bulkWindowBytes
}

// pieceBytes is the longest data frame to send now.
func (t *throttle) pieceBytes() int {
	_, window := t.limits()
	return min(pieceBytes, int(window/4))
}

// measured moves the window to what the link carries in the time allowed, given that it
// carried so many bytes in a round trip. It falls at once, and rises half of the way.
func (t *throttle) measured(bytes uint64, roundTrip time.Duration) {
	roundTrip = max(roundTrip, 1)
	t.quickest = min(t.quickest, roundTrip)
	carried := float64(bytes) * float64(t.quickest*3/2+allowedDelay) / float64(roundTrip)
	goal := min(max(uint64(carried), uint64(roundTrip/leastPace), leastWindowBytes), bulkWindowBytes)
	t.window = min(goal, (t.window+goal+1)/2)
}

func (t *throttle) takePong(number uint64) {
	if t.timedBehind > 0 && number == t.timed.number {
		t.measured(t.timedBehind, time.Since(t.timed.queued))
		t.timedBehind = 0
	}
}

// sentSmall notes a frame that somebody may be waiting for.
func (s *strand) sentSmall() {
	if m := s.m; m.turnEnd > m.out.acked+bulkUnsentBytes && m.lastTurn != s.id {
		m.throttle.ticksLeft = throttleTicks
	}
}

// pingAfterBulk pings often enough that a full window always has a ping near its end.
func (m *Mux) pingAfterBulk() {
	t := &m.throttle
	if !t.on() || m.turnEnd < t.pingedAt+leastWindowBytes/4 {
		return
	}
	behind := uint64(m.out.unacked())
	p := m.sendPing()
	if t.pingedAt = p.number; t.timedBehind == 0 {
		t.timed, t.timedBehind = p, behind
	}
}
