package weft

import (
	"context"
	"os"
	"sync"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

const (
	// maxQueuedOps is how many of an import's operations may be outstanding.
	maxQueuedOps = 256
	// Ordinary slices pass through a staging buffer in pieces, so that copying
	// one overlaps sending another.
	stagingBytes     = 2 << 20
	stagedPieceBytes = 256 << 10
	// stagingID is the staging buffer's. A Buffer's counts from 1.
	stagingID = 0
)

// served is a route through the agent: operations go out on a port, and are
// answered in order.
type served struct {
	of      *Import
	port    *port.Port
	answers *port.Rx
	poller  *poller
	bell    *doorbell.Bell
	buffers buffers

	// gate is held to queue an operation, and guards the fields under it.
	gate gate
	ops  *port.Tx
	// room is finished by any answer.
	room waiter

	mu sync.Mutex
	// queue holds operations from answered up to queued, modulo its length.
	queue            [maxQueuedOps]queuedOp
	answered, queued uint64
	// staging is made on first use, with the gate held too. It outlasts the
	// rings, so that no operation moves zeros in place of its data.
	staging *shm.Region
	// The staging buffer is in use from stageFreed up to stageUsed, modulo its size.
	stageFreed, stageUsed uint64
	ended                 error
}

// queuedOp is an operation that waits for its answer.
type queuedOp struct {
	// job is nil if its caller has given up.
	job *job
	// into is where a get's data is copied, from staged or else from the answer.
	into, staged []byte
	stageEnd     uint64
	writes       bool
	endsSpan     bool
}

// progress is the part of a job that its route's lock guards.
type progress struct {
	outstanding int
	// spans counts those done before any failed.
	spans int
	// begun is true while a span has some of its pieces done.
	begun, writes bool
	result        uint64
	failed        error
}

// openServed takes over socket.
func openServed(m *Import, socket, memory *os.File) (*served, error) {
	p, err := port.Open(port.Dialer, socket, memory)
	if err != nil {
		return nil, err
	}
	s := &served{of: m, port: p, answers: p.Rx(port.Replies), ops: p.Tx(port.Requests), gate: newGate()}
	s.buffers.port = p
	s.poller = newPoller(m.client.busyPoll, true)
	s.ops.Spinner = s.poller.spinner()
	s.bell = s.poller.set.Add(s)
	p.Notify(s.bell.Ring)
	go s.poller.run()
	return s, nil
}

// perform does one operation that moves no data.
func (s *served) perform(ctx context.Context, op wire.Op) (uint64, error) {
	j := newJob()
	if j.refused = s.gate.enter(ctx); j.refused == nil {
		j.refused = s.enqueue(ctx, &op, queuedOp{job: j, writes: op.Atomic.Writes(), endsSpan: true}, nil)
		s.gate.leave()
	}
	_, result, err := finishJob(ctx, j)
	return result, err
}

// startSpan queues a get or put, in pieces.
func (s *served) startSpan(ctx context.Context, j *job, write bool, span Span) error {
	if err := s.gate.enter(ctx); err != nil {
		return err
	}
	defer s.gate.leave()
	buffer, bufferOffset := s.buffers.find(span.Data)
	for done := 0; ; {
		rest := span.Data[done:]
		op := wire.Op{Kind: wire.GetShared, Offset: uint64(span.Offset) + uint64(done)}
		entry := queuedOp{job: j, writes: write}
		var piece, stage []byte
		switch {
		case len(rest) <= wire.MaxInlineBytes:
			piece, op.Kind = rest, wire.Get
		case buffer != nil:
			piece, op.Region, op.RegionOffset = rest[:min(len(rest), wire.MaxSharedBytes)], buffer.id, bufferOffset+uint64(done)
		default:
			piece = rest[:min(len(rest), stagedPieceBytes)]
			stage = piece
		}
		switch {
		case write && op.Kind == wire.Get:
			op.Kind, op.Data = wire.Put, piece
		case write:
			op.Kind = wire.PutShared
		case op.Kind == wire.Get || stage != nil:
			entry.into = piece
		}
		op.Length, entry.endsSpan = uint64(len(piece)), len(piece) == len(rest)
		switch err := s.enqueue(ctx, &op, entry, stage); {
		case err != nil && write && done > 0:
			return uncertain(err, s.of.node)
		case err != nil || entry.endsSpan:
			return err
		}
		done += len(piece)
	}
}

// enqueue sends an operation, with its data in the staging buffer if stage is
// not nil. The gate is held.
func (s *served) enqueue(ctx context.Context, op *wire.Op, entry queuedOp, stage []byte) error {
	if stage != nil && s.staging == nil {
		if err := s.openStaging(); err != nil {
			return wrap(err, "")
		}
	}
	if !s.ops.Fits(op.BodyBytes()) && !s.ops.Wait(ctx.Done(), op.BodyBytes()) && ctx.Err() != nil {
		return ctx.Err()
	}
	s.mu.Lock()
	start, fits := s.place(len(stage))
	for ; !fits && s.ended == nil; start, fits = s.place(len(stage)) {
		s.room.reset()
		s.mu.Unlock()
		if err := s.poller.await(ctx, &s.room); err != nil {
			return err
		}
		s.mu.Lock()
	}
	if reason := s.of.client.ended(s.port, s.of.node, true); reason != nil {
		s.mu.Unlock()
		return wrap(reason, "")
	}
	if stage != nil {
		op.Region, op.RegionOffset = stagingID, start%stagingBytes
		entry.staged = s.staging.Bytes()[op.RegionOffset:][:len(stage)]
		s.stageUsed = start + uint64(len(stage))
	}
	entry.stageEnd = s.stageUsed
	s.queue[s.queued%maxQueuedOps] = entry
	s.queued++
	if entry.job.via == nil {
		entry.job.via = s
	}
	entry.job.outstanding++
	entry.job.writes = entry.job.writes || entry.writes
	s.mu.Unlock()
	if entry.writes {
		copy(entry.staged, stage)
	}
	op.TryWrite(s.ops)
	return nil
}

func (s *served) openStaging() error {
	region, file, err := shm.Create("staging", stagingBytes)
	if err != nil {
		return err
	}
	defer file.Close()
	err = s.port.Share(stagingID, file)
	s.mu.Lock()
	defer s.mu.Unlock()
	if reason := s.of.client.ended(s.port, s.of.node, true); reason != nil {
		err = reason
	}
	if err != nil {
		region.Release()
		return err
	}
	s.staging = region
	return nil
}

// place returns where in the staging buffer length bytes would go, and whether
// there is room for them and for one more operation.
func (s *served) place(length int) (start uint64, fits bool) {
	start = s.stageUsed
	if rest := stagingBytes - start%stagingBytes; uint64(length) > rest {
		start += rest
	}
	return start, s.queued-s.answered < maxQueuedOps && start+uint64(length)-s.stageFreed <= stagingBytes
}

// wait returns the job's first failure once all its operations are answered.
func (s *served) wait(ctx context.Context, j *job) error {
	s.mu.Lock()
	pending := j.outstanding > 0
	if pending {
		j.reset()
	}
	s.mu.Unlock()
	if pending {
		if err := s.poller.await(ctx, &j.waiter); err != nil && j.writes {
			return uncertain(err, s.of.node)
		} else if err != nil {
			return err
		}
	}
	return j.failed
}

// abandon makes sure that no later answer touches the job or its slices.
func (s *served) abandon(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := s.answered; i < s.queued; i++ {
		if entry := &s.queue[i%maxQueuedOps]; entry.job == j {
			entry.job, entry.into = nil, nil
		}
	}
}

// Arm implements doorbell.Source.
func (s *served) Arm() { s.answers.Arm() }

// Poll implements doorbell.Source.
func (s *served) Poll() bool {
	reason := s.of.client.ended(s.port, s.of.node, true)
	if s.answers.Ready() && s.takeAnswers() {
		return true
	}
	return reason != nil && s.end(reason)
}

func (s *served) takeAnswers() (worked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range pollBatch {
		kind, tag, body := s.answers.Peek()
		switch {
		case kind == ring.None:
			return worked
		case kind == wire.Signalled:
			s.of.signals.add(tag)
		case kind == wire.Done && s.answered < s.queued:
			s.answer(tag, body, nil)
		case kind == wire.Failed && s.answered < s.queued:
			s.answer(0, nil, s.refusal(fault.Parse(body)))
		default:
			s.port.Corrupt("the agent answered what was not asked")
			return worked
		}
		s.answers.Advance()
		worked = true
	}
	return true
}

// refusal words a refused write as a mapped route would: the library lets none
// through unless the right was once granted.
func (s *served) refusal(f *fault.Error) error {
	if f.Code == fault.Permission {
		f = s.of.writeRevoked()
	}
	return wrap(f, s.of.node)
}

// answer completes the oldest operation.
func (s *served) answer(result uint64, data []byte, err error) {
	entry := &s.queue[s.answered%maxQueuedOps]
	j := entry.job
	if entry.staged != nil {
		data = entry.staged
	}
	if err == nil {
		copy(entry.into, data)
	}
	s.answered++
	s.stageFreed = entry.stageEnd
	if j != nil {
		switch {
		case j.failed != nil:
		case err != nil && entry.writes && j.begun:
			j.failed = uncertain(err, s.of.node)
		case err != nil:
			j.failed = err
		case entry.endsSpan:
			j.spans, j.result, j.begun = j.spans+1, result, false
		default:
			j.begun = true
		}
		if j.outstanding--; j.outstanding == 0 {
			j.finish()
		}
	}
	*entry = queuedOp{}
	s.room.finish()
}

// end fails what is outstanding, the first time that it is called.
func (s *served) end(reason *fault.Error) bool {
	if s.poller.stopped() {
		return false
	}
	s.of.end(reason)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = wrap(reason, "")
	for s.answered < s.queued {
		if s.queue[s.answered%maxQueuedOps].writes {
			s.answer(0, nil, uncertain(reason, ""))
		} else {
			s.answer(0, nil, s.ended)
		}
	}
	s.port.Release()
	if s.staging != nil {
		s.staging.Release()
	}
	s.poller.stop()
	return true
}
