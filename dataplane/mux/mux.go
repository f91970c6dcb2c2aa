// Package mux carries the channels and imports between two agents over one link
// at a time. It is not API.
//
// A session is one byte stream each way (frame.go). The sender keeps what has not
// been acknowledged (outbox.go) and the receiver counts what it has (inbox.go),
// so a new link takes up at the very byte where the last one stopped
// (attachment.go). Streams share it: channels (channel.go), and the two ends of
// imports (importer.go, served.go).
//
// A link may also do operations in hardware (device.go). The target of an import
// then registers its memory (pin.go) and sends a key (grant.go), with which the
// importer goes round the byte stream (hardware.go).
//
// One goroutine, the pump, owns all of a session's state and waits for nobody
// (pump.go). Other goroutines send it commands.
package mux

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
)

// Config describes a session.
//
// Its functions and those given to Served.OnSignal run one at a time,
// in order, and not on the pump, so they may call any method. They should be brief.
type Config struct {
	// Peer is the node at the far end, which errors name.
	Peer string
	// Acceptor answers the peer's opens. If it is nil they are refused.
	Acceptor Acceptor
	// BusyPoll keeps the pump awake while there is a link and a stream.
	BusyPoll bool
	// LinkUp, if set, is called once both ends have agreed where to resume.
	LinkUp func(link.Link)
	// LinkDown, if set, is called when a link has failed or fallen silent, and
	// has been closed. It is not called for one that Attach or Close closes.
	LinkDown func(link.Link, error)
	// PinFailed, if set, is called the first time that a link cannot register
	// memory. Operations on that memory go as frames.
	PinFailed func(error)
}

// Acceptor answers opens. Each call has a goroutine of its own, and its context
// ends when the session does, the opener gives up, or the call returns.
type Acceptor interface {
	// AcceptChannel returns the Dialer side of an accepted port of geometry g,
	// which the Mux then owns.
	AcceptChannel(ctx context.Context, request []byte, g port.Geometry) (p *port.Port, reply []byte, err error)
	// AcceptImport takes on s, or refuses it.
	AcceptImport(ctx context.Context, request []byte, s *Served) (reply []byte, err error)
}

// Stats counts a session's traffic.
type Stats struct {
	// BytesSent includes what had to be sent again.
	BytesSent, BytesReceived   uint64
	FramesSent, FramesReceived uint64
	// HardwareOps counts this end's gets, puts and atomics that a device did, and
	// HardwareBytes their data, which the counts above leave out.
	HardwareOps, HardwareBytes uint64
	// HardwareBytesRead is the part of HardwareBytes that gets brought here.
	HardwareBytesRead uint64
	// RoundTrip is the last that MeasureRoundTrip found on the present link, or 0.
	RoundTrip time.Duration
	// Resumes is how many links have come up after the first.
	Resumes uint64
	// Streams is how many channels and imports are open or opening.
	Streams int
	// QueuedBytes is how much the peer has yet to acknowledge.
	QueuedBytes int
}

// Mux is one end of a session. Its methods are safe for concurrent use.
type Mux struct {
	config    Config
	set       *doorbell.Set
	callbacks callbacks
	openSlots chan struct{} // holds a token for each open of this end's in progress
	done      chan struct{}
	tickDue   atomic.Bool

	mu          sync.Mutex
	commands    []func() // about one for each goroutine that is calling
	stopped     bool     // the pump takes no more commands
	anyCommands atomic.Bool

	// The rest is the pump's. Others may read err and final once done is closed.
	err   *fault.Error
	final Stats
	stats Stats

	attached   *attachment   // nil without a link
	device     *device       // nil unless that link works in hardware
	patience   time.Duration // how long a link may be silent
	returnTime time.Duration // how long a withdrawn key may live
	everUp     bool
	ticker     *time.Timer
	out        outbox
	in         inbox
	vectors    [32][]byte

	streams    map[streamID]stream
	lastOpened streamID // by this end
	lastTaken  streamID // by the peer
	accepting  int      // calls of the Acceptor in progress
	heldBytes  int      // of the puts that wait in all the Served
	queue      fifo[*strand]
	turn       *strand  // the one that has just left queue
	turnEnd    uint64   // about where in the outbox the last frame that needed a turn ends
	lastTurn   streamID // whose that was
	throttle   throttle
	pinged     bool // in this round
}

// New starts a session, which has no link yet. The caller must Close it.
func New(config Config) *Mux {
	m := &Mux{
		config:     config,
		set:        doorbell.NewSet(),
		openSlots:  make(chan struct{}, MaxOpening),
		done:       make(chan struct{}),
		patience:   silenceLimit,
		returnTime: returnTime,
		in:         newInbox(),
		streams:    make(map[streamID]stream),
		lastOpened: 1,
		throttle:   newThrottle(),
	}
	m.ticker = time.AfterFunc(heartbeatInterval, func() {
		m.tickDue.Store(true)
		m.set.Wake()
	})
	go m.pump()
	return m
}

// Attach takes over l and closes the link before it. The peer must attach the
// other end. If the session has ended, l is closed.
func (m *Mux) Attach(l link.Link) {
	if !m.call(func() { m.attach(l) }) {
		_ = l.Close()
	}
}

// Close ends the session, and every stream with it, for the reason. It tells the
// peer if a link is up. Once it returns, nothing more of the peer's is applied.
func (m *Mux) Close(reason *fault.Error) {
	if reason == nil {
		reason = fault.New(fault.SessionEnded, "the session was closed")
	}
	m.call(func() { m.fail(reason) })
	<-m.done
}

// Done is closed when the session has ended.
func (m *Mux) Done() <-chan struct{} { return m.done }

// Err returns why the session ended, or nil.
func (m *Mux) Err() *fault.Error {
	select {
	case <-m.done:
		return m.err
	default:
		return nil
	}
}

// Stats returns the counts so far.
func (m *Mux) Stats() (stats Stats) {
	if !m.call(func() { stats = m.snapshot() }) {
		return m.final
	}
	return stats
}

func (m *Mux) snapshot() Stats {
	stats := m.stats
	stats.BytesReceived, stats.Streams, stats.QueuedBytes = m.in.received, len(m.streams), m.out.unacked()
	if m.attached != nil {
		stats.RoundTrip = m.attached.roundTrip
	}
	return stats
}

// call runs f on the pump and returns true. If the session ends first, it waits
// until that is complete and returns false.
func (m *Mux) call(f func()) bool {
	ran := make(chan struct{})
	m.mu.Lock()
	if !m.stopped {
		m.commands = append(m.commands, func() {
			f()
			close(ran)
		})
		m.anyCommands.Store(true)
	}
	m.mu.Unlock()
	m.set.Wake()
	select {
	case <-ran:
		return true
	case <-m.done:
	}
	select {
	case <-ran:
		return true
	default:
		return false
	}
}
