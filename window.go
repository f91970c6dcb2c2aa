package weft

import (
	"context"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Window is a run of puts that do not wait for each other, whose Close says
// whether all of them landed. It belongs to one goroutine at a time.
type Window struct {
	into *Import
	// job is nil once the window is closed.
	job *job
}

// Window opens a window. Several may be open at once.
func (m *Import) Window() *Window { return &Window{m, newJob()} }

var errWindowClosed = fault.New(fault.Closed, "the window is closed: open another")

// Put starts a put. An ordinary slice may be reused as soon as it returns; part
// of a [Buffer] not until Close or Order. An error fails the whole window.
func (w *Window) Put(ctx context.Context, p []byte, offset int64) error {
	if w.job == nil {
		return wrap(errWindowClosed, "")
	}
	w.into.start(ctx, w.job, true, Span{offset, p})
	return w.job.refused
}

// Order returns once the earlier puts have landed, so that later ones land
// after them.
func (w *Window) Order(ctx context.Context) error {
	if w.job == nil {
		return wrap(errWindowClosed, "")
	}
	return w.job.wait(ctx)
}

// Close returns nil if every put has landed.
func (w *Window) Close(ctx context.Context) error {
	if w.job == nil {
		return wrap(errWindowClosed, "")
	}
	landed, _, err := finishJob(ctx, w.job)
	w.job = nil
	if err != nil && landed > 0 {
		return uncertain(err, w.into.node)
	}
	return err
}
