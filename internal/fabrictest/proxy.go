package fabrictest

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Passage is what a Proxy does with a connection.
type Passage int

const (
	// Pass forwards it.
	Pass Passage = iota
	// BlackHole accepts it and forwards nothing, not even a close. As after a
	// partition, what was held arrives once it may pass.
	BlackHole
	// Refuse resets it, whether it is open already or comes later.
	Refuse
)

// Proxy forwards TCP connections, and resets, delays, stalls or refuses them on
// demand. It is safe for concurrent use.
type Proxy struct {
	listener *net.TCPListener
	delay    atomic.Int64 // a time.Duration
	bytes    atomic.Int64
	running  sync.WaitGroup

	mu      sync.Mutex
	pairs   map[*pair]struct{} // nil once closed
	passage Passage
	from    map[*Daemon]Passage // overrides passage; never Pass
	changed sync.Cond           // a passage has changed, or pairs have been reset
}

// pair is one forwarded connection.
type pair struct {
	near, far *net.TCPConn
	source    *source
}

func newProxy() (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	p := &Proxy{listener: listener, pairs: map[*pair]struct{}{}, from: map[*Daemon]Passage{}}
	p.changed.L = &p.mu
	return p, err
}

// Address returns where the proxy listens.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Set decides the passage of all connections but those that SetFrom has cut.
func (p *Proxy) Set(passage Passage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passage = passage
	p.enforce()
}

// SetFrom decides the passage of the connections that one daemon dials, in this
// run and later ones. Pass leaves them to Set again.
func (p *Proxy) SetFrom(dialler *Daemon, passage Passage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.from[dialler] = passage; passage == Pass {
		delete(p.from, dialler)
	}
	p.enforce()
}

func (p *Proxy) enforce() {
	for c := range p.pairs {
		if p.passageOf(c) == Refuse {
			c.reset()
			delete(p.pairs, c)
		}
	}
	p.changed.Broadcast()
}

func (p *Proxy) passageOf(c *pair) Passage {
	for dialler, passage := range p.from {
		if c.source.is(dialler) {
			return passage
		}
	}
	return p.passage
}

// hold waits while c is in a black hole.
func (p *Proxy) hold(c *pair) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.pairs[c]; !open || p.passageOf(c) != BlackHole {
			return
		}
		p.changed.Wait()
	}
}

// Reset aborts every connection in both directions, dropping what the proxy
// holds, and returns how many there were. New ones are still accepted.
func (p *Proxy) Reset() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.pairs)
	for c := range p.pairs {
		c.reset()
	}
	clear(p.pairs)
	p.changed.Broadcast()
	return n
}

// Delay holds each piece of data for d before passing it on, in each direction.
// One piece is held at a time, so the delay limits bandwidth too.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Bytes returns how much has been forwarded, in both directions together.
func (p *Proxy) Bytes() int64 { return p.bytes.Load() }

func (p *Proxy) serve(target string) {
	p.running.Go(func() {
		for {
			near, err := p.listener.AcceptTCP()
			if err != nil {
				return
			}
			far, err := net.DialTimeout("tcp", target, Timeout)
			if err != nil {
				near.Close()
				continue
			}
			p.running.Go(func() { p.forward(&pair{near, far.(*net.TCPConn), newSource(near)}) })
		}
	})
}

func (p *Proxy) forward(c *pair) {
	defer c.near.Close()
	defer c.far.Close()
	p.mu.Lock()
	open := p.pairs != nil && p.passageOf(c) != Refuse
	if open {
		p.pairs[c] = struct{}{}
	}
	p.mu.Unlock()
	if !open {
		c.reset()
		return
	}

	var directions sync.WaitGroup
	directions.Go(func() { p.copy(c, c.far, c.near) })
	p.copy(c, c.near, c.far)
	directions.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pairs, c)
}

func (p *Proxy) copy(c *pair, to, from *net.TCPConn) {
	defer to.CloseWrite() //nolint:errcheck // fails only if the connection is gone already
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		p.hold(c)
		if err != nil {
			return
		}
		time.Sleep(time.Duration(p.delay.Load()))
		if _, err := to.Write(buffer[:n]); err != nil {
			from.Close()
			return
		}
		p.bytes.Add(int64(n))
	}
}

func (p *Proxy) close() {
	p.listener.Close()
	p.mu.Lock()
	for c := range p.pairs {
		c.reset()
	}
	p.pairs = nil
	p.changed.Broadcast()
	p.mu.Unlock()
	p.running.Wait()
}

func (c *pair) reset() {
	for _, conn := range []*net.TCPConn{c.near, c.far} {
		_ = conn.SetLinger(0) // fails only if the connection is gone already
		conn.Close()
	}
}
