package mux

import (
	"time"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
)

const (
	// streamingBytes is how much one round must move for the next to follow
	// without a yield. After less, an application is probably waiting for the CPU
	// to answer on. So it is while either end throttles its bulk.
	streamingBytes = 32 << 10
	// askingBytes is the longest write that is taken for a question.
	askingBytes = 256
	// lingerTime is how long an ended session tries to get its goodbye out.
	lingerTime = 250 * time.Millisecond
)

func (m *Mux) pump() {
	spinner := doorbell.Spinner{Far: true}
	var sleeper doorbell.Sleeper
	wake := m.set.Wake
	var vigil vigil
	drowsy := false // nothing has happened since the last sleep
	for m.err == nil {
		sent, received := m.stats.BytesSent, m.in.received
		worked := m.round()
		sent, received = m.stats.BytesSent-sent, m.in.received-received
		spinner.Busy = m.config.BusyPoll && m.attached != nil && len(m.streams) > 0
		switch {
		case worked:
			drowsy = false
			spinner.Reset()
			if received > 0 {
				vigil.answered()
			}
			asked := spinner.Busy && received == 0 && sent > 0 && sent <= askingBytes
			streaming := sent+received >= streamingBytes && !m.throttle.on() && !m.pinged
			if !streaming && (!asked || !vigil.begin(time.Now())) {
				spinner.Spin()
			}
		case vigil.kept():
			vigil.check(time.Now())
		case m.err == nil && (drowsy || !spinner.Spin()):
			drowsy = m.sleep(&sleeper, wake)
		}
	}
	m.shutDown()
}

// round does what there is to do, and reports whether there was anything.
func (m *Mux) round() bool {
	m.pinged = false
	worked := m.obey()
	if m.tickDue.Load() {
		m.tick()
	}
	worked = m.produce() || worked
	if m.device != nil && m.err == nil {
		worked = m.device.work() || worked
	}
	if m.err == nil && m.receive() {
		m.produce()
		return true
	}
	return worked
}

func (m *Mux) obey() bool {
	if !m.anyCommands.Load() {
		return false
	}
	m.mu.Lock()
	commands := m.commands
	m.commands = nil
	m.anyCommands.Store(false)
	m.mu.Unlock()
	for _, command := range commands {
		if m.err == nil {
			command()
		}
	}
	return true
}

// produce has the streams queue what they can, and sends it in one write.
func (m *Mux) produce() bool {
	if m.err != nil {
		return false
	}
	worked := m.giveTurns()
	worked = m.set.Poll() || worked
	m.pingAfterBulk()
	if m.out.unacked() > maxQueuedBytes {
		m.blame(fault.New(fault.Limit, "the session has %d bytes queued that the peer does not take; check the link", m.out.unacked()))
		return false
	}
	if m.out.unsent() > 0 {
		m.acknowledge(piggybackAckBytes)
	} else {
		m.acknowledge(loneAckBytes)
	}
	return m.send() || worked
}

// sleep waits for work, and returns false if there was some already.
func (m *Mux) sleep(sleeper *doorbell.Sleeper, wake func()) bool {
	rest := m.set.Settle()
	if rest == doorbell.Awake {
		return false
	}
	if a := m.attached; a != nil {
		when := link.Readable
		if m.wantsToWrite() {
			when |= link.Writable
		}
		if err := a.link.Notify(when, wake); err != nil {
			m.lose(err)
		}
	}
	return sleeper.Sleep(rest, m.set.Woken(), nil)
}

// fail ends the session, and says goodbye.
func (m *Mux) fail(reason *fault.Error) {
	if m.err == nil {
		m.err = reason
		m.emitFault(frameGoodbye, 0, reason)
	}
}

// blame is fail for a reason in which each end names the other.
func (m *Mux) blame(reason *fault.Error) {
	if m.err == nil {
		m.fail(reason)
		m.err = reason.At(m.config.Peer)
	}
}

// corrupt ends the session because the peer broke the protocol.
func (m *Mux) corrupt(what string) {
	m.blame(fault.New(fault.Corrupt, "the session is corrupt and was ended: %s; the next use starts a new one", what))
}

func (m *Mux) shutDown() {
	m.ticker.Stop()
	if m.device != nil {
		// The peer's device must stop before the goodbye, and this end's before
		// the applications have their buffers back.
		m.device.killKeys()
		m.send()
		m.linger()
		m.detach()
	}
	for _, s := range m.streams {
		s.base().end(m.err.At(m.config.Peer))
	}
	m.mu.Lock()
	m.stopped, m.commands = true, nil
	m.mu.Unlock()
	m.send()
	if !m.wantsToWrite() {
		m.detach()
	}
	m.final = m.snapshot()
	close(m.done)
	m.linger()
	m.detach()
	m.out, m.in = outbox{}, inbox{}
}

// linger sends what is left, which ends with the goodbye.
func (m *Mux) linger() {
	deadline := time.NewTimer(lingerTime)
	defer deadline.Stop()
	for m.wantsToWrite() && m.attached.link.Notify(link.Writable, m.set.Wake) == nil {
		select {
		case <-deadline.C:
			return
		case <-m.set.Woken():
			m.send()
		}
	}
}
