package fabrictest

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards TCP connections, and resets or delays them on demand. It is
// safe for concurrent use.
type Proxy struct {
	listener *net.TCPListener
	delay    atomic.Int64 // a time.Duration
	bytes    atomic.Int64
	running  sync.WaitGroup

	mu    sync.Mutex
	pairs map[*pair]struct{} // nil once closed
}

// pair is one forwarded connection.
type pair struct{ near, far *net.TCPConn }

func newProxy() (*Proxy, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	return &Proxy{listener: listener, pairs: map[*pair]struct{}{}}, err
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
			p.running.Go(func() { p.forward(&pair{near, far.(*net.TCPConn)}) })
		}
	})
}

func (p *Proxy) forward(c *pair) {
	defer c.near.Close()
	defer c.far.Close()
	p.mu.Lock()
	open := p.pairs != nil
	if open {
		p.pairs[c] = struct{}{}
	}
	p.mu.Unlock()
	if !open {
		return
	}

	var directions sync.WaitGroup
	directions.Go(func() { p.copy(c.far, c.near) })
	p.copy(c.near, c.far)
	directions.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pairs, c)
}

func (p *Proxy) copy(to, from *net.TCPConn) {
	defer to.CloseWrite() //nolint:errcheck // fails only if the connection is gone already
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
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
	p.mu.Unlock()
	p.running.Wait()
}

func (c *pair) reset() {
	for _, conn := range []*net.TCPConn{c.near, c.far} {
		_ = conn.SetLinger(0) // fails only if the connection is gone already
		conn.Close()
	}
}
