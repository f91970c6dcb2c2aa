package mux

import (
	"math"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// What one import may have in flight. The target holds its peer to the same.
const (
	maxFlightOps   = 256
	maxFlightBytes = 4 << 20
)

// An importer sends an application's operations to their target, and gives it
// their completions in the same order.
type importer struct {
	strand
	direct
	port *port.Port
	rx   *port.Rx
	tx   *port.Tx

	// flight holds the operations that have left the ring and whose completions
	// are not yet published. The first answered of them have their results.
	// Those after the first issued were cut off, and have yet to go again.
	flight           fifo[flying]
	answered, issued int
	flightBytes      int
	drained          bool // the last look found no operation
	stuck            bool // the last completion did not fit the ring

	signals uint64       // the exporter's, not yet published
	closing *fault.Error // the target's reason, kept until completions are out
	spare   [][]byte     // buffers for inline gets
}

// flying is an operation in flight.
type flying struct {
	operation
	// data is what a shared put sends or a get fills: part of region, which is
	// retained, or else a spare buffer.
	data   []byte
	region *shm.Region
	moved  int  // bytes queued or received
	cutOff bool // a device may have done some of it

	result uint64
	err    *fault.Error
}

func (m *Mux) addImporter(id streamID, p *port.Port) {
	i := &importer{port: p, rx: p.Rx(port.Requests), tx: p.Tx(port.Replies)}
	m.add(id, i)
	p.Notify(i.bell.Ring)
}

func (i *importer) release(reason *fault.Error) {
	for i.flight.len() > 0 {
		i.retire()
	}
	i.port.Discard(reason)
}

func (i *importer) peerClosed(reason *fault.Error) {
	i.closing = reason
	i.bell.Heat()
}

func (i *importer) Poll() bool {
	if i.ended {
		return false
	}
	// Read first: all that was posted before the port ended is then in sight.
	reason := i.port.Err()
	worked := i.complete(reason != nil)
	worked = i.returnKey() || worked
	if i.closing != nil {
		if !i.stuck && i.posted == 0 {
			i.end(i.closing)
		}
		return worked
	}
	for i.sendData() || i.issue() {
		worked = true
	}
	if reason != nil && i.drained && i.flight.len() == 0 {
		i.close(reason)
		return true
	}
	return worked
}

func (i *importer) Arm() {
	if i.ended {
		return
	}
	if !i.rx.Ready() {
		i.rx.Arm()
	}
	if i.stuck {
		i.tx.Arm()
	}
}

// sending returns the put that has data still to queue, if there is one.
func (i *importer) sending() *flying {
	if n := i.issued; n > i.answered && i.posted == 0 {
		if f := i.flight.at(n - 1); f.kind == opPut && f.err == nil && f.moved < f.length {
			return f
		}
	}
	return nil
}

func (i *importer) sendData() bool {
	f := i.sending()
	if f == nil {
		return false
	}
	n := i.sendPiece(f.region, f.data[f.moved:])
	f.moved += n
	return n > 0
}

// issue takes one operation from the ring, if it may go now.
func (i *importer) issue() bool {
	if i.issued < i.flight.len() {
		return i.reissue()
	}
	kind, tag, body := i.rx.Peek()
	if i.drained = kind == ring.None; i.drained {
		return false
	}
	op, ok := wire.ParseOp(kind, tag, body)
	if !ok {
		if i.posted == 0 { // the device has let go of the buffers
			i.port.Corrupt("a record is no operation")
			i.close(i.port.Err())
		}
		return false
	}
	length := int(op.Length)
	if i.sending() != nil || i.flight.len() == maxFlightOps || i.flightBytes+length > maxFlightBytes {
		return false
	}
	var work link.Op
	var local *buffer
	if i.keyFor != nil {
		work, local = i.translate(&op)
	}
	if !i.mayStart(work.Verb) {
		return false
	}
	f := i.prepare(&op)
	switch {
	case f.err != nil:
	case work.Verb != 0:
		i.post(work, local)
	default:
		i.emitOp(&f)
		if len(op.Data) > 0 {
			i.m.emitBytes(frameData, i.id, op.Data)
			f.moved = length
		}
	}
	i.rx.Advance()
	i.flight.push(f)
	i.issued++
	i.flightBytes += length
	i.passRefused()
	return true
}

func (i *importer) emitOp(f *flying) {
	// Going first, an ack saves the target a copy of what earlier gets lent.
	i.m.acknowledge(piggybackAckBytes)
	f.put(i.m.emit(header{kind: frameOp, stream: i.id, length: opBytes}))
	if f.length <= smallBytes {
		i.sentSmall()
	}
}

// prepare finds an operation's memory, and refuses what no target could allow.
// The segment's size and rights are the target's to check: they can change.
func (i *importer) prepare(op *wire.Op) flying {
	f := flying{operation: operation{length: int(op.Length), offset: op.Offset, atomic: op.Atomic}}
	switch op.Kind {
	case wire.Put, wire.PutShared:
		f.kind = opPut
	case wire.Get, wire.GetShared:
		f.kind = opGet
	case wire.Atomic:
		f.kind, f.err = opAtomic, fault.From(op.Atomic.Check(op.Offset, math.MaxUint64))
	default:
		f.kind = opSignal
	}
	switch {
	case op.Length > math.MaxUint64-op.Offset:
		f.err = fault.New(fault.OutOfRange, "%d bytes at offset %d lie outside any segment: keep offset plus length within the size", op.Length, int64(op.Offset))
	case op.Kind == wire.Get:
		f.data = i.takeSpare()[:op.Length]
	case op.Kind == wire.PutShared || op.Kind == wire.GetShared:
		region := i.port.Region(op.Region)
		if region == nil || !region.Retain() {
			f.err = fault.New(fault.Invalid, "buffer %d is not shared with the agent: keep it open until its operations complete", op.Region)
			break
		}
		data, err := region.Slice(op.RegionOffset, op.Length)
		f.region, f.data, f.err = region, data, fault.From(err)
	}
	return f
}

func (i *importer) takeSpare() []byte {
	n := len(i.spare) - 1
	if n < 0 {
		return make([]byte, wire.MaxInlineBytes)
	}
	b := i.spare[n]
	i.spare = i.spare[:n]
	return b
}

// passRefused counts as answered the operations that were never sent, once all
// before them are.
func (i *importer) passRefused() {
	for i.answered < i.issued && i.flight.at(i.answered).err != nil {
		i.answered++
	}
}

// oldest returns the operation that the target answers next, if there is one.
func (i *importer) oldest() *flying {
	if i.closing != nil || i.answered == i.issued || i.posted > 0 {
		return nil
	}
	return i.flight.at(i.answered)
}

func (i *importer) handle(h header, payload []byte) bool {
	i.bell.Heat()
	word, isWord := parseWord(payload)
	f := i.oldest()
	switch {
	case h.kind == frameSignalled && isWord:
		i.signals += word
		return true
	case h.kind == frameKey:
		return i.takeKey(payload)
	case h.kind == frameWithdrawn && len(payload) == 0:
		if i.owesKey { // the last one ran out of time; each has its answer
			i.m.emitBytes(frameReturned, i.id, nil)
		}
		i.keyFor, i.owesKey = nil, true
		return true
	case h.kind == frameDone && isWord && f != nil && f.moved == f.length:
		f.result = word
	case h.kind == frameFailed && f != nil:
		if f.err = i.m.parseFault(payload); f.cutOff && f.kind == opPut {
			f.err = f.err.Maybe()
		}
	default:
		return false
	}
	i.answered++
	i.passRefused()
	return true
}

func (i *importer) expected() int {
	if f := i.oldest(); f != nil && f.kind == opGet {
		return f.length - f.moved
	}
	return 0
}

func (i *importer) place(n int) []byte {
	f := i.oldest()
	return f.data[f.moved : f.moved+n]
}

func (i *importer) filled(n int) { i.oldest().moved += n }

// complete publishes completions and signals, or drops them if the application
// has gone.
func (i *importer) complete(gone bool) (worked bool) {
	i.stuck = true
	for ; i.answered > 0; i.answered-- {
		if !gone && !i.publish(i.flight.at(0)) {
			return worked
		}
		i.retire()
		worked = true
	}
	if i.signals > 0 {
		if !gone && !i.tx.TryWrite(wire.Signalled, i.signals, nil) {
			return worked
		}
		i.signals, worked = 0, true
	}
	i.stuck = false
	return worked
}

func (i *importer) publish(f *flying) bool {
	switch {
	case f.err != nil:
		return i.tx.TryWrite(wire.Failed, 0, f.err.Append(nil))
	case f.region == nil:
		return i.tx.TryWrite(wire.Done, f.result, f.data)
	default:
		return i.tx.TryWrite(wire.Done, f.result, nil)
	}
}

// retire forgets the first operation in flight.
func (i *importer) retire() {
	f := i.flight.at(0)
	if f.region != nil {
		f.region.Release()
	} else if f.data != nil {
		i.spare = append(i.spare, f.data)
	}
	i.flightBytes -= f.length
	i.flight.pop()
	i.issued--
}
