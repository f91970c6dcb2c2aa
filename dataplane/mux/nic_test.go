package mux

import (
	"bytes"
	"errors"
	"math"
	"sync"
	"testing"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
)

// A cable joins two nics. Its lock guards both.
type cable struct {
	sync.Mutex
	near, far *nic
	coherent  bool
	err       error // why both ends have failed
}

// A nic is a link.OneSided in memory. It does one operation for each Poll, so
// frames can overtake them. Every nic numbers its keys alike, so a key from
// another link opens the wrong memory.
type nic struct {
	link.Link
	cable *cable
	peer  *nic

	regions map[uint32]*nicRegion
	lastKey uint32
	queue   []link.Op
	// strays are writes of a peer that has closed. They land as late as they can.
	strays []func()
	closed bool
	wake   func()

	allowed int // operations that may be done
	// life is how many operations succeed. The rest take effect, but then the
	// cable fails before their outcomes are known.
	life int
	// register, if set, runs first in Register, and can fail it.
	register func() error
}

type nicRegion struct {
	nic    *nic
	key    uint32
	memory []byte
	access link.Access
}

const nicAddr = 1 << 32

func newCable(near, far link.Link, coherent bool) *cable {
	c := &cable{coherent: coherent}
	end := func(l link.Link) *nic {
		return &nic{Link: l, cable: c, regions: map[uint32]*nicRegion{}, allowed: math.MaxInt, life: math.MaxInt}
	}
	c.near, c.far = end(near), end(far)
	c.near.peer, c.far.peer = c.far, c.near
	return c
}

// plug gives the session a new link that works in hardware.
func (p *pair) plug(coherent bool) *cable {
	near, far := tcptest.Pair(p.tb, link.Unix)
	c := newCable(near, far, coherent)
	p.attach(c.near, c.far)
	return c
}

// with runs f under the lock, and has both ends look again.
func (c *cable) with(f func()) {
	c.Lock()
	defer c.Unlock()
	f()
	c.rouse()
}

func (c *cable) rouse() {
	for _, n := range []*nic{c.near, c.far} {
		if n.wake != nil {
			n.wake()
		}
	}
}

func (c *cable) await(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	eventually(tb, what, func() bool {
		c.Lock()
		defer c.Unlock()
		return holds()
	})
}

func (c *cable) failure() error {
	c.Lock()
	defer c.Unlock()
	return c.err
}

func (n *nic) pinned() int {
	n.cable.Lock()
	defer n.cable.Unlock()
	return len(n.regions)
}

func (n *nic) CoherentAtomics() bool { return n.cable.coherent }

func (n *nic) Read(bufs [][]byte) (int, error) {
	if err := n.cable.failure(); err != nil {
		return 0, err
	}
	return n.Link.Read(bufs)
}

func (n *nic) Notify(when link.Interest, wake func()) error {
	n.cable.Lock()
	if n.wake = wake; n.cable.err != nil || len(n.queue) > 0 && n.allowed > 0 {
		wake()
	}
	n.cable.Unlock()
	return n.Link.Notify(when, wake)
}

func (n *nic) Register(memory []byte, access link.Access) (link.Region, error) {
	n.cable.Lock()
	first := n.register
	n.cable.Unlock()
	if first != nil {
		if err := first(); err != nil {
			return nil, err
		}
	}
	n.cable.Lock()
	defer n.cable.Unlock()
	if n.closed || access&link.RemoteAtomic != 0 && !n.cable.coherent {
		return nil, errors.New("the link is closed, or has no atomics")
	}
	n.lastKey++
	n.regions[n.lastKey] = &nicRegion{n, n.lastKey, memory, access}
	return n.regions[n.lastKey], nil
}

func (r *nicRegion) Remote() link.Remote { return link.Remote{Addr: nicAddr, Key: r.key} }

func (r *nicRegion) Close() error {
	r.nic.cable.Lock()
	defer r.nic.cable.Unlock()
	delete(r.nic.regions, r.key)
	return nil
}

func (n *nic) Post(ops []link.Op) (int, error) {
	n.cable.Lock()
	defer n.cable.Unlock()
	if n.cable.err != nil {
		return 0, n.cable.err
	}
	const room = 5
	ops = ops[:min(len(ops), room-len(n.queue))]
	n.queue = append(n.queue, ops...)
	return len(ops), nil
}

func (n *nic) Poll(done []link.Completion) (int, error) {
	c := n.cable
	c.Lock()
	defer c.Unlock()
	err := c.err
	if err == nil && (n.closed || n.peer.closed) {
		err = errCut
	}
	if len(n.queue) == 0 || err == nil && n.allowed == 0 {
		return 0, err
	}
	op := n.queue[0]
	done[0] = link.Completion{ID: op.ID, Err: err}
	if err == nil {
		n.allowed--
		if n.life--; n.life >= 0 {
			done[0].Old, c.err = n.perform(op, n.local(op))
		} else {
			for _, op := range n.queue {
				_, _ = n.perform(op, n.local(op))
			}
			c.err = errCut
		}
		if done[0].Err = c.err; c.err != nil {
			c.rouse()
		}
	}
	n.queue = n.queue[1:]
	return 1, nil
}

func (n *nic) local(op link.Op) []byte {
	r, ok := op.Local.(*nicRegion)
	if !ok {
		return nil
	}
	if n.regions[r.key] != r {
		panic("an operation's buffer is not registered with its link")
	}
	return r.memory[op.Offset:][:op.Length]
}

func (n *nic) perform(op link.Op, local []byte) (old uint64, err error) {
	need, length := link.RemoteAtomic, uint64(8)
	switch op.Verb {
	case link.Read:
		need, length = link.RemoteRead, uint64(len(local))
	case link.Write:
		need, length = link.RemoteWrite, uint64(len(local))
	default:
	}
	r, offset := n.peer.regions[op.Remote.Key], op.Remote.Addr-nicAddr
	if r == nil || r.access&need == 0 || offset > uint64(len(r.memory)) || offset+length > uint64(len(r.memory)) {
		return 0, link.ErrRevoked
	}
	remote := r.memory[offset:][:length]
	switch op.Verb {
	case link.Read:
		copy(local, remote)
	case link.Write:
		copy(remote, local)
	case link.FetchAdd:
		old = le.Uint64(remote)
		le.PutUint64(remote, old+op.Operand)
	case link.CompareSwap:
		if old = le.Uint64(remote); old == op.Compare {
			le.PutUint64(remote, op.Operand)
		}
	}
	return old, nil
}

func (n *nic) Close() error {
	n.cable.with(func() {
		if n.closed {
			return
		}
		for _, op := range n.queue {
			if op.Verb == link.Write && n.cable.err == nil {
				data := bytes.Clone(n.local(op))
				n.peer.strays = append(n.peer.strays, func() { _, _ = n.perform(op, data) })
			}
		}
		for _, land := range n.strays {
			land()
		}
		n.closed = true
		clear(n.regions)
	})
	return n.Link.Close()
}
