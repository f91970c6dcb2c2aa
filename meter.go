package weft

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
)

// lastCountPatience is how long Close waits for the agent to take the last count.
const lastCountPatience = 100 * time.Millisecond

// meter counts what a client writes to ports that the agent has no part in. It
// looks at their rings from the side, so sending does nothing for it.
type meter struct {
	// sending keeps Close from passing a count that is taken and not yet written.
	sending sync.Mutex

	mu    sync.Mutex
	ports []*port.Port
	// running says that a goroutine is in keepCounting.
	running bool
}

// count has the agent told what is written to a port within this host.
func (c *Client) count(p *port.Port) {
	p.Meter()
	m := &c.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ports = append(m.ports, p)
	if !m.running {
		m.running = true
		go c.keepCounting()
	}
}

// keepCounting runs while there are ports. It awaits each answer, so that counts
// cannot fill the socket of an agent that has stalled.
func (c *Client) keepCounting() {
	for !c.meter.retire() {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(local.CountInterval):
			c.sendCount(c.ctx)
		}
	}
}

func (c *Client) sendLastCount() {
	ctx, cancel := context.WithTimeout(context.Background(), lastCountPatience)
	defer cancel()
	c.sendCount(ctx)
}

// sendCount drops the count if there is no agent, whose totals end with it.
func (c *Client) sendCount(ctx context.Context) {
	answers := make(chan answer, 1)
	c.meter.sending.Lock()
	bytes, agent := c.meter.take(), c.current()
	if bytes == 0 || agent == nil {
		c.meter.sending.Unlock()
		return
	}
	agent.write(local.Request{ID: agent.register(answers), Op: local.OpCount, Bytes: bytes})
	c.meter.sending.Unlock()
	select {
	case <-answers:
	case <-agent.lost:
	case <-ctx.Done():
	}
}

// take returns the bytes since its last call, and forgets the ports that have ended.
func (m *meter) take() (bytes uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ports = slices.DeleteFunc(m.ports, func(p *port.Port) bool {
		ended := p.Err() != nil
		bytes += p.TakeWritten()
		return ended
	})
	return bytes
}

// retire reports whether keepCounting is to return, for want of ports.
func (m *meter) retire() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running = len(m.ports) > 0
	return !m.running
}
