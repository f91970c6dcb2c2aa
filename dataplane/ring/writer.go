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
	// position: Commit may have to clear the cell after its record.
	limit uint64
	// scrubUntil is a lap past the last record of several cells. Before it, the
	// next cell may start with old payload instead of an old header.
	scrubUntil uint64
	broken     bool
	wake       func()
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
	start := w.position
	cell := w.cell(start)
	cells := uint64(Cells(length))
	w.position = start + cells
	if cells > 1 {
		w.scrubUntil = w.position + w.mask + 1
	}
	if w.position < w.scrubUntil {
		*(*uint64)(w.cell(w.position)) = 0
	}
	*(*uint64)(unsafe.Add(cell, tagOffset)) = tag
	// Pairs with the load in Reader.Peek.
	shm.StoreRelease((*atomic.Uint64)(cell), uint64(stamp(start))|uint64(length)<<lengthShift|uint64(kind)<<kindShift)
	// This load may pass the store above and miss a reader that is just falling
	// asleep. The reader makes up for that; see package doorbell.
	if asleep := w.readerAsleep(); asleep.Load() != 0 {
		asleep.Store(0)
		w.wake()
	}
}

// TryWrite publishes a copy of p as one record, if there is room.
func (w *Writer) TryWrite(kind Kind, tag uint64, p []byte) bool {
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
