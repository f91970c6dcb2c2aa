package weft

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// refusalPause spaces the attempts on an owner who has said no.
const refusalPause = time.Second

// Reconnecting holds an [*Import] or a [*Channel], and replaces it whenever it
// ends: because its session did, or its owner closed it, restarted or moved. It
// repeats no operation, and tells of each replacement; see [Reconnecting.Do].
type Reconnecting[H interface {
	*Import | *Channel
	Done() <-chan struct{}
	Err() error
	Close() error
}] struct {
	name    string
	connect func(context.Context) (H, error)
	// ctx ends with Close or with the client, and stopped is closed after that.
	ctx     context.Context
	cancel  context.CancelFunc
	stopped chan struct{}

	mu         sync.Mutex
	handle     H
	reconnects uint64
	// users counts the calls of Do on each handle, by its value of reconnects.
	// Closing a handle frees its buffers, so that waits for the last of them.
	users map[uint64]int
	// failure is why the last attempt to replace the handle failed.
	failure error
	// changed is closed and replaced after each attempt.
	changed chan struct{}
}

// ImportReconnecting is [Client.Import] for an import that connects again by
// itself. A name without its node is looked up anew each time.
func (c *Client) ImportReconnecting(ctx context.Context, name string, options *ImportOptions) (*Reconnecting[*Import], error) {
	o := orZero(options)
	r := &Reconnecting[*Import]{name: name, connect: func(ctx context.Context) (*Import, error) { return c.Import(ctx, name, &o) }}
	return r.start(ctx, c, &o.Wait)
}

// DialReconnecting is [Client.Dial] for a channel that connects again by itself.
// A name without its node is looked up anew each time.
func (c *Client) DialReconnecting(ctx context.Context, name string, options *DialOptions) (*Reconnecting[*Channel], error) {
	o := orZero(options)
	r := &Reconnecting[*Channel]{name: name, connect: func(ctx context.Context) (*Channel, error) { return c.Dial(ctx, name, &o) }}
	return r.start(ctx, c, &o.Wait)
}

// start makes the first connection. It then clears the Wait option of connect,
// so that each later attempt ends with a reason that Do can give.
func (r *Reconnecting[H]) start(ctx context.Context, c *Client, wait *bool) (*Reconnecting[H], error) {
	handle, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	*wait = false
	r.ctx, r.cancel = context.WithCancel(c.ctx)
	r.handle, r.users, r.changed, r.stopped = handle, make(map[uint64]int), make(chan struct{}), make(chan struct{})
	go r.run(handle)
	return r, nil
}

// Do calls use once with a handle that has not ended, and returns its error. If
// the handle ends meanwhile, the operation fails as on any other handle, and
// [Error.Uncertain] tells the caller whether it is safe to call Do again.
//
// reconnects is how many handles came before this one. When it differs from the
// last that the caller saw, the owner may be another process with other
// contents, and messages or signals that were under way may be lost. Leave the
// handle, and its buffers and mappings, alone outside calls with that number.
//
// While there is no handle, Do waits. If the context ends first, use has not
// run, and the error wraps both the context's and the reason for the wait. While
// the owner refuses, Do fails at once with [ErrPermission], [ErrRefused] or
// [ErrVersion]; the attempts go on all the same.
func (r *Reconnecting[H]) Do(ctx context.Context, use func(handle H, reconnects uint64) error) error {
	handle, reconnects, err := r.acquire(ctx)
	if err != nil {
		return err
	}
	defer r.release(handle, reconnects)
	return use(handle, reconnects)
}

func (r *Reconnecting[H]) acquire(ctx context.Context) (H, uint64, error) {
	for r.ctx.Err() == nil {
		r.mu.Lock()
		handle, reconnects, failure, changed := r.handle, r.reconnects, r.failure, r.changed
		if !isClosed(handle.Done()) {
			r.users[reconnects]++
			r.mu.Unlock()
			return handle, reconnects, nil
		}
		r.mu.Unlock()
		if isRefusal(failure) {
			return nil, 0, failure
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
		case <-ctx.Done():
			if failure == nil {
				failure = handle.Err()
			}
			return nil, 0, r.notYet(ctx.Err(), failure)
		}
	}
	return nil, 0, &Error{text: fmt.Sprintf("the reconnecting handle to %q is closed", r.name), cause: ErrClosed}
}

func (r *Reconnecting[H]) notYet(impatience, reason error) error {
	e := &Error{text: reason.Error(), cause: reason}
	if known, ok := errors.AsType[*Error](reason); ok {
		e.Node, e.text = known.Node, known.text
	}
	e.text = fmt.Sprintf("%v while connecting to %q again: %s", impatience, r.name, e.text)
	e.cause = errors.Join(impatience, reason)
	return e
}

func (r *Reconnecting[H]) release(handle H, reconnects uint64) {
	r.mu.Lock()
	r.users[reconnects]--
	last := r.users[reconnects] == 0 && reconnects != r.reconnects
	if last {
		delete(r.users, reconnects)
	}
	r.mu.Unlock()
	if last {
		_ = handle.Close()
	}
}

func isRefusal(err error) bool {
	return errors.Is(err, ErrPermission) || errors.Is(err, ErrRefused) || errors.Is(err, ErrVersion)
}

// run replaces each handle that ends, until Close.
func (r *Reconnecting[H]) run(handle H) {
	defer close(r.stopped)
	for {
		select {
		case <-handle.Done():
		case <-r.ctx.Done():
		}
		next, err := persist(r.ctx, r.attempt)
		if err != nil {
			_ = handle.Close()
			return
		}
		r.mu.Lock()
		old := r.reconnects
		r.users[old]++
		r.handle, r.reconnects = next, old+1
		r.report(nil)
		r.mu.Unlock()
		r.release(handle, old)
		handle = next
	}
}

func (r *Reconnecting[H]) attempt() (H, error) {
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	handle, err := r.connect(r.ctx)
	if err == nil {
		return handle, nil
	}
	r.mu.Lock()
	r.report(err)
	r.mu.Unlock()
	if isRefusal(err) {
		select {
		case <-time.After(refusalPause):
		case <-r.ctx.Done():
		}
	}
	return nil, err
}

// report wakes the calls of Do that wait. The caller holds mu.
func (r *Reconnecting[H]) report(failure error) {
	r.failure = failure
	close(r.changed)
	r.changed = make(chan struct{})
}

// Close closes the present handle and stops connecting. Calls that are waiting
// fail with [ErrClosed].
func (r *Reconnecting[H]) Close() error {
	r.cancel()
	<-r.stopped
	return nil
}
