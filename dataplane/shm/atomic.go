package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/weftfabric/weft/dataplane/fault"
)

// AtomicOp is what an Atomic does. The numbers are part of the wire formats.
type AtomicOp uint8

// The atomic operations. Each yields the word's earlier value.
const (
	Load AtomicOp = iota + 1
	Store
	Add
	Swap
	CompareAndSwap
)

// Atomic is one operation on a naturally aligned word.
type Atomic struct {
	Op AtomicOp
	// Width is the word's size in bytes: 4 or 8.
	Width   uint8
	Operand uint64
	// Expected is the value that CompareAndSwap must find.
	Expected uint64
}

// Writes reports whether the operation needs the right to write.
func (a Atomic) Writes() bool { return a.Op != Load }

// Check returns an error unless a is well formed and may be applied at offset
// in memory of the size.
func (a Atomic) Check(offset, size uint64) error {
	if a.Op < Load || a.Op > CompareAndSwap || a.Width != 4 && a.Width != 8 {
		return fault.New(fault.Invalid, "there is no atomic operation %d on %d bytes", a.Op, a.Width)
	}
	if err := CheckRange(offset, uint64(a.Width), size); err != nil {
		return err
	}
	if offset%uint64(a.Width) != 0 {
		return fault.New(fault.Invalid, "an atomic at offset %d is not aligned: use a multiple of %d", offset, a.Width)
	}
	return nil
}

// Apply checks a, performs it at offset and returns the word's earlier value.
// The caller checks the right to write.
func (r *Region) Apply(offset uint64, a Atomic) (uint64, error) {
	if err := a.Check(offset, uint64(len(r.mem))); err != nil {
		return 0, err
	}
	if a.Width == 4 {
		return apply[uint32]((*atomic.Uint32)(unsafe.Add(r.base(), offset)), a), nil
	}
	return apply[uint64]((*atomic.Uint64)(unsafe.Add(r.base(), offset)), a), nil
}

// Uint32 returns the aligned word at offset.
func (r *Region) Uint32(offset uint64) (*atomic.Uint32, error) {
	if err := (Atomic{Op: Load, Width: 4}).Check(offset, uint64(len(r.mem))); err != nil {
		return nil, err
	}
	return (*atomic.Uint32)(unsafe.Add(r.base(), offset)), nil
}

// Uint64 returns the aligned word at offset.
func (r *Region) Uint64(offset uint64) (*atomic.Uint64, error) {
	if err := (Atomic{Op: Load, Width: 8}).Check(offset, uint64(len(r.mem))); err != nil {
		return nil, err
	}
	return (*atomic.Uint64)(unsafe.Add(r.base(), offset)), nil
}

type word[T uint32 | uint64] interface {
	Load() T
	Add(T) T
	Swap(T) T
	CompareAndSwap(expected, next T) bool
}

func apply[T uint32 | uint64](w word[T], a Atomic) uint64 {
	operand := T(a.Operand)
	switch a.Op {
	case Add:
		return uint64(w.Add(operand) - operand)
	case Store, Swap:
		return uint64(w.Swap(operand))
	case CompareAndSwap:
		return uint64(compareAndExchange(w, T(a.Expected), operand))
	default:
		return uint64(w.Load())
	}
}

// compareAndExchange returns the value that it found, which sync/atomic does
// not. It goes round again only when another writer changed the word between
// two adjacent instructions.
func compareAndExchange[T uint32 | uint64](w word[T], expected, next T) T {
	for {
		if found := w.Load(); found != expected || w.CompareAndSwap(expected, next) {
			return found
		}
	}
}
