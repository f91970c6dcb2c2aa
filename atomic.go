package weft

import (
	"context"
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// Atomic is a word in an imported segment. Its operations are atomic against
// each other from any host, and against the owner's [Segment.Uint32] and
// [Segment.Uint64]. Each is applied at most once; see [Error.Uncertain]. One
// that writes just as the exporter moves the segment fails with an uncertain
// [ErrStale], and the import stays good: [Import.Err] is nil.
type Atomic[T uint32 | uint64] struct {
	in     *Import
	offset int64
}

// Uint32 returns the 32-bit word at offset, which must be a multiple of 4.
func (m *Import) Uint32(offset int64) Atomic[uint32] { return Atomic[uint32]{m, offset} }

// Uint64 returns the 64-bit word at offset, which must be a multiple of 8.
func (m *Import) Uint64(offset int64) Atomic[uint64] { return Atomic[uint64]{m, offset} }

// Load returns the word.
func (a Atomic[T]) Load(ctx context.Context) (T, error) { return a.apply(ctx, shm.Load, 0, 0) }

// Store sets the word.
func (a Atomic[T]) Store(ctx context.Context, value T) error {
	_, err := a.apply(ctx, shm.Store, value, 0)
	return err
}

// Add adds delta to the word and returns the sum.
func (a Atomic[T]) Add(ctx context.Context, delta T) (T, error) {
	old, err := a.apply(ctx, shm.Add, delta, 0)
	if err != nil {
		return 0, err
	}
	return old + delta, nil
}

// Swap sets the word and returns what it was.
func (a Atomic[T]) Swap(ctx context.Context, value T) (old T, err error) {
	return a.apply(ctx, shm.Swap, value, 0)
}

// CompareAndSwap sets the word if it is expected. It returns what the word was,
// which equals expected if it was set.
func (a Atomic[T]) CompareAndSwap(ctx context.Context, expected, value T) (old T, err error) {
	return a.apply(ctx, shm.CompareAndSwap, value, expected)
}

func (a Atomic[T]) apply(ctx context.Context, op shm.AtomicOp, operand, expected T) (T, error) {
	old, err := a.in.atomic(ctx, uint64(a.offset), shm.Atomic{
		Op: op, Width: uint8(binary.Size(T(0))), Operand: uint64(operand), Expected: uint64(expected),
	})
	return T(old), err
}

func (m *Import) atomic(ctx context.Context, offset uint64, a shm.Atomic) (uint64, error) {
	if err := a.Check(offset, uint64(m.size)); err != nil {
		return 0, wrap(err, m.node)
	}
	for {
		r, err := m.currentRoute(ctx, a.Writes())
		if err != nil {
			return 0, err
		}
		if r.served != nil {
			return r.served.perform(ctx, wire.Op{Kind: wire.Atomic, Offset: offset, Atomic: a})
		}
		old, err := r.memory.Apply(offset, a)
		if err != nil || r.held() {
			return old, wrap(err, m.node)
		}
		// The copy may or may not have a write, so that cannot be repeated.
		if a.Writes() && (a.Op != shm.CompareAndSwap || old == a.Expected) {
			if _, err = m.currentRoute(ctx, true); err == nil {
				err = fault.New(fault.Stale, "segment %q moved during an atomic: read the word to see; the import is still good", m.target.Name)
			}
			return 0, uncertain(err, m.node)
		}
	}
}
