package ring

import (
	"bytes"
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"
)

func pair(cells int, start uint64) (*Writer, *Reader, []byte) {
	mem := make([]byte, Bytes(cells))
	w, r := NewWriter(mem, cells, func() {}), NewReader(mem, cells, func() {})
	w.position, w.limit = start, start+w.limit
	r.position, r.next, r.creditAt = start, start, start+r.creditAt
	w.consumed().Store(start)
	return &w, &r, mem
}

// forged returns a body in which the start of every cell is the header that the
// reader will expect there on its next lap.
func forged(w *Writer, length int) []byte {
	p := bytes.Repeat([]byte{0xee}, length)
	for cell := 1; cell*CellBytes-headerBytes+8 <= length; cell++ {
		header := uint64(stamp(w.position+uint64(cell+w.Depth()))) | 1<<kindShift
		binary.LittleEndian.PutUint64(p[cell*CellBytes-headerBytes:], header)
	}
	return p
}

func TestRingBehavesLikeAQueue(t *testing.T) {
	type record struct {
		kind Kind
		tag  uint64
		body []byte
	}
	rapid.Check(t, func(t *rapid.T) {
		w, r, _ := pair(MinCells, rapid.SampledFrom([]uint64{0, 1<<31 - MinCells, 1<<32 - MinCells}).Draw(t, "start"))
		var queue []record
		for range 300 {
			if rapid.Bool().Draw(t, "write") {
				length := rapid.OneOf(rapid.IntRange(0, 48), rapid.IntRange(0, w.MaxBody())).Draw(t, "length")
				next := record{Kind(1 + length%200), uint64(length) * 0x0101010101, forged(w, length)}
				if w.TryWrite(next.kind, next.tag, next.body) {
					queue = append(queue, next)
				} else if len(queue) == 0 {
					t.Fatalf("a drained ring has no room for %d bytes", length)
				}
				continue
			}
			var want record
			if len(queue) > 0 {
				want, queue = queue[0], queue[1:]
			}
			if kind, tag, body := r.Peek(); kind != want.kind || tag != want.tag || !bytes.Equal(body, want.body) {
				t.Fatalf("read kind %d with %d bytes, want kind %d with %d", kind, len(body), want.kind, len(want.body))
			}
			r.Advance()
		}
	})
}

func TestOldPayloadNeverPassesForAHeader(t *testing.T) {
	for length := CellBytes; length <= MaxBody(MinCells); length += CellBytes {
		w, r, _ := pair(MinCells, 0)
		// A lap of forged bodies, then short records that stop at each forgery.
		for w.position < 3*MinCells {
			var body []byte
			if w.position < MinCells {
				body = forged(w, length)
			}
			if !w.TryWrite(2, 0, body) {
				t.Fatal("a drained ring has no room")
			}
			r.Peek()
			if r.Advance(); r.Ready() {
				t.Fatalf("after bodies of %d bytes, an empty ring has a record at %d", length, r.position)
			}
		}
	}
}

func TestWatchSeesOnlyTheNextRecordAndLeavesIt(t *testing.T) {
	w, r, _ := pair(MinCells, 1<<31-MinCells)
	for i := range uint64(3 * MinCells) {
		if r.Watch() {
			t.Fatalf("it saw record %d before that was written", i)
		}
		w.TryWrite(1, i, forged(w, 100))
		seen := r.Watch()
		if kind, tag, _ := r.Peek(); !seen || kind != 1 || tag != i {
			t.Fatalf("record %d: seen %v, kind %d, tag %d", i, seen, kind, tag)
		}
		r.Advance()
	}
}

func TestEachEndRingsOnceWhenAsked(t *testing.T) {
	mem, rung := make([]byte, Bytes(MinCells)), map[string]int{}
	w, r := NewWriter(mem, MinCells, func() { rung["reader"]++ }), NewReader(mem, MinCells, func() { rung["writer"]++ })
	r.Arm()
	for w.TryWrite(1, 0, nil) {
	}
	w.Arm()
	for kind, _, _ := r.Peek(); kind != None; kind, _, _ = r.Peek() {
		r.Advance()
	}
	if rung["reader"] != 1 || rung["writer"] != 1 {
		t.Errorf("rings: %v", rung)
	}
}

func FuzzReader(f *testing.F) {
	w, _, mem := pair(MinCells, 0)
	w.TryWrite(1, 2, make([]byte, 100))
	w.TryWrite(3, 4, nil)
	f.Add(mem[cellsOffset : cellsOffset+4*CellBytes])
	f.Add([]byte{0, 0, 0, 0x80, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, hostile []byte) {
		_, r, mem := pair(MinCells, 0)
		copy(mem[cellsOffset:], hostile)
		// Each cell can pass for one position only, so a lap is all there can be.
		for range MinCells + 1 {
			kind, _, body := r.Peek()
			if kind == None || kind == Corrupt {
				return
			}
			if start := cellsOffset + int(r.position&r.mask)*CellBytes + headerBytes; !bytes.Equal(body, mem[start:start+len(body)]) {
				t.Fatal("a body lies outside its record")
			}
			r.Advance()
		}
		t.Fatal("the reader never ran out of records")
	})
}

func FuzzWriter(f *testing.F) {
	f.Add(uint64(1<<64-1), uint64(3))
	f.Fuzz(func(t *testing.T, first, second uint64) {
		w, _, _ := pair(MinCells, 0)
		for _, consumed := range []uint64{first, second} {
			honest := consumed <= w.position
			w.consumed().Store(consumed)
			for i := 0; w.TryWrite(1, 0, nil); i++ {
				if i > 2*MinCells {
					t.Fatal("the writer took credit without end")
				}
			}
			if !honest && consumed > w.position && !w.Broken() {
				t.Fatalf("credit for %d cells passed with %d written", consumed, w.position)
			}
		}
	})
}
