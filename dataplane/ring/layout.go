// Package ring is a queue of records in shared memory, with one writer and one
// reader, neither of which trusts the other. It is not API.
package ring

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/weftfabric/weft/dataplane/fault"
)

// The layout of a ring of N cells. Numbers are little-endian.
//
//	  0  consumed      u64  cells that the reader is done with; the reader writes it
//	128  reader asleep u32  the reader sets it; the writer clears it and rings
//	256  writer asleep u32  the writer sets it; the reader clears it and rings
//	512  N cells of 64 bytes
//	     overhang: room for one longest record
//
// A record starts at a cell and takes as many following cells as it needs:
//
//	 0  stamp   u32  low 31 bits of the cell's position in the stream, top bit set
//	 4  length  u24  of the body
//	 7  kind    u8   never 0
//	 8  tag     u64
//	16  body
//
// The first eight bytes are stored last, as one word, and the reader watches
// that word for the stamp that it expects. A record that passes the last cell
// runs on into the overhang and uses up the first cells unwritten, so every
// body is contiguous. The reader zeroes the first word of each cell before it
// returns the credit for it.
const (
	consumedOffset     = 0
	readerAsleepOffset = 128
	writerAsleepOffset = 256
	cellsOffset        = 512

	// CellBytes is the size of a cell.
	CellBytes = 64
	// headerBytes is the size of a record's header.
	headerBytes = 16

	wordBytes   = 8
	tagOffset   = 8
	stampBit    = 1 << 31
	lengthShift = 32
	lengthMask  = 1<<24 - 1
	kindShift   = 56

	// MinCells and MaxCells bound a ring's depth, which is a power of two.
	MinCells = 64
	MaxCells = 1 << 20

	maxRecordCells = 2048
	// creditBatches is how many times a lap the reader returns credit.
	creditBatches = 8
)

// The longest body fits the length field.
const _ = uint(lengthMask - maxRecordCells*CellBytes)

// Kind says what a record is. Its meaning is the user's, but for two values.
type Kind uint8

const (
	// None is what Peek returns for an empty ring.
	None Kind = 0
	// Corrupt is what Peek returns for a record that no honest writer makes.
	Corrupt Kind = 255
)

// CheckDepth returns a fault.Invalid error unless a ring can have that many cells.
func CheckDepth(cells int) error {
	if cells < MinCells || cells > MaxCells || bits.OnesCount(uint(cells)) != 1 {
		return fault.New(fault.Invalid, "a queue cannot have %d cells: use a power of two from %d to %d", cells, MinCells, MaxCells)
	}
	return nil
}

// Bytes returns the memory that a ring of that many cells takes.
func Bytes(cells int) int { return cellsOffset + (cells+recordCells(cells))*CellBytes }

// MaxBody returns the longest body in a ring of that many cells.
func MaxBody(cells int) int { return recordCells(cells)*CellBytes - headerBytes }

// Cells returns how many cells a record with a body of that length takes.
func Cells(length int) int { return int(uint(length+headerBytes+CellBytes-1) / CellBytes) }

// recordCells keeps a record to a quarter of the ring. With less than an eighth
// held back as unreturned credit, the longest one always fits a drained ring.
func recordCells(cells int) int { return min(cells/4, maxRecordCells) }

func stamp(position uint64) uint32 { return uint32(position) | stampBit }

// memory is one end's view of a ring.
type memory struct {
	base    unsafe.Pointer
	mask    uint64 // cells - 1
	maxBody int
}

// view panics on a wrong size or depth: its caller chose both.
func view(mem []byte, cells int) memory {
	if CheckDepth(cells) != nil || len(mem) < Bytes(cells) {
		panic("ring: the memory does not fit the depth")
	}
	return memory{base: unsafe.Pointer(unsafe.SliceData(mem)), mask: uint64(cells - 1), maxBody: MaxBody(cells)}
}

// Depth returns the ring's size in cells.
func (m *memory) Depth() int { return int(m.mask + 1) }

// MaxBody returns the longest body that the ring carries.
func (m *memory) MaxBody() int { return m.maxBody }

func (m *memory) cell(position uint64) unsafe.Pointer {
	return unsafe.Add(m.base, cellsOffset+(position&m.mask)*CellBytes)
}

func (m *memory) consumed() *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Add(m.base, consumedOffset))
}

func (m *memory) readerAsleep() *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Add(m.base, readerAsleepOffset))
}

func (m *memory) writerAsleep() *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Add(m.base, writerAsleepOffset))
}

func body(cell unsafe.Pointer, length int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(cell, headerBytes)), length)
}
