package ring

import "sync/atomic"

// Gauge finds how far a ring has been written from the ring's memory alone, so
// that neither end does any work to be counted. It may be used beside both ends,
// by one goroutine at a time.
type Gauge struct {
	memory
	position uint64
}

// Gauge returns a gauge that counts from the start of the writer's ring.
func (w *Writer) Gauge() *Gauge { return &Gauge{memory: w.memory} }

// Take returns how many cells have been written since its last call. Cells that
// it misses while the reader returns credit come with the next. It looks at no
// more than one lap. A hostile reader can make it say too much.
func (g *Gauge) Take() uint64 {
	// Pairs with the store in Reader.returnCredit. The records from there on
	// still have their headers.
	consumed := g.consumed().Load()
	start := max(consumed, g.position)
	end := start
	for end-start <= g.mask {
		header := (*atomic.Uint64)(g.cell(end)).Load()
		length := int(header >> lengthShift & lengthMask)
		if uint32(header) != stamp(end) || length > g.maxBody {
			break
		}
		end += uint64(Cells(length))
	}
	// With new credit the writer may have put payload where headers were.
	if now := g.consumed().Load(); now != consumed {
		end = now
	}
	before := g.position
	g.position = max(before, end)
	return g.position - before
}
