package gateway

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/quota"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxHandles bounds a connection's imports, and its channels.
const maxHandles = 128

// connected is an import or a channel.
type connected interface {
	Err() error
	Close() error
}

// handles keeps a connection's imports or channels by name. It never evicts or
// replaces one, since the next of that name may lead to another owner unnoticed.
type handles[T connected] struct {
	connect func(context.Context, *weftv1.Target) (T, error)
	// Each handle is charged to account at cost.
	account quota.Account
	cost    quota.Amounts

	mu   sync.Mutex
	open map[handleKey]handle[T]
}

type handleKey struct{ namespace, name string }

type handle[T connected] struct {
	id   string
	to   T
	hold *quota.Hold
}

func keyOf(target *weftv1.Target) handleKey {
	return handleKey{target.GetNamespace(), target.GetName()}
}

// get returns the target's handle, or why that has ended.
func (h *handles[T]) get(ctx context.Context, target *weftv1.Target) (handle[T], error) {
	h.mu.Lock()
	kept, found := h.open[keyOf(target)]
	full := len(h.open) >= maxHandles
	h.mu.Unlock()
	switch {
	case target.GetHandle() != "" && target.GetHandle() != kept.id:
		return kept, refuse(weft.ErrStale, "that handle for %q was released, or belongs to an earlier connection: import or dial again", target.GetName())
	case found:
		return kept, ended(kept.to)
	case full:
		return kept, errTooManyHandles
	}
	hold, err := h.account.Take(h.cost)
	if err != nil {
		return kept, refusalOf(err)
	}
	opened, err := h.connect(ctx, target)
	if err != nil {
		hold.Release()
		return kept, err
	}
	kept, took, err := h.keep(keyOf(target), opened, hold)
	if !took {
		_ = opened.Close()
		hold.Release()
	}
	return kept, err
}

var errTooManyHandles = refuse(weft.ErrLimit, "a connection may have %d imports and as many channels: release some", maxHandles)

// keep takes over opened, unless a concurrent call has opened the same name first.
func (h *handles[T]) keep(key handleKey, opened T, hold *quota.Hold) (kept handle[T], took bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if first, found := h.open[key]; found {
		return first, false, nil
	}
	if len(h.open) >= maxHandles {
		return kept, false, errTooManyHandles
	}
	if h.open == nil {
		h.open = make(map[handleKey]handle[T])
	}
	h.open[key] = handle[T]{rand.Text(), opened, hold}
	return h.open[key], true, nil
}

// ended returns why a handle has ended, for an operation that has yet to start.
func ended(c connected) error {
	err := c.Err()
	if err == nil {
		return nil
	}
	f := failureOf(err)
	f.message, f.uncertain = f.message+" (call Release first)", false
	return f
}

func (h *handles[T]) release(target *weftv1.Target) {
	h.mu.Lock()
	kept, found := h.open[keyOf(target)]
	if found = found && (target.GetHandle() == "" || target.GetHandle() == kept.id); found {
		delete(h.open, keyOf(target))
	}
	h.mu.Unlock()
	if found {
		_ = kept.to.Close()
		kept.hold.Release()
	}
}

// releaseHolds is for when the client has closed the handles.
func (h *handles[T]) releaseHolds() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, kept := range h.open {
		kept.hold.Release()
	}
}

func (s *service) Release(_ context.Context, request *weftv1.ReleaseRequest) (*weftv1.ReleaseResponse, error) {
	if segment := request.GetSegment(); segment != nil {
		s.imports.release(segment)
	} else {
		s.channels.release(request.GetEndpoint())
	}
	return &weftv1.ReleaseResponse{}, nil
}
