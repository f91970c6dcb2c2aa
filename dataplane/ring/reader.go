package ring

import (
	"sync/atomic"
	"unsafe"
)

// Reader is the reading end of a ring. It belongs to one goroutine at a time.
type Reader struct {
	memory
	// position is where the next record starts.
	position uint64
	// next is where the record that Peek last returned ends.
	next uint64
	// creditAt is the position at which credit is next returned.
	creditAt uint64
	wake     func()
}

// NewReader returns the reader of the ring in mem. It calls wake when it
// returns credit to a sleeping writer.
func NewReader(mem []byte, cells int, wake func()) Reader {
	return Reader{memory: view(mem, cells), creditAt: uint64(cells / creditBatches), wake: wake}
}

// Ready reports whether Peek would return a record.
func (r *Reader) Ready() bool {
	return uint32((*atomic.Uint64)(r.cell(r.position)).Load()) == stamp(r.position)
}

// Watch is Ready, asked without pause for about a round trip between two CPUs.
func (r *Reader) Watch() bool {
	const looks = 512
	header, want := (*atomic.Uint64)(r.cell(r.position)), stamp(r.position)
	for range looks {
		if uint32(header.Load()) == want {
			return true
		}
	}
	return false
}

// Peek returns the next record without consuming it, or the kind None or
// Corrupt. The body lies in shared memory, valid until Advance; a hostile
// writer can change it meanwhile, so read each field once.
func (r *Reader) Peek() (kind Kind, tag uint64, p []byte) {
	cell := r.cell(r.position)
	// Pairs with the store in Writer.Commit.
	header := (*atomic.Uint64)(cell).Load()
	if uint32(header) != stamp(r.position) {
		return None, 0, nil
	}
	kind, length := Kind(header>>kindShift), int(header>>lengthShift&lengthMask)
	if kind == None || length > r.maxBody {
		return Corrupt, 0, nil
	}
	r.next = r.position + uint64(Cells(length))
	return kind, *(*uint64)(unsafe.Add(cell, tagOffset)), body(cell, length)
}

// Advance consumes the record that Peek returned. A second call does nothing.
func (r *Reader) Advance() {
	r.position = r.next
	if r.position >= r.creditAt {
		r.returnCredit()
	}
}

// Arm asks the writer to ring at its next record. Look again afterwards, and
// once more after a short sleep.
func (r *Reader) Arm() { r.readerAsleep().Store(1) }

func (r *Reader) returnCredit() {
	// Wiping keeps old payload from passing for a header on the next lap. It also
	// leaves the lines dirty here, and the writer takes dirty lines over several
	// at a time, but shared ones only one by one.
	batch := (r.mask + 1) / creditBatches
	for base, mask, p, end := r.base, r.mask, r.creditAt-batch, r.position; p < end; p++ {
		*(*uint64)(unsafe.Add(base, cellsOffset+(p&mask)*CellBytes)) = 0
	}
	r.creditAt = r.position + batch
	// Pairs with the load in Writer.refresh. It is a full fence, so the load
	// below cannot miss a writer that is falling asleep.
	r.consumed().Store(r.position)
	if asleep := r.writerAsleep(); asleep.Load() != 0 {
		asleep.Store(0)
		r.wake()
	}
}
