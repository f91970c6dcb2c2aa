package weft

import (
	"slices"
	"sync"
	"sync/atomic"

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
	bytes  []byte
	closed atomic.Bool

	// tally is nil unless the buffer can be lent.
	tally *port.Tally
	// lent counts the loans ever made. None is outstanding once writtenOff is true.
	lent       atomic.Uint64
	writtenOff atomic.Bool
	// awaited is true while Wait or Close needs to hear of the last loan's end,
	// which finishes returned. The pool's lock guards it.
	awaited  bool
	returned waiter
}

// Bytes returns the memory. It must not be touched once the Buffer, or what it
// was allocated from, is closed.
func (b *Buffer) Bytes() []byte { return b.bytes }

// Close frees the buffer, as soon as no message borrows it.
func (b *Buffer) Close() error {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	b.pool.closeBuffer(b)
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
	regionBytes := int64(size)
	if p.poller != nil {
		regionBytes = port.WithTally(regionBytes)
	}
	region, file, err := shm.Create("buffer", regionBytes)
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
	b := &Buffer{pool: p, region: region, id: p.lastID, bytes: region.Bytes()[:size:size]}
	if p.poller != nil {
		_, b.tally = port.SplitTally(region)
	}
	p.all = append(p.all, b)
	return b, nil
}

// find returns the open buffer that data lies in and where, or nil.
func (p *buffers) find(data []byte) (*Buffer, uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.all {
		if offset, ok := b.locate(data); ok && !b.closed.Load() {
			return b, offset
		}
	}
	return nil, 0
}

func (b *Buffer) locate(data []byte) (offset uint64, ok bool) {
	offset, ok = b.region.Locate(data)
	return offset, ok && offset+uint64(len(data)) <= uint64(len(b.bytes))
}

func (p *buffers) closeBuffer(b *Buffer) {
	if !b.closed.Swap(true) {
		b.awaited = true
		p.review(b)
	}
}

func (p *buffers) free(b *Buffer) {
	if !slices.Contains(p.all, b) {
		return
	}
	p.all = slices.DeleteFunc(p.all, func(other *Buffer) bool { return other == b })
	b.writtenOff.Store(true)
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
		p.closeBuffer(b)
	}
}
