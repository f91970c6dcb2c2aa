package mux

import (
	"fmt"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
)

const (
	heartbeatInterval = 150 * time.Millisecond
	silenceLimit      = 700 * time.Millisecond

	// An acknowledgement joins other frames once piggybackAckBytes have arrived
	// since the last, and goes alone after loneAckBytes.
	piggybackAckBytes = 4 << 10
	loneAckBytes      = 1 << 20

	// lastReads bounds the reading of a link that can no longer be written.
	lastReads = 256
)

// A sender that waits for room is owed an acknowledgement.
const _ = uint(bulkWindowBytes - 2*loneAckBytes)

// An attachment is a link, and how far the greetings on it have got.
type attachment struct {
	link link.Link

	mine, theirs  [greetingBytes]byte
	written, read int // bytes of mine and of theirs

	holding bool // the link has bytes to flush
	// The peer was last heard from at attachedAt plus heardAfter.
	attachedAt time.Time
	heardAfter time.Duration

	measuring *measurement  // nil unless one is in progress
	roundTrip time.Duration // what the last one found
}

func (a *attachment) up() bool { return a.read == greetingBytes }

// myCount and theirCount return what the greetings said had been received.
func (a *attachment) myCount() uint64    { return greetedCount(a.mine[:]) }
func (a *attachment) theirCount() uint64 { return greetedCount(a.theirs[:]) }

func (a *attachment) hear() { a.heardAfter = time.Since(a.attachedAt) }

func (a *attachment) silence() time.Duration { return time.Since(a.attachedAt) - a.heardAfter }

func (m *Mux) attach(l link.Link) {
	m.detach()
	m.attached = &attachment{link: l, attachedAt: time.Now()}
	m.throttle = newThrottle()
	putGreeting(m.attached.mine[:], m.in.received)
	if l, ok := l.(link.OneSided); ok {
		m.device = newDevice(m, l)
	}
	m.ticker.Reset(heartbeatInterval)
}

func (m *Mux) detach() {
	if m.attached != nil {
		_ = m.attached.link.Close() // whatever it loses is sent again
		m.attached.endMeasurement()
		m.attached = nil
	}
	if d := m.device; d != nil {
		m.device = nil
		d.close()
	}
}

// broken is lose for a link that may still be read. A peer that said goodbye and
// closed fails writes before it fails reads.
func (m *Mux) broken(err error) {
	for i := 0; i < lastReads && m.err == nil && m.receive(); i++ {
	}
	m.lose(err)
}

// lose drops the link, and reports that unless the session is over.
func (m *Mux) lose(err error) {
	if m.attached == nil {
		return
	}
	l := m.attached.link
	m.detach()
	if m.err == nil && m.config.LinkDown != nil {
		m.callbacks.add(func() { m.config.LinkDown(l, err) })
	}
}

// resume acts on the peer's greeting.
func (m *Mux) resume(a *attachment) {
	theirVersion, received, ok := parseGreeting(a.theirs[:])
	switch {
	case !ok:
		m.detach()
		m.corrupt("a link began with no greeting")
	case theirVersion != version:
		m.detach()
		m.fail(fault.New(fault.Version, "its links have version %d and this node's have version %d: upgrade the older agent", theirVersion, version).At(m.config.Peer))
	case received > m.out.furthest:
		m.detach()
		m.corrupt("the peer claims bytes that were never sent")
	case received < m.out.acked:
		// Two links were attached in opposite orders, and the peer has left this one.
		m.lose(fmt.Errorf("the link would resume at byte %d, but the peer has since acknowledged %d", received, m.out.acked))
	default:
		m.out.rewind(received)
		if m.everUp {
			m.stats.Resumes++
		}
		m.everUp = true
		if m.config.LinkUp != nil {
			m.callbacks.add(func() { m.config.LinkUp(a.link) })
		}
	}
}

func (m *Mux) wantsToWrite() bool {
	a := m.attached
	return a != nil && (a.holding || a.written < greetingBytes || a.up() && m.out.unsent() > 0)
}

// send makes one write, and reports whether the link took anything.
func (m *Mux) send() bool {
	if !m.wantsToWrite() {
		return false
	}
	a, bufs := m.attached, m.vectors[:0]
	greeting := a.written < greetingBytes
	if greeting {
		bufs = append(bufs, a.mine[a.written:])
	} else if a.up() {
		bufs = m.out.gather(bufs)
	}
	n, err := a.link.Write(bufs)
	clear(bufs)
	if greeting {
		a.written += n
	} else {
		m.out.advance(n)
		m.stats.BytesSent += uint64(n)
		if n > 0 {
			m.throttle.lastWrite = uint64(n)
		}
	}
	flushed := false
	if err == nil {
		flushed, err = a.link.Flush()
	}
	a.holding = !flushed
	if err != nil {
		m.broken(err)
		return true
	}
	return n > 0
}

// receive makes one read, and reports whether it brought anything.
func (m *Mux) receive() bool {
	a := m.attached
	if a == nil {
		return false
	}
	var n int
	var err error
	if a.up() {
		n, err = m.readFrames(a.link)
	} else {
		n, err = a.link.Read(append(m.vectors[:0], a.theirs[a.read:]))
		if a.read += n; a.up() {
			m.resume(a)
		}
	}
	if n > 0 {
		a.hear()
	}
	if err != nil {
		m.lose(err)
	}
	return n > 0
}

// acknowledge queues an ack if that many bytes have arrived since the last.
func (m *Mux) acknowledge(afterBytes uint64) {
	if m.in.received-m.in.acknowledged >= afterBytes {
		m.in.acknowledged = m.in.received
		m.emitWord(frameAck, 0, m.in.received)
	}
}

// tick sends the heartbeat and listens for the peer's. It stops without a link.
func (m *Mux) tick() {
	m.tickDue.Store(false)
	m.throttle.tick()
	a := m.attached
	if a == nil || m.err != nil {
		return
	}
	if a.silence() >= m.patience {
		// The silence may be this process's own, if it was stopped.
		if !m.receive() {
			m.lose(fmt.Errorf("the peer has been silent for %v", a.silence().Round(time.Millisecond)))
			return
		}
	}
	if m.device != nil {
		m.device.sweep()
	}
	if a.up() && m.out.unsent() == 0 {
		m.acknowledge(0)
	}
	m.ticker.Reset(min(heartbeatInterval, m.patience-a.silence()))
}
