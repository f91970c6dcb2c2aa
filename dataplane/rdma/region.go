package rdma

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// regions is the memory that is registered with a link.
type regions struct {
	// everShared is set once the peer may have been given a key beside the ring's.
	everShared atomic.Bool

	// domain is held shared over each registration, and alone to set closed.
	domain sync.RWMutex
	closed bool

	open sync.Map // the set of *region
}

type region struct {
	owner    *regions
	memory   []byte
	access   link.Access
	localKey uint32
	remote   link.Remote
	dead     atomic.Bool

	mu  sync.Mutex
	pin registration // nil once closed
}

func (c *conn) Register(memory []byte, access link.Access) (link.Region, error) {
	switch {
	case len(memory) == 0:
		return nil, fault.New(fault.Invalid, "there is no memory to register")
	case access&link.RemoteAtomic != 0 && !c.atomics:
		return nil, errNoAtomics
	}
	r, err := c.regions.add(c.queues, memory, access)
	if err != nil {
		return nil, err
	}
	if access&^link.LocalWrite != 0 {
		c.regions.everShared.Store(true)
	}
	return r, nil
}

func rightsOf(access link.Access) (rights qp.Access) {
	if access&link.LocalWrite != 0 {
		rights |= qp.LocalWrite
	}
	if access&link.RemoteRead != 0 {
		rights |= qp.RemoteRead
	}
	if access&link.RemoteWrite != 0 {
		rights |= qp.RemoteWrite | qp.LocalWrite
	}
	if access&link.RemoteAtomic != 0 {
		rights |= qp.RemoteAtomic | qp.LocalWrite
	}
	return rights
}

func (s *regions) add(queues endpoint, memory []byte, access link.Access) (*region, error) {
	s.domain.RLock()
	defer s.domain.RUnlock()
	if s.closed {
		return nil, errClosed
	}
	pin, err := queues.register(memory, rightsOf(access))
	if err != nil {
		return nil, err
	}
	r := &region{
		owner: s, memory: memory, access: access, pin: pin, localKey: pin.LocalKey(),
		remote: link.Remote{Addr: verbs.AddressOf(memory), Key: pin.RemoteKey()},
	}
	s.open.Store(r, nil)
	return r, nil
}

func (s *regions) closeAll() (err error) {
	s.domain.Lock()
	s.closed = true
	s.domain.Unlock()
	for key := range s.open.Range {
		if r, ok := key.(*region); ok {
			err = errors.Join(err, r.Close())
		}
	}
	return err
}

func (r *region) Remote() link.Remote { return r.remote }

func (r *region) span(offset, length int) verbs.Span {
	return verbs.Span{Address: r.remote.Addr + uint64(offset), Length: uint32(length), Key: r.localKey}
}

func (r *region) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pin == nil {
		return nil
	}
	r.dead.Store(true)
	if err := r.pin.Close(); err != nil {
		return err
	}
	r.pin = nil
	r.owner.open.Delete(r)
	return nil
}
