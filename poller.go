package weft

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/doorbell"
)

const (
	// pollBatch is how many records one source may take before others have a turn.
	pollBatch = 64
	// contextLooks is how many looks a spinning wait takes between two at its context.
	contextLooks = 64
)

// poller reads a handle's rings. A goroutine that waits for something in them
// drives the polling itself, which saves handing the result from one goroutine
// to another. A background goroutine does it when nobody else is, and is the
// only one that arms the rings and sleeps on them.
type poller struct {
	set  *doorbell.Set
	busy bool
	// far is true if the last peer to send is on another host.
	far atomic.Bool
	// serving is true if there are handlers. They run on the background
	// goroutine, so nobody else drives.
	serving atomic.Bool
	done    chan struct{}

	// turn is held by whoever polls. It guards what only sources' Poll touches.
	turn sync.Mutex
	// midBody is set by a source that has moved a piece of a body, and has more to move.
	midBody bool
	// drivers and sleepers count the waiters that spin and that sleep.
	drivers, sleepers atomic.Int32
	// driven is set by each driver, and cleared by the background goroutine.
	driven atomic.Bool
}

func newPoller(busy, far bool) *poller {
	p := &poller{set: doorbell.NewSet(), busy: busy, done: make(chan struct{})}
	p.far.Store(far)
	return p
}

func (p *poller) spinner() doorbell.Spinner { return doorbell.Spinner{Busy: p.busy, Far: p.far.Load()} }

func (p *poller) stop() { close(p.done) }

func (p *poller) stopped() bool { return isClosed(p.done) }

// run is the background goroutine. It returns after stop.
func (p *poller) run() {
	var sleeper doorbell.Sleeper
	var spinner doorbell.Spinner
	midBody := false // worth a spin, since a sleep for each piece costs more than the piece
	for !p.stopped() {
		serving := p.serving.Load()
		// Stay out of the way of a program that keeps coming back to drive, so
		// that its peer does not have to ring for each message.
		if !serving && (p.drivers.Load() > 0 || p.driven.Swap(false) && p.sleepers.Load() == 0) {
			sleeper.Sleep(doorbell.Short, p.set.Woken(), p.done)
			continue
		}
		rest := doorbell.Awake
		p.turn.Lock()
		p.midBody = false
		worked := p.set.Poll()
		midBody = p.midBody || midBody && !worked
		p.turn.Unlock()
		if spinner.Busy, spinner.Far = p.busy && serving, p.far.Load(); worked {
			spinner.Reset()
		} else if !serving && !midBody || !spinner.Spin() {
			midBody = false
			p.turn.Lock()
			rest = p.set.Settle()
			p.turn.Unlock()
		}
		sleeper.Sleep(rest, p.set.Woken(), p.done)
	}
}

// drive polls once, if the caller may and nobody else is.
func (p *poller) drive() (worked bool) {
	if p.serving.Load() || !p.turn.TryLock() {
		return false
	}
	worked = p.set.Poll()
	p.turn.Unlock()
	return worked
}

// await returns nil once w is finished, or the context's error.
func (p *poller) await(ctx context.Context, w *waiter) error {
	if w.finished() {
		return nil
	}
	p.drivers.Add(1)
	p.driven.Store(true)
	w.spinner.Busy, w.spinner.Far = p.busy, p.far.Load()
	for looks := 1; !w.finished() && (looks%contextLooks != 0 || ctx.Err() == nil); looks++ {
		if p.drive() {
			w.spinner.Reset()
		} else if !w.spinner.Spin() {
			break
		}
	}
	w.spinner.Reset()
	sleeps := !w.finished()
	if sleeps {
		p.sleepers.Add(1)
		defer p.sleepers.Add(-1)
	}
	if p.drivers.Add(-1) == 0 && p.sleepers.Load() > 0 && !p.serving.Load() {
		p.set.Wake()
	}
	if sleeps {
		return w.sleep(ctx)
	}
	return nil
}

// waiter is one goroutine's wait for one thing. It can be reused.
type waiter struct {
	state   atomic.Uint32
	wake    chan struct{}
	spinner doorbell.Spinner
}

const (
	waiterAwake = iota
	waiterAsleep
	waiterFinished
)

// reset begins a wait. It must be ordered before the finish that ends it.
func (w *waiter) reset() {
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
	}
	w.state.Store(waiterAwake)
}

func (w *waiter) finished() bool { return w.state.Load() == waiterFinished }

// finish ends the wait. What it is part of may be reused at once.
func (w *waiter) finish() {
	if w.state.Swap(waiterFinished) == waiterAsleep {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *waiter) sleep(ctx context.Context) error {
	w.state.CompareAndSwap(waiterAwake, waiterAsleep)
	for !w.finished() { // a token may be left from an earlier wait
		select {
		case <-w.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// gate is a mutex whose wait a context can end.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) tryEnter() bool {
	select {
	case g <- struct{}{}:
		return true
	default:
		return false
	}
}

func (g gate) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil || g.tryEnter() {
		return err
	}
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
