package weft

import (
	"context"
	"io"
	"sync"

	"github.com/weftfabric/weft/dataplane/shm"
)

// Get copies len(p) bytes at offset from the segment into p.
func (m *Import) Get(ctx context.Context, p []byte, offset int64) error {
	_, err := m.transfer(ctx, false, []Span{{offset, p}})
	return err
}

// Put copies p into the segment at offset, and returns once it is there. It
// touches no other byte. It is not atomic: a reader may see part of it first.
func (m *Import) Put(ctx context.Context, p []byte, offset int64) error {
	_, err := m.transfer(ctx, true, []Span{{offset, p}})
	return err
}

// Span is one part of a vectored get or put.
type Span struct {
	Offset int64
	Data   []byte
}

// GetSpans gets the spans in order, without waiting between them. It stops at
// the first that fails, and returns how many were done.
func (m *Import) GetSpans(ctx context.Context, spans []Span) (done int, err error) {
	return m.transfer(ctx, false, spans)
}

// PutSpans is [Import.GetSpans] for puts.
func (m *Import) PutSpans(ctx context.Context, spans []Span) (done int, err error) {
	return m.transfer(ctx, true, spans)
}

// ReadAt is [Import.Get] as an [io.ReaderAt]: it reads up to the segment's end.
func (m *Import) ReadAt(p []byte, offset int64) (int, error) {
	var short error
	if offset >= 0 && int64(len(p)) > m.size-offset {
		p, offset, short = p[:max(0, m.size-offset)], min(offset, m.size), io.EOF
	}
	if err := m.Get(context.Background(), p, offset); err != nil {
		return 0, err
	}
	return len(p), short
}

// WriteAt is [Import.Put] as an [io.WriterAt].
func (m *Import) WriteAt(p []byte, offset int64) (int, error) {
	if err := m.Put(context.Background(), p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Transfer is a get or put that is under way. Its slice is not the program's
// until Wait has returned something other than its context's error. It belongs
// to one goroutine at a time.
type Transfer struct{ job job }

// StartGet is [Import.Get] without the wait. It blocks only while too much is
// under way. Transfers are not ordered with others of the opposite direction.
func (m *Import) StartGet(ctx context.Context, p []byte, offset int64) *Transfer {
	return m.startTransfer(ctx, false, Span{offset, p})
}

// StartPut is [Import.StartGet] for a put.
func (m *Import) StartPut(ctx context.Context, p []byte, offset int64) *Transfer {
	return m.startTransfer(ctx, true, Span{offset, p})
}

func (m *Import) startTransfer(ctx context.Context, write bool, span Span) *Transfer {
	t := new(Transfer)
	m.start(ctx, &t.job, write, span)
	return t
}

// Wait returns the transfer's result. It may be called again.
func (t *Transfer) Wait(ctx context.Context) error { return t.job.wait(ctx) }

// job is a run of operations that one goroutine starts and then waits for.
type job struct {
	waiter
	// via is where operations are queued, or nil if none ever was.
	via *served
	// refused is why an operation was not started.
	refused error
	// mapped counts the spans done through a mapping, which precede any queued.
	mapped int
	progress
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func newJob() *job { return jobs.Get().(*job) }

// recycle must follow a wait that succeeded, or abandon.
func (j *job) recycle() {
	j.via, j.refused, j.mapped, j.progress = nil, nil, 0, progress{}
	jobs.Put(j)
}

// wait returns the first failure, once nothing is outstanding.
func (j *job) wait(ctx context.Context) error {
	if j.via != nil {
		if err := j.via.wait(ctx, j); err != nil {
			return err
		}
	}
	return j.refused
}

// finishJob is wait for a caller that will not wait again. It recycles the job.
func finishJob(ctx context.Context, j *job) (spans int, result uint64, err error) {
	if err = j.wait(ctx); err != nil && j.via != nil {
		j.via.abandon(j)
	}
	spans, result = j.mapped+j.spans, j.result
	j.recycle()
	return spans, result, err
}

func (m *Import) transfer(ctx context.Context, write bool, spans []Span) (int, error) {
	j := newJob()
	for _, span := range spans {
		m.start(ctx, j, write, span)
	}
	done, _, err := finishJob(ctx, j)
	return done, err
}

// start does a span or queues it, unless the job has been refused one.
func (m *Import) start(ctx context.Context, j *job, write bool, span Span) {
	if j.refused != nil {
		return
	}
	if err := shm.CheckRange(uint64(span.Offset), uint64(len(span.Data)), uint64(m.size)); err != nil {
		j.refused = wrap(err, m.node)
		return
	}
	for begun := false; ; begun = write {
		r, err := m.currentRoute(ctx, write)
		switch {
		case err != nil && begun:
			j.refused = uncertain(err, m.node)
		case err != nil:
			j.refused = err
		case r.served != nil:
			j.refused = r.served.startSpan(ctx, j, write, span)
		case !r.copy(write, span):
			continue // the memory moved meanwhile
		default:
			j.mapped++
		}
		return
	}
}

func (r *route) copy(write bool, span Span) (held bool) {
	if there := r.memory.Bytes()[span.Offset:]; write {
		copy(there, span.Data)
	} else {
		copy(span.Data, there)
	}
	return r.held()
}
