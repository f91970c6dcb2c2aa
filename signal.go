package weft

import (
	"context"
	"math"
	"sync"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/wire"
)

// Signal sends one signal to every importer. Signals carry nothing and are
// counted; one follows all that the owner wrote before it.
func (s *Segment) Signal() error {
	if p := s.published.Load(); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.status.signals.Add(1)
		for tether := range p.tethers {
			tether.Signal(1)
		}
		return nil
	}
	if isClosed(s.closed) {
		return wrap(errSegmentClosed, "")
	}
	return failure(fault.Misuse, "the segment is not published, so it has no importers to signal")
}

// WaitSignal takes one of the signals that importers have sent, waiting for one
// if need be.
func (s *Segment) WaitSignal(ctx context.Context) error {
	if s.signals.take(ctx, s.closed) {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return wrap(errSegmentClosed, "")
}

// Signal sends one signal to the exporter. It follows every put that has been
// started, in a [Window] or not. It needs only the right to read.
func (m *Import) Signal(ctx context.Context) error {
	r, err := m.currentRoute(ctx, false)
	switch {
	case err != nil:
	case r.served != nil:
		_, err = r.served.perform(ctx, wire.Op{Kind: wire.Signal, Offset: 1})
	default:
		m.tether.Signal(1)
	}
	return err
}

// PutAndSignal is [Import.Put], and then [Import.Signal] if the data has landed.
func (m *Import) PutAndSignal(ctx context.Context, p []byte, offset int64) error {
	if err := m.Put(ctx, p, offset); err != nil {
		return err
	}
	if err := m.Signal(ctx); err != nil {
		return uncertain(err, m.node)
	}
	return nil
}

// WaitSignal takes one of the signals that the exporter has sent since the
// import began, waiting for one if need be. Those sent before the import ended
// can still be taken; after the last, it returns [Import.Err].
func (m *Import) WaitSignal(ctx context.Context) error {
	if m.signals.take(ctx, m.silent) {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return m.Err()
}

// signals is a counting semaphore.
type signals struct {
	// most is the count's ceiling.
	most uint64
	// some holds a token whenever a waiter should look at the count.
	some chan struct{}

	mu    sync.Mutex
	count uint64
}

func (s *signals) init(coalesce bool) {
	s.most, s.some = math.MaxUint64, make(chan struct{}, 1)
	if coalesce {
		s.most = 1
	}
}

func (s *signals) add(n uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count += min(n, s.most-s.count)
	s.rouse()
}

func (s *signals) rouse() {
	if s.count > 0 {
		select {
		case s.some <- struct{}{}:
		default:
		}
	}
}

// take returns false if ctx or done ends with no signal left.
func (s *signals) take(ctx context.Context, done <-chan struct{}) bool {
	for !s.tryTake() {
		select {
		case <-s.some:
		case <-ctx.Done():
			return s.tryTake()
		case <-done:
			return s.tryTake()
		}
	}
	return true
}

func (s *signals) tryTake() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		return false
	}
	s.count--
	s.rouse()
	return true
}
