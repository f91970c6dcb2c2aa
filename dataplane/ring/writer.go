package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/weftfabric/weft/dataplane/shm"
)

// Writer is the writing end of a ring. It belongs to one goroutine at a time.
type Writer struct {
	memory
	// position counts the cells written.
	position uint64
	// limit is the first position not known to be free. It is always above
	// position, so the cell that the reader watches next has been wiped.
	limit  uint64
	broken bool
	wake   func()
}

// NewWriter returns the writer of the zeroed ring in mem. It calls wake when it
// publishes a record for a sleeping reader.
func NewWriter(mem []byte, cells int, wake func()) Writer {
	return Writer{memory: view(mem, cells), limit: uint64(cells), wake: wake}
}

// Fits reports whether there is room for a body of that length.
func (w *Writer) Fits(length int) bool {
	end := w.position + uint64(Cells(length))
	return uint(length) <= uint(w.maxBody) && (end < w.limit || end < w.refresh())
}

// Reserve returns the place of the next record's body, or nil if there is no
// room. Nothing is visible until Commit.
func (w *Writer) Reserve(length int) []byte {
	if !w.Fits(length) {
		return nil
	}
	return body(w.cell(w.position), length)
}

// Commit publishes the reserved record, whose length may be less than reserved.
func (w *Writer) Commit(kind Kind, tag uint64, length int) {
	cell, header := w.cell(w.position), w.header(kind, length)
	w.position += uint64(Cells(length))
	*(*uint64)(unsafe.Add(cell, tagOffset)) = tag
	// Pairs with the load in Reader.Peek.
	shm.StoreRelease((*atomic.Uint64)(cell), header)
	// This load may pass the store above and miss a reader that is just falling
	// asleep. The reader makes up for that; see package doorbell.
	if w.readerAsleep().Load() != 0 {
		w.ring()
	}
}

func (w *Writer) header(kind Kind, length int) uint64 {
	return uint64(stamp(w.position)) | uint64(length)<<lengthShift | uint64(kind)<<kindShift
}

func (w *Writer) ring() {
	w.readerAsleep().Store(0)
	w.wake()
}

// TryWrite publishes a copy of p as one record, if there is room.
func (w *Writer) TryWrite(kind Kind, tag uint64, p []byte) bool {
	n := len(p)
	if n < wordBytes || n > 2*wordBytes || w.position+1 >= w.limit {
		return w.tryWriteAny(kind, tag, p)
	}
	// This is Commit with no call but the store. Each call's stack writes queue
	// behind the cell's, and leave room for fewer cells to be in flight.
	cell, header := w.cell(w.position), w.header(kind, n)
	w.position++
	*(*uint64)(unsafe.Add(cell, tagOffset)) = tag
	*(*[wordBytes]byte)(unsafe.Add(cell, headerBytes)) = [wordBytes]byte(p)
	if n > wordBytes {
		*(*[wordBytes]byte)(unsafe.Add(cell, headerBytes+n-wordBytes)) = [wordBytes]byte(p[n-wordBytes:])
	}
	shm.StoreRelease((*atomic.Uint64)(cell), header)
	if w.readerAsleep().Load() != 0 {
		w.ring()
	}
	return true
}

func (w *Writer) tryWriteAny(kind Kind, tag uint64, p []byte) bool {
	if !w.Fits(len(p)) {
		return false
	}
	copy(body(w.cell(w.position), len(p)), p)
	w.Commit(kind, tag, len(p))
	return true
}

// Arm asks the reader to ring when it next returns credit. Look for room again
// afterwards.
func (w *Writer) Arm() { w.writerAsleep().Store(1) }

// Outstanding returns how many written cells the reader has not given back. At
// most Depth()-1 can be outstanding, and a reader that has caught up may keep
// fewer than Depth()/8.
func (w *Writer) Outstanding() int { return int(w.position + w.mask + 1 - w.refresh()) }

// Broken reports whether the reader has returned credit that it cannot have had.
func (w *Writer) Broken() bool { return w.broken }

func (w *Writer) refresh() uint64 {
	// Pairs with the store in Reader.returnCredit.
	consumed := w.consumed().Load()
	if limit := consumed + w.mask + 1; consumed <= w.position && limit >= w.limit {
		w.limit = limit
	} else {
		w.broken = true
	}
	return w.limit
}
