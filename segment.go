package weft

import (
	"context"
	"os"
	"sync"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/shm"
)

// CreateOptions are the options of [Client.Create].
type CreateOptions struct {
	_ extensible

	// HugePages backs the segment with 2 MiB pages, or fails. It needs Linux 6.1.
	HugePages bool
	// CoalesceSignals counts all signals that are waiting as one.
	CoalesceSignals bool
}

// Segment is memory that this process owns and others can import. It is not
// storage: it ends with the process.
type Segment struct {
	client    *Client
	region    *shm.Region
	hugePages bool
	signals   signals
	closed    chan struct{}
	// published is nil while it is not. It is written with mu held.
	published atomic.Pointer[publication]
	// revoked is what Revoked returns. It is closed and replaced with mu held.
	revoked atomic.Pointer[chan struct{}]

	// mu is held through each change of name, rules or memory.
	mu sync.Mutex
	// file is nil once the segment is closed.
	file *os.File
	// exposed is true if a Publish that failed may have let a descriptor of file out.
	exposed bool
}

// Create allocates a zeroed segment, for the owner to fill and then publish. All
// its memory is taken now, so a shortage is [ErrNoMemory] and never a fault later.
func (c *Client) Create(size int64, options *CreateOptions) (*Segment, error) {
	o := orZero(options)
	region, file, err := shm.Create("segment", size)
	if err != nil {
		return nil, wrap(err, "")
	}
	s := &Segment{client: c, region: region, file: file, hugePages: o.HugePages, closed: make(chan struct{})}
	s.revoked.Store(new(make(chan struct{})))
	s.signals.init(o.CoalesceSignals)
	if o.HugePages {
		err = wrap(region.Collapse(), "")
	}
	if err == nil {
		err = c.track(s)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Export is [Client.Create] and [Segment.Publish] in one.
func (c *Client) Export(ctx context.Context, name string, size int64, allow ...Rule) (*Segment, error) {
	s, err := c.Create(size, nil)
	if err != nil {
		return nil, err
	}
	if err := s.Publish(ctx, name, allow...); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Bytes returns the segment's memory. It keeps its address until Close, and must
// not be touched after that.
func (s *Segment) Bytes() []byte { return s.region.Bytes() }

// Size returns the segment's length in bytes.
func (s *Segment) Size() int64 { return s.region.Size() }

// Name returns "node/name", or "" while the segment is not published.
func (s *Segment) Name() string {
	if p := s.published.Load(); p != nil {
		return s.client.Node() + "/" + p.target.Name
	}
	return ""
}

// Uint32 returns the word at offset, a multiple of 4, for the owner's side of
// what importers do with [Import.Uint32].
func (s *Segment) Uint32(offset int64) (*atomic.Uint32, error) {
	word, err := s.region.Uint32(uint64(offset))
	return word, wrap(err, "")
}

// Uint64 is [Segment.Uint32] for a 64-bit word, at a multiple of 8.
func (s *Segment) Uint64(offset int64) (*atomic.Uint64, error) {
	word, err := s.region.Uint64(uint64(offset))
	return word, wrap(err, "")
}

// Close unpublishes the segment and frees its memory. Unlike
// [Segment.Unpublish] it never copies, and cannot fail.
func (s *Segment) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.destroy()
	return nil
}

func (s *Segment) destroy() {
	if s.file == nil {
		return
	}
	if p := s.published.Load(); p != nil {
		s.withdraw(context.Background(), p)
	}
	close(s.closed)
	s.region.Release()
	_ = s.file.Close()
	s.file = nil
	s.client.untrack(s)
}

var errSegmentClosed = fault.New(fault.Closed, "the segment is closed")
