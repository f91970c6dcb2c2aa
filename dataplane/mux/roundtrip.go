package mux

import "time"

// A ping is one that awaits its pong.
type ping struct {
	// number is its offset in the outgoing stream, which no other ping shares.
	number uint64
	queued time.Time
}

func (m *Mux) sendPing() ping {
	p := ping{number: m.out.end, queued: time.Now()}
	m.emitWord(framePing, 0, p.number)
	return p
}

// A measurement is a ping that callers of MeasureRoundTrip wait for.
type measurement struct {
	ping
	over chan struct{}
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
		if a.measuring == nil {
			a.measuring = &measurement{ping: m.sendPing(), over: make(chan struct{})}
		}
		over = a.measuring.over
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
	case a != nil && a.measuring != nil && a.measuring.number == number:
		a.roundTrip = time.Since(a.measuring.queued)
		a.endMeasurement()
	default:
		m.throttle.takePong(number)
	}
	return ok
}

func (a *attachment) endMeasurement() {
	if a.measuring != nil {
		close(a.measuring.over)
		a.measuring = nil
	}
}
