package ring

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/shm"
)

func TestGaugeFindsTheWriter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, r, _ := pair(MinCells, rapid.SampledFrom([]uint64{0, 1<<31 - MinCells, 1<<32 - MinCells}).Draw(t, "start"))
		gauge, total := w.Gauge(), uint64(0)
		for range 300 {
			switch step := rapid.IntRange(0, 10).Draw(t, "step"); {
			case step == 0:
				if total += gauge.Take(); total != w.position {
					t.Fatalf("the gauge says %d cells, and the writer is at %d", total, w.position)
				}
			case step%2 == 0:
				w.TryWrite(1, 0, forged(w, rapid.IntRange(0, w.MaxBody()).Draw(t, "length")))
			default:
				r.Peek()
				r.Advance()
			}
		}
	})
}

func TestGaugeBesideBothEndsLosesNothing(t *testing.T) {
	// The gauge reads cells while they are wiped, which only mapped memory allows.
	region, file, err := shm.Create("ring", int64(Bytes(MinCells)))
	if err != nil {
		t.Fatal(err)
	}
	defer region.Release()
	defer file.Close()
	w, r := NewWriter(region.Bytes(), MinCells, nil), NewReader(region.Bytes(), MinCells, nil)
	gauge, total := w.Gauge(), uint64(0)
	var done atomic.Bool
	var looking sync.WaitGroup
	looking.Go(func() {
		for !done.Load() {
			total += gauge.Take()
			runtime.Gosched()
		}
	})
	for i := range 20_000 {
		w.TryWrite(1, 0, forged(&w, i%w.MaxBody()))
		r.Peek()
		r.Advance()
	}
	done.Store(true)
	looking.Wait()
	if total += gauge.Take(); total != w.position {
		t.Errorf("the gauge says %d cells, and the writer is at %d", total, w.position)
	}
}

func TestGaugeNeverGoesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _, _ := pair(MinCells, 0)
		gauge, total := w.Gauge(), uint64(0)
		for range 20 {
			consumed := rapid.Uint64().Draw(t, "consumed")
			w.consumed().Store(consumed)
			for i := range uint64(MinCells) {
				(*atomic.Uint64)(w.cell(consumed + i)).Store(uint64(stamp(consumed + i)))
			}
			before := total
			if total += gauge.Take(); total < before {
				t.Fatalf("the count fell from %d to %d", before, total)
			}
		}
	})
}
