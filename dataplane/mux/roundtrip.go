package mux

import "time"

// A ping is a measurement in progress.
type ping struct {
	// number is its offset in the outgoing stream, which no other ping shares.
	number uint64
	queued time.Time
	over   chan struct{}
}

// MeasureRoundTrip times a frame's way to the peer's pump and back, behind whatever
// the session has queued. The channel is closed once Stats has the result, or the
// link is gone. Callers that overlap share one measurement.
func (m *Mux) MeasureRoundTrip() <-chan struct{} {
	over := make(chan struct{})
	close(over)
	m.call(func() {
		a := m.attached
		if a == nil || !a.up() {
			return
		}
		if a.ping == nil {
			a.ping = &ping{number: m.out.end, queued: time.Now(), over: make(chan struct{})}
			m.emitWord(framePing, 0, a.ping.number)
		}
		over = a.ping.over
	})
	return over
}

// takeEcho acts on a ping or a pong. It ignores the pong of an earlier link's ping.
func (m *Mux) takeEcho(kind frameKind, payload []byte) bool {
	number, ok := parseWord(payload)
	switch a := m.attached; {
	case !ok:
	case kind == framePing:
		m.emitWord(framePong, 0, number)
		m.pinged = true
	case a != nil && a.ping != nil && a.ping.number == number:
		a.roundTrip = time.Since(a.ping.queued)
		a.endPing()
	default:
		m.throttle.takePong(number)
	}
	return ok
}

func (a *attachment) endPing() {
	if a.ping != nil {
		close(a.ping.over)
		a.ping = nil
	}
}
