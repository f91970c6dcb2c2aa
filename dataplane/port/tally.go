package port

import (
	"sync/atomic"
	"unsafe"

	"github.com/weftfabric/weft/dataplane/shm"
)

// tallyBytes is the size of a Tally: two cache lines, since CPUs fetch them in pairs.
const tallyBytes = 128

// Tally is the end of a region whose other bytes are lent. Either side can write
// anything there, which misleads the other about that region's loans and no more.
//
//	0  returned  u64  how many loans have ended; the borrower adds to it
//	8  awaited   u32  the lender sets it; the borrower clears it and says so
type Tally struct {
	returned atomic.Uint64
	awaited  atomic.Uint32
}

// WithTally returns the size of a region that has that many bytes to lend. It
// leaves a size that no region can have as it is.
func WithTally(bytes int64) int64 {
	if bytes <= 0 || bytes > shm.MaxBytes {
		return bytes
	}
	return (bytes+tallyBytes-1)/tallyBytes*tallyBytes + tallyBytes
}

// SplitTally returns a region's bytes to lend and its tally, or nothing if its
// size is not one of WithTally's. Neither keeps the region reachable.
func SplitTally(region *shm.Region) ([]byte, *Tally) {
	mem := region.Bytes()
	end := len(mem) - tallyBytes
	if end <= 0 || end%tallyBytes != 0 {
		return nil, nil
	}
	return mem[:end:end], (*Tally)(unsafe.Pointer(&mem[end]))
}

// Return ends one loan, and reports whether the lender has to be told.
func (t *Tally) Return() (awaited bool) {
	// This and the store in Await are full fences, so one side sees the other.
	t.returned.Add(1)
	return t.awaited.Load() != 0 && t.awaited.Swap(0) != 0
}

// Returned counts the calls of Return.
func (t *Tally) Returned() uint64 { return t.returned.Load() }

// Await asks to be told of the next Return. Look at Returned again afterwards.
func (t *Tally) Await() { t.awaited.Store(1) }
