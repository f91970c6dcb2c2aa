package weft

import (
	"context"
	"slices"
	"sync"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
)

// maxBuffers leaves one of a port's regions for an import's staging buffer.
const maxBuffers = port.MaxShared - 1

// Buffer is memory that belongs to one import or channel, which moves it without
// copying it. Allocating one is slow: keep it and reuse it.
type Buffer struct {
	pool   *buffers
	region *shm.Region
	id     uint32
	// returned is finished when the last loan ends.
	returned waiter

	// The pool's lock guards these.
	loans  int
	closed bool
}

// Bytes returns the memory. It must not be touched once the Buffer, or what it
// was allocated from, is closed.
func (b *Buffer) Bytes() []byte { return b.region.Bytes() }

// Wait returns once no message borrows the buffer, because each has been
// released or its receiver has gone. One goroutine at a time may wait.
func (b *Buffer) Wait(ctx context.Context) error {
	b.pool.mu.Lock()
	lent := b.loans > 0
	if lent {
		b.returned.reset()
	}
	b.pool.mu.Unlock()
	if !lent {
		return nil
	}
	return b.pool.poller.await(ctx, &b.returned)
}

// Close frees the buffer, as soon as no message borrows it.
func (b *Buffer) Close() error {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	if !b.closed {
		b.closed = true
		b.pool.freeIfIdle(b)
	}
	return nil
}

// buffers is the set of one import's or channel's.
type buffers struct {
	// port is whom they are shared with, if anyone.
	port *port.Port
	// poller takes the news of their return, if they can be lent.
	poller *poller

	mu     sync.Mutex
	all    []*Buffer
	lastID uint32
	closed bool
}

func (p *buffers) alloc(size int) (*Buffer, error) {
	region, file, err := shm.Create("buffer", int64(size))
	if err != nil {
		return nil, wrap(err, "")
	}
	defer file.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	switch {
	case p.closed:
		err = fault.New(fault.Closed, "the import or channel is closed")
	case len(p.all) >= maxBuffers:
		err = fault.New(fault.Limit, "an import or channel may have %d buffers: close some, or use slices of a larger one", maxBuffers)
	case p.port != nil:
		err = p.port.Share(p.lastID, file)
	}
	if err != nil {
		region.Release()
		return nil, wrap(err, "")
	}
	b := &Buffer{pool: p, region: region, id: p.lastID}
	p.all = append(p.all, b)
	return b, nil
}

// find returns the open buffer that data lies in and where, or nil.
func (p *buffers) find(data []byte) (*Buffer, uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.locate(data)
}

func (p *buffers) locate(data []byte) (*Buffer, uint64) {
	for _, b := range p.all {
		if offset, ok := b.region.Locate(data); ok && !b.closed {
			return b, offset
		}
	}
	return nil, 0
}

// lend is find, and counts a loan.
func (p *buffers) lend(data []byte) (*Buffer, uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, offset := p.locate(data)
	if b != nil {
		b.loans++
	}
	return b, offset
}

// giveBack ends one loan of the buffer, if it has any.
func (p *buffers) giveBack(id uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.all, func(b *Buffer) bool { return b.id == id && b.loans > 0 }); i >= 0 {
		p.endLoans(p.all[i], 1)
	}
}

// giveAllBack ends every loan.
func (p *buffers) giveAllBack() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range slices.Clone(p.all) {
		p.endLoans(b, b.loans)
	}
}

func (p *buffers) endLoans(b *Buffer, n int) {
	if b.loans -= n; b.loans == 0 {
		b.returned.finish()
		p.freeIfIdle(b)
	}
}

func (p *buffers) freeIfIdle(b *Buffer) {
	if !b.closed || b.loans > 0 {
		return
	}
	p.all = slices.DeleteFunc(p.all, func(other *Buffer) bool { return other == b })
	b.region.Release()
	if p.port != nil && p.port.Err() == nil {
		_ = p.port.Unshare(b.id) // at worst the peer keeps it until the port ends
	}
}

func (p *buffers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, b := range slices.Clone(p.all) {
		b.closed = true
		p.freeIfIdle(b)
	}
}
