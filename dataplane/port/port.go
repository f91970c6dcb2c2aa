// Package port joins two processes on one host: three rings in shared memory,
// and a socket for wake-ups, descriptors and the news of a death. A channel
// between local peers is one port; between hosts it is a port to the agent at
// each end. It is not API.
package port

import (
	"context"
	"os"
	"sync"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

// Port is one side of a port. Its methods are safe for concurrent use; each Tx
// and Rx belongs to one goroutine at a time.
//
// A port ends when either side closes it or dies. Records published before that
// stay readable until Release.
type Port struct {
	side     Side
	geometry Geometry
	socket   socket
	budget   Budget
	tx       [Lanes]*Tx
	rx       [Lanes]*Rx

	accepted chan struct{}
	done     chan struct{}
	// told is closed after done, once the peer has been sent the reason.
	told   chan struct{}
	err    atomic.Pointer[fault.Error]
	notify atomic.Pointer[func()]

	// receiving makes taking a packet and acting on it one step.
	receiving  sync.Mutex
	inbox      inbox
	isAccepted bool

	mu       sync.Mutex
	released bool
	memory   *shm.Region
	// resized holds the lanes' present rings, where they are not in memory.
	resized [Lanes]*shm.Region
	// offered holds the rings that the peer has sent and not yet switched to.
	offered [Lanes][]offeredRing
	// written holds the cost of each ring that this side has made for a lane,
	// from the one that the reader is in, if that is one of them, to the newest.
	written [Lanes][]Cost
	// followed says that the lane's reader has left the ring that it began with.
	followed [Lanes]bool
	shared   map[uint32]*shm.Region
	// gauges follow the lanes that a metered side writes, and gauged is the cells
	// that they have found since TakeWritten.
	gauges [Lanes]*ring.Gauge
	gauged uint64
}

// Open returns one side of the port whose memory came from NewMemory. It takes
// over sock, even on failure, and does not keep memory.
func Open(side Side, sock, memory *os.File) (*Port, error) {
	return OpenWithin(unlimited{}, side, sock, memory)
}

// OpenWithin is Open for a port whose later rings and shared buffers are charged
// to budget. It closes budget on failure, or else on Release.
func OpenWithin(budget Budget, side Side, sock, memory *os.File) (*Port, error) {
	s, err := newSocket(sock)
	if err != nil {
		budget.Close()
		return nil, err
	}
	p := &Port{side: side, socket: s, budget: budget, accepted: make(chan struct{}), done: make(chan struct{}), told: make(chan struct{})}
	if err := p.mapLanes(memory); err != nil {
		budget.Close()
		s.sendClose(fault.From(err))
		return nil, err
	}
	go p.listen()
	return p, nil
}

func (p *Port) mapLanes(memory *os.File) (err error) {
	if p.memory, err = shm.Map(memory, true); err != nil {
		return err
	}
	if p.geometry, err = readGeometry(p.memory.Bytes()); err != nil {
		p.memory.Release()
		return err
	}
	mem := p.memory.Bytes()[headerBytes:]
	for lane := range Lanes {
		cells := p.geometry[lane]
		if p.side.Writes(lane) {
			p.tx[lane] = &Tx{Writer: ring.NewWriter(mem, cells, p.socket.ring), end: newEnd(p, lane)}
		} else {
			p.rx[lane] = &Rx{Reader: ring.NewReader(mem, cells, p.socket.ring), end: newEnd(p, lane)}
		}
		mem = mem[ring.Bytes(cells):]
	}
	return nil
}

// Pair returns both sides of a new port, for use within one process.
func Pair(g Geometry) (dialer, acceptor *Port, err error) {
	memory, err := NewMemory(g)
	if err != nil {
		return nil, nil, err
	}
	defer memory.Close()
	a, b, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	if dialer, err = Open(Dialer, a, memory); err != nil {
		_ = b.Close()
		return nil, nil, err
	}
	if acceptor, err = Open(Acceptor, b, memory); err != nil {
		dialer.Discard(fault.From(err))
		return nil, nil, err
	}
	return dialer, acceptor, nil
}

// Side returns which side this is.
func (p *Port) Side() Side { return p.side }

// Geometry returns the depths that the lanes began with.
func (p *Port) Geometry() Geometry { return p.geometry }

// Tx returns the lane's writer, or nil if this side reads it.
func (p *Port) Tx(lane Lane) *Tx { return p.tx[lane] }

// Rx returns the lane's reader, or nil if this side writes it.
func (p *Port) Rx(lane Lane) *Rx { return p.rx[lane] }

// Notify has f called, now and whenever the peer rings or the port ends. It
// runs on any goroutine and must not block.
func (p *Port) Notify(f func()) {
	p.notify.Store(&f)
	f()
}

// Accept tells the dialer that the port is taken. To refuse it, close it.
func (p *Port) Accept() { _ = p.socket.trySend([]byte{packetAccept}, nil) }

// WaitAccepted waits for the acceptor's Accept, or returns its refusal.
func (p *Port) WaitAccepted(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.accepted:
	case <-p.done:
	}
	select {
	case <-p.accepted: // even if it has closed since
		return nil
	default:
		return p.Err()
	}
}

// Done is closed when the port has ended.
func (p *Port) Done() <-chan struct{} { return p.done }

// Err returns why the port ended, or nil. A side that died, or gave no reason,
// shows as fault.PeerGone. To lose no record, read Err before the last Peek.
func (p *Port) Err() *fault.Error { return p.err.Load() }

// Vanished reports whether the port ended because the process at its other end
// died, as opposed to one further away.
func (p *Port) Vanished() bool { return p.Err() == errPeerGone }

// Close ends the port for the reason, which both sides then see in Err. It does
// nothing to a port that has ended.
func (p *Port) Close(reason *fault.Error) { p.CloseAs(reason, reason) }

// CloseAs is Close with one reason for this side and another for the peer.
func (p *Port) CloseAs(mine, theirs *fault.Error) {
	if p.end(mine) {
		p.socket.sendClose(theirs)
		close(p.told)
	}
}

// Release gives up the memory of a port that has ended. Its readers call it
// when they are done: from then on the rings read as empty, and a body that was
// peeked reads as zeros. Writers need not care.
func (p *Port) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released {
		return
	}
	p.released = true
	p.readGauges()
	p.gauges = [Lanes]*ring.Gauge{}
	p.memory.Release()
	for lane := range Lanes {
		if p.resized[lane] != nil {
			p.resized[lane].Release()
		}
		for _, offer := range p.offered[lane] {
			offer.region.Release()
		}
		p.offered[lane] = nil
	}
	for _, region := range p.shared {
		region.Release()
	}
	p.shared = nil
	p.budget.Close()
}

// Discard is Close and Release, for a port that nobody is reading.
func (p *Port) Discard(reason *fault.Error) {
	p.Close(reason)
	p.Release()
}

// Corrupt ends the port because the peer broke the protocol.
func (p *Port) Corrupt(what string) {
	p.Close(fault.New(fault.Corrupt, "the channel is corrupt and was closed: %s; open a new one", what))
}

func (p *Port) end(reason *fault.Error) bool {
	if !p.err.CompareAndSwap(nil, reason) {
		return false
	}
	close(p.done)
	p.wake()
	return true
}

// wake tells all that wait on this side to look again.
func (p *Port) wake() {
	for lane := range Lanes {
		if p.side.Writes(lane) {
			p.tx[lane].wake()
		} else {
			p.rx[lane].wake()
		}
	}
	if f := p.notify.Load(); f != nil {
		(*f)()
	}
}
