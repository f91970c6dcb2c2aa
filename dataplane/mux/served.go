package mux

import (
	"context"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
)

// Served is the target end of one import. It starts paused. Its methods are safe
// for concurrent use, and do nothing once the import has ended.
type Served struct {
	strand
	cancel context.CancelFunc // ends the call of AcceptImport
	done   chan struct{}

	toImporter   atomic.Uint64 // signals not yet queued
	fromImporter atomic.Uint64 // signals not yet given to onSignal
	onSignal     atomic.Pointer[func(n uint64)]

	// The rest is the pump's.
	accepted  bool
	signalled bool        // onSignal has been scheduled at some time
	mem       *shm.Region // retained; nil while paused
	writable  bool
	grant     *grant // the last key, if there was one

	// backlog holds the unanswered operations. Only the first touches mem, and
	// only the last can lack data.
	backlog      fifo[task]
	backlogBytes int
	budget       port.Budget // nil unless Charge was called

	// While lending, all that gets have lent lies between these offsets.
	lentFrom, lentTo uint64
}

// A task is an operation at its target.
type task struct {
	operation
	err *fault.Error // why it is refused
	// moved is how many bytes a put has written to the segment, or a get has queued.
	moved int
	// arrived is how many bytes of a put have come. Unless it is refused, those
	// from moved on are in held, at their offsets in the put.
	arrived int
	held    []byte
	charged bool // held is on the budget
}

func (t *task) missing() int {
	if t.kind != opPut {
		return 0
	}
	return t.length - t.arrived
}

// Serve applies operations to mem from now on, beginning with those that waited.
// It retains mem. Once it returns, no earlier memory is read or written.
func (s *Served) Serve(mem *shm.Region, writable bool) {
	s.change(func() {
		if s.ended {
			return
		}
		if mem != s.mem {
			if !mem.Retain() {
				s.revoke(fault.New(fault.Revoked, "the segment has been closed"))
				return
			}
			s.pause()
		}
		if writable != s.writable {
			s.withdrawKey()
		}
		s.mem, s.writable = mem, writable
		s.bell.Heat()
	})
}

// Pause has operations wait. Once it returns, the memory is not read or written.
// A put may have been written in part; Serve writes the rest.
func (s *Served) Pause() { s.change(s.pause) }

// Revoke fails the waiting operations and ends the import, for the reason. Once
// it returns, the memory is not read or written.
func (s *Served) Revoke(reason *fault.Error) { s.change(func() { s.revoke(reason) }) }

// Signal sends n signals to the importer. It never blocks.
func (s *Served) Signal(n uint64) {
	s.toImporter.Add(n)
	s.bell.Ring()
}

// OnSignal has f called with the number of the importer's signals, after its
// earlier puts have landed. Call it within AcceptImport.
func (s *Served) OnSignal(f func(n uint64)) { s.onSignal.Store(&f) }

// Done is closed when the import has ended or was refused, after the last call
// of the function given to OnSignal, and once its key is dead.
func (s *Served) Done() <-chan struct{} { return s.done }

func (s *Served) pause() {
	s.withdrawKey()
	s.reclaim()
	if s.mem != nil {
		s.mem.Release()
		s.mem = nil
	}
}

func (s *Served) revoke(reason *fault.Error) {
	if s.ended {
		return
	}
	for s.backlog.len() > 0 {
		s.backlog.at(0).refuse(reason)
		s.finish(0)
	}
	if s.accepted {
		s.sendSignals()
	}
	s.withdrawKey() // ahead of the close, which is the stream's last frame
	s.close(reason)
}

func (s *Served) peerClosed(reason *fault.Error) {
	if s.grant != nil {
		s.grant.sent = false // an importer closes with nothing in flight
	}
	s.end(reason)
}

func (s *Served) release(*fault.Error) {
	s.cancel()
	s.pause()
	for i := range s.backlog.len() {
		s.drop(s.backlog.at(i))
	}
	s.backlog = fifo[task]{}
	if s.budget != nil {
		s.budget.Close()
	}
	if dying := s.dyingKey(); dying != nil {
		go func() {
			<-dying
			s.m.callbacks.add(func() { close(s.done) })
		}()
	} else if s.signalled {
		s.m.callbacks.add(func() { close(s.done) })
	} else {
		close(s.done)
	}
}

// Poll is for the pump alone.
func (s *Served) Poll() bool {
	if s.ended || !s.accepted {
		return false
	}
	worked := s.work()
	worked = s.sendKey() || worked
	if s.toImporter.Load() != 0 && s.admit(0) {
		s.sendSignals()
		return true
	}
	return worked
}

func (s *Served) sendSignals() {
	if n := s.toImporter.Swap(0); n != 0 {
		s.m.emitWord(frameSignalled, s.id, n)
	}
}

func (s *Served) handle(h header, payload []byte) bool {
	op, ok := parseOperation(payload)
	if h.kind != frameOp || !ok || !s.accepted || s.expected() > 0 ||
		s.backlog.len() == maxFlightOps || s.backlogBytes+op.length > maxFlightBytes {
		return false
	}
	s.backlog.push(task{operation: op})
	s.backlogBytes += op.length
	s.offerKey(&op)
	s.work()
	return true
}

func (s *Served) last() *task { return s.backlog.at(s.backlog.len() - 1) }

func (s *Served) expected() int {
	if s.backlog.len() == 0 {
		return 0
	}
	return s.last().missing()
}

// direct reports whether the arriving put's next bytes go straight to the segment.
func (s *Served) direct() bool {
	t := s.last()
	return s.backlog.len() == 1 && s.mem != nil && t.moved == t.arrived && s.allows(t)
}

func (s *Served) place(n int) []byte {
	t := s.last()
	switch {
	case s.direct():
		s.protectGets(t.offset, t.length)
		return s.target(t)[t.arrived : t.arrived+n]
	case t.err != nil:
		return nil
	case t.held == nil:
		if s.hold(t); t.held == nil {
			return nil
		}
	}
	return t.held[t.arrived : t.arrived+n]
}

func (s *Served) filled(n int) {
	t := s.last()
	if s.direct() {
		t.moved += n
	}
	t.arrived += n
	s.work()
}

// target returns the part of the segment that an allowed put or get names.
func (s *Served) target(t *task) []byte { return s.mem.Bytes()[t.offset:][:t.length] }

// allows checks t against the present memory and rights, and refuses it for good
// if they do not allow it.
func (s *Served) allows(t *task) bool {
	var err error
	switch size := uint64(s.mem.Size()); {
	case t.err != nil || t.kind == opSignal:
	case !s.writable && (t.kind == opPut || t.kind == opAtomic && t.atomic.Writes()):
		err = fault.New(fault.Permission, "the import is read-only: the exporter must allow writing")
	case t.kind == opAtomic:
		err = t.atomic.Check(t.offset, size)
	default:
		err = shm.CheckRange(t.offset, uint64(t.length), size)
	}
	if err != nil {
		t.refuse(fault.From(err))
	}
	return t.err == nil
}

func (t *task) refuse(reason *fault.Error) {
	if t.err = reason; t.kind == opPut && t.moved > 0 {
		t.err = reason.Maybe()
	}
}

// work takes the backlog as far as it can go now.
func (s *Served) work() (worked bool) {
	for s.mem != nil && s.backlog.len() > 0 && s.step(s.backlog.at(0)) {
		worked = true
	}
	return worked
}

// step advances the first task, and reports whether it could.
func (s *Served) step(t *task) bool {
	allowed := s.allows(t)
	switch {
	case allowed && t.kind == opPut && t.moved < t.arrived:
		s.protectGets(t.offset, t.length)
		t.moved += copy(s.target(t)[t.moved:], t.held[t.moved:t.arrived])
	case allowed && t.kind == opGet && t.moved < t.length:
		return s.sendGot(t)
	case t.missing() > 0 || !s.admit(0):
		return false
	case allowed && t.kind == opAtomic:
		if t.atomic.Writes() {
			s.protectGets(t.offset, int(t.atomic.Width))
		}
		result, err := s.mem.Apply(t.offset, t.atomic)
		t.err = fault.From(err)
		s.finish(result)
	case allowed && t.kind == opSignal:
		s.reclaim() // the exporter may take it as leave to overwrite what was got
		s.passSignals(t.offset)
		s.finish(0)
	default:
		s.finish(0)
	}
	return true
}

func (s *Served) sendGot(t *task) bool {
	from, to := t.offset, t.offset+uint64(t.length)
	if s.lending() {
		from, to = min(from, s.lentFrom), max(to, s.lentTo)
	}
	s.lentFrom, s.lentTo = from, to
	n := s.sendPiece(s.mem, s.target(t)[t.moved:])
	t.moved += n
	return n > 0
}

// protectGets keeps a write from showing in earlier gets, whose data the outbox
// may read, or read again, until it is acknowledged.
func (s *Served) protectGets(offset uint64, length int) {
	if offset < s.lentTo && offset+uint64(length) > s.lentFrom {
		s.reclaim()
	}
}

func (s *Served) passSignals(n uint64) {
	f := s.onSignal.Load()
	if f == nil || n == 0 {
		return
	}
	// One call is pending for as long as the count is above zero, so it must not wrap.
	n = min(n, ^s.fromImporter.Load())
	if n > 0 && s.fromImporter.Add(n) == n {
		s.signalled = true
		s.m.callbacks.add(func() { (*f)(s.fromImporter.Swap(0)) })
	}
}

// finish answers the first task.
func (s *Served) finish(result uint64) {
	t := s.backlog.at(0)
	if t.err != nil {
		s.m.emitFault(frameFailed, s.id, t.err)
	} else {
		s.m.emitWord(frameDone, s.id, result)
	}
	if t.length <= smallBytes {
		s.sentSmall()
	}
	if t.held != nil {
		s.drop(t)
	}
	s.backlogBytes -= t.length
	s.backlog.pop()
}
