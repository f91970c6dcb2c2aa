package conformance_test

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// segmentModel checks an import against a byte slice.
type segmentModel struct {
	w        *world
	segment  *weft.Segment
	imported *weft.Import
	// memory holds an ordinary slice and a Buffer, each with a slot per span.
	memory [2][]byte
	source []byte
	want   []byte
}

const (
	modelBytes = 600<<10 + 5
	modelSpans = 4
)

func TestTransfersMatchAByteSlice(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, imported := w.shared(modelBytes)
		buffer, err := imported.Alloc(modelSpans * modelBytes)
		w.ok(err)
		m := &segmentModel{
			w: w, segment: segment, imported: imported, source: noise(1, 2*modelBytes), want: make([]byte, modelBytes),
			memory: [2][]byte{make([]byte, modelSpans*modelBytes), buffer.Bytes()},
		}
		rapid.Check(w.T, func(t *rapid.T) {
			copy(m.want, m.source)
			copy(segment.Bytes(), m.source)
			for range rapid.IntRange(1, 8).Draw(t, "steps") {
				m.step(t)
			}
		})
	})
}

// spans draws spans that are full of noise, and may overlap or be out of range.
// valid counts those before the first that is.
func (m *segmentModel) spans(t *rapid.T) (spans []weft.Span, valid int) {
	lengths := rapid.OneOf(rapid.IntRange(0, 70), rapid.IntRange(2040, 2056), rapid.IntRange(256<<10-2, 256<<10+2), rapid.IntRange(0, modelBytes-8))
	for i := range rapid.IntRange(1, modelSpans).Draw(t, "spans") {
		n := lengths.Draw(t, "length")
		data := m.memory[rapid.IntRange(0, 1).Draw(t, "memory")][i*modelBytes+rapid.IntRange(0, 7).Draw(t, "skew"):][:n]
		copy(data, m.source[rapid.IntRange(0, modelBytes).Draw(t, "contents"):])
		last := int64(modelBytes - n)
		offset := rapid.Int64Range(0, last).Draw(t, "offset")
		if rapid.IntRange(0, 15).Draw(t, "stray") == 7 {
			offset = rapid.SampledFrom([]int64{-1, last + 1, math.MaxInt64, math.MinInt64}).Draw(t, "outside")
		} else if valid == i {
			valid++
		}
		spans = append(spans, weft.Span{Offset: offset, Data: data})
	}
	return spans, valid
}

func (m *segmentModel) step(t *rapid.T) {
	form := rapid.SampledFrom([]string{"plain", "vectored", "async", "window"}).Draw(t, "form")
	write := form == "window" || rapid.Bool().Draw(t, "write")
	spans, valid := m.spans(t)
	done, err := m.perform(t, form, write, spans, valid)
	if done != valid || valid == len(spans) && err != nil || valid < len(spans) && !errors.Is(err, weft.ErrOutOfRange) {
		t.Fatalf("did %d spans with error %v; the first %d of %d are in range", done, err, valid, len(spans))
	}
	for i, span := range spans[:valid] {
		if there := m.want[span.Offset:][:len(span.Data)]; write {
			copy(there, span.Data)
		} else if !bytes.Equal(there, span.Data) {
			t.Fatalf("span %d got other bytes than the model's", i)
		}
	}
	if !bytes.Equal(m.segment.Bytes(), m.want) {
		t.Fatal("the segment differs from the model")
	}
}

func (m *segmentModel) perform(t *rapid.T, form string, write bool, spans []weft.Span, valid int) (done int, err error) {
	ctx, plain, vectored, start := m.w.ctx, m.imported.Get, m.imported.GetSpans, m.imported.StartGet
	if write {
		plain, vectored, start = m.imported.Put, m.imported.PutSpans, m.imported.StartPut
	}
	each := func(i int) error { return plain(ctx, spans[i].Data, spans[i].Offset) }
	switch form {
	case "vectored":
		return vectored(ctx, spans)
	case "async":
		var transfers []*weft.Transfer
		for _, span := range spans[:min(valid+1, len(spans))] {
			transfers = append(transfers, start(ctx, span.Data, span.Offset))
		}
		each = func(i int) error { return transfers[i].Wait(ctx) }
	case "window":
		window := m.imported.Window()
		for _, span := range spans {
			if window.Put(ctx, span.Data, span.Offset) != nil {
				continue
			}
			if done++; rapid.Bool().Draw(t, "order") {
				if err := window.Order(ctx); err != nil || !bytes.HasPrefix(m.segment.Bytes()[span.Offset:], span.Data) {
					t.Fatalf("Order returned %v before the put had landed", err)
				}
			}
		}
		return done, window.Close(ctx)
	}
	for ; done < len(spans); done++ {
		if err := each(done); err != nil {
			return done, err
		}
	}
	return done, nil
}

func TestSmallPutsLeaveNeighboursThatChangeMeanwhile(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, _ := w.shared(8)
		var group errgroup.Group
		for offset := range int64(3) {
			imported := w.importOf(segment)
			group.Go(func() error {
				got := make([]byte, 1)
				for round := range byte(250) {
					if err := errors.Join(imported.Put(w.ctx, []byte{round}, offset), imported.Get(w.ctx, got, offset)); err != nil {
						return err
					}
					if got[0] != round {
						return errors.New("a neighbour's put rewrote this byte")
					}
				}
				return nil
			})
		}
		w.ok(group.Wait())
	})
}

func TestAtomicsOfBothWidths(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, imported := w.shared(28)
		copy(segment.Bytes(), noise(1, 28))
		checkAtomic(w, imported.Uint32(4))
		checkAtomic(w, imported.Uint64(16))
		want := noise(1, 28)
		clear(want[4:8])
		clear(want[16:24])
		want[4], want[16] = 7, 7
		for offset, cause := range map[int64]error{1: weft.ErrInvalid, 18: weft.ErrInvalid, 28: weft.ErrOutOfRange, -8: weft.ErrOutOfRange} {
			w.fails(imported.Uint32(offset).Store(w.ctx, 1), cause)
			w.fails(imported.Uint64(offset).Store(w.ctx, 1), cause)
			_, err := segment.Uint32(offset)
			w.fails(err, cause)
		}
		w.fails(imported.Uint64(4).Store(w.ctx, 1), weft.ErrInvalid)
		w.fails(imported.Uint64(24).Store(w.ctx, 1), weft.ErrOutOfRange)
		if !bytes.Equal(segment.Bytes(), want) {
			w.Errorf("the segment holds %v, want %v", segment.Bytes(), want)
		}
	})
}

// checkAtomic leaves 7 in the word.
func checkAtomic[T uint32 | uint64](w *world, word weft.Atomic[T]) {
	is := func(want T) func(T, error) {
		return func(got T, err error) {
			w.Helper()
			if err != nil || got != want {
				w.Fatalf("got %d (%v), want %d", got, err, want)
			}
		}
	}
	most := ^T(0)
	w.ok(word.Store(w.ctx, most))
	is(most)(word.Load(w.ctx))
	is(1)(word.Add(w.ctx, 2))
	is(1)(word.Swap(w.ctx, most-1))
	is(most - 1)(word.CompareAndSwap(w.ctx, most>>1-1, 9))
	is(most - 1)(word.CompareAndSwap(w.ctx, most-1, 7))
	is(7)(word.Load(w.ctx))
}

func TestClosingAnImportCorruptsNoTransfer(t *testing.T) {
	everywhere(t, func(w *world) {
		const size = 1 << 20
		segment, _ := w.shared(size)
		want := noise(1, size)
		copy(segment.Bytes(), want)
		for range 20 {
			imported, going := w.importOf(segment), make(chan struct{}, 1)
			wait := background(func() error {
				defer close(going)
				for got := make([]byte, size); ; {
					if err := errors.Join(imported.Put(w.ctx, want, 0), imported.Get(w.ctx, got, 0)); err != nil {
						return err
					}
					if !bytes.Equal(got, want) {
						return errors.New("a get that succeeded has other bytes")
					}
					select {
					case going <- struct{}{}:
					default:
					}
				}
			})
			<-going
			w.ok(imported.Close())
			w.fails(wait(), weft.ErrClosed)
		}
		if !bytes.Equal(segment.Bytes(), want) {
			w.Error("a put wrote other bytes than it was given")
		}
	})
}

func TestAnImportWithAllItsBuffersStillMovesOrdinarySlices(t *testing.T) {
	everywhere(t, func(w *world) {
		_, imported := w.shared(1 << 20)
		for range 255 {
			_, err := imported.Alloc(1)
			w.ok(err)
		}
		_, err := imported.Alloc(1)
		w.fails(err, weft.ErrLimit)
		w.ok(imported.Put(w.ctx, make([]byte, 1<<20), 0))
	})
}

func TestOneSidedOperationsAllocateNothing(t *testing.T) {
	if fabrictest.Race {
		t.Skip("the race detector empties pools at random")
	}
	everywhere(t, func(w *world) {
		_, imported := w.shared(1 << 20)
		buffer, err := imported.Alloc(64 << 10)
		w.ok(err)
		spans, window := []weft.Span{{Offset: 1, Data: make([]byte, 9)}, {Offset: 64, Data: buffer.Bytes()}}, imported.Window()
		for name, operation := range map[string]func() error{
			"a vectored put":    func() error { _, err := imported.PutSpans(w.ctx, spans); return err },
			"a put in a window": func() error { return window.Put(w.ctx, spans[0].Data, 0) },
			"an atomic":         func() error { _, err := imported.Uint64(0).Add(w.ctx, 1); return err },
		} {
			if n := testing.AllocsPerRun(100, func() { w.ok(operation()) }); n != 0 {
				w.Errorf("%s allocates %v times", name, n)
			}
		}
		w.ok(window.Close(w.ctx))
	})
}
