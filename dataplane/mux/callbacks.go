package mux

import "sync"

// callbacks runs the user's functions in order, away from the pump. It has a
// goroutine only while there are some. At most two wait for each link and each
// import.
type callbacks struct {
	mu      sync.Mutex
	waiting fifo[func()]
	running bool
}

func (c *callbacks) add(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting.push(f)
	if !c.running {
		c.running = true
		go c.run()
	}
}

func (c *callbacks) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.waiting.len() > 0 {
		f := *c.waiting.at(0)
		c.waiting.pop()
		c.mu.Unlock()
		f()
		c.mu.Lock()
	}
	c.running = false
}
