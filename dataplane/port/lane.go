package port

import (
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

// Resized is the kind of the last record in a ring whose writer has moved to
// another. Its tag is the new depth, and its body is empty. Kinds from Resized
// up are not for users.
const Resized ring.Kind = 254

// end is what the two ends of a lane have in common.
type end struct {
	port  *Port
	lane  Lane
	woken chan struct{}
	// Spinner paces Wait.
	Spinner doorbell.Spinner
	sleeper doorbell.Sleeper
}

func newEnd(p *Port, lane Lane) end { return end{port: p, lane: lane, woken: make(chan struct{}, 1)} }

func (e *end) wake() {
	select {
	case e.woken <- struct{}{}:
	default:
	}
}

// wait returns true once ready does, or false if cancel closes or the port ends.
func (e *end) wait(cancel <-chan struct{}, ready func() bool, arm func()) bool {
	defer e.Spinner.Reset()
	for looks := 1; ; looks++ {
		ended := e.port.Err() != nil
		if ready() {
			return true
		}
		if ended || looks%256 == 0 && closed(cancel) {
			return false
		}
		if !e.Spinner.Spin() && !e.sleeper.Doze(arm, ready, e.woken, cancel) {
			return false
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// switchTo makes region the lane's ring, and lets go of the one before.
func (e *end) switchTo(region *shm.Region) {
	p := e.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released {
		region.Release()
	} else if old := p.resized[e.lane]; old != nil {
		old.Release()
		if !p.side.Writes(e.lane) { // a writer's is held until the reader leaves it
			p.budget.Give(mappedCost(old.Size()))
		}
	}
	p.resized[e.lane] = region
}

// Tx is the writing end of a lane. Writing to a port that has ended succeeds
// and goes nowhere, so check Port.Err first.
type Tx struct {
	ring.Writer
	end
}

// Wait returns true once a body of that length fits, or false if cancel closes
// or the port ends.
func (t *Tx) Wait(cancel <-chan struct{}, length int) bool {
	return t.wait(cancel, func() bool { return t.Fits(length) }, t.Arm)
}

// Arm asks the reader to ring when it returns credit, and ends the port if the
// reader has spoiled the count. Look for room again afterwards.
func (t *Tx) Arm() {
	if t.Broken() {
		t.port.Corrupt("its reader returned credit that it never had")
	}
	t.Writer.Arm()
}

// Resize moves the lane to a new, empty ring. The reader follows once it has
// read the old one to its end. It never blocks, and fails with
// fault.WouldBlock unless an empty record fits.
func (t *Tx) Resize(cells int) error {
	if err := ring.CheckDepth(cells); err != nil {
		return err
	}
	if !t.Fits(0) {
		return fault.New(fault.WouldBlock, "the queue is full")
	}
	p, cost := t.port, allocatedCost(int64(ring.Bytes(cells)))
	p.drain() // the reader may have left a ring
	if err := p.budget.Take(cost); err != nil {
		return err
	}
	region, file, err := shm.Create("ring", cost.Allocated)
	if err != nil {
		p.budget.Give(cost)
		return err
	}
	defer file.Close()
	packet := binary.LittleEndian.AppendUint32([]byte{packetRing, byte(t.lane)}, uint32(cells))
	if err := t.port.socket.trySend(packet, file); err != nil {
		region.Release()
		p.budget.Give(cost)
		return fault.New(fault.Limit, "the peer takes no new queue: %v; check that it is running", err)
	}
	p.mu.Lock()
	p.written[t.lane] = append(p.written[t.lane], cost)
	p.mu.Unlock()
	t.TryWrite(Resized, uint64(cells), nil)
	t.Writer = ring.NewWriter(region.Bytes(), cells, t.port.socket.ring)
	t.followGauge()
	t.switchTo(region)
	return nil
}

// Rx is the reading end of a lane.
type Rx struct {
	ring.Reader
	end
}

// Peek is ring.Reader.Peek, but for two kinds. Corrupt ends the port and shows
// as None. Resized is returned once, already consumed; most callers skip it.
func (r *Rx) Peek() (ring.Kind, uint64, []byte) {
	kind, tag, body := r.Reader.Peek()
	if kind < Resized {
		return kind, tag, body
	}
	if kind == Resized && r.follow() {
		return Resized, uint64(r.Depth()), nil
	}
	r.port.Corrupt("a record's header is malformed")
	return ring.None, 0, nil
}

// Wait returns true once there is a record, or false if cancel closes or the
// port has ended with none left.
func (r *Rx) Wait(cancel <-chan struct{}) bool { return r.wait(cancel, r.Ready, r.Arm) }

func (r *Rx) follow() bool {
	p := r.port
	p.drain() // the ring was offered before the record was written
	p.mu.Lock()
	offers := p.offered[r.lane]
	if len(offers) == 0 {
		p.mu.Unlock()
		return false
	}
	p.offered[r.lane] = offers[1:]
	p.mu.Unlock()
	r.Reader = ring.NewReader(offers[0].region.Bytes(), offers[0].cells, p.socket.ring)
	r.switchTo(offers[0].region)
	// If this is lost, the writer counts the old ring for longer.
	_ = p.socket.trySend([]byte{packetFollowed, byte(r.lane)}, nil)
	return true
}
