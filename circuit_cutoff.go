package weft

import (
	"sync"
	"sync/atomic"
	"time"
)

// cutoff ends the waits in one direction of a circuit: for a time when its
// deadline has passed, and for good once it is shut.
type cutoff struct {
	// reached is closed while waits must end. It is replaced only once closed, so
	// a wait under way follows every change of the deadline.
	reached atomic.Pointer[chan struct{}]
	isShut  atomic.Bool

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
}

func (c *cutoff) init() {
	c.reached.Store(new(make(chan struct{})))
	c.timer = time.AfterFunc(time.Hour, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.update()
	})
	c.timer.Stop()
}

func (c *cutoff) done() <-chan struct{} { return *c.reached.Load() }

func (c *cutoff) set(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = deadline
	c.update()
}

func (c *cutoff) shut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isShut.Store(true)
	c.update()
}

// update goes by the present deadline, so a timer that fires late does no harm.
func (c *cutoff) update() {
	c.timer.Stop()
	due := c.isShut.Load()
	if !due && !c.deadline.IsZero() {
		if left := time.Until(c.deadline); left > 0 {
			c.timer.Reset(left)
		} else {
			due = true
		}
	}
	switch reached := *c.reached.Load(); {
	case due && !isClosed(reached):
		close(reached)
	case !due && isClosed(reached):
		c.reached.Store(new(make(chan struct{})))
	}
}
