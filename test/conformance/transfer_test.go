package conformance_test

import (
	"bytes"
	"io"
	"math"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
)

func TestPutAndGetMoveExactlyTheirBytes(t *testing.T) {
	everywhere(t, func(w *world) {
		const size, offset = 6 << 20, 3
		segment, imported := w.shared(size)
		buffer, err := imported.Alloc(size)
		w.ok(err)
		for _, memory := range [][]byte{make([]byte, size), buffer.Bytes()} {
			for _, n := range sizes {
				want := noise(n, n+2*offset)
				copy(segment.Bytes(), want)
				copy(want[offset:], noise(n+1, n))
				p := memory[1 : 1+n]
				copy(p, want[offset:])
				w.ok(imported.Put(w.ctx, p, offset))
				if !bytes.Equal(segment.Bytes()[:len(want)], want) {
					w.Fatalf("a put of %d bytes is wrong, or touched its neighbours", n)
				}
				clear(p)
				w.ok(imported.Get(w.ctx, p, offset))
				if !bytes.Equal(p, want[offset:offset+n]) {
					w.Fatalf("a get of %d bytes is wrong", n)
				}
			}
		}
	})
}

func TestRangesAreChecked(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, imported := w.shared(100)
		p := noise(1, 10)
		for _, offset := range []int64{-1, 91, 100, math.MaxInt64, math.MinInt64} {
			w.fails(imported.Put(w.ctx, p, offset), weft.ErrOutOfRange)
			w.fails(imported.Get(w.ctx, p, offset), weft.ErrOutOfRange)
		}
		if !bytes.Equal(segment.Bytes(), make([]byte, 100)) {
			w.Error("a refused put changed the segment")
		}
		w.ok(imported.Put(w.ctx, p, 90))
		if all, err := io.ReadAll(io.NewSectionReader(imported, 0, 1000)); err != nil || !bytes.Equal(all, segment.Bytes()) {
			w.Errorf("reading to the end gave %d bytes and %v", len(all), err)
		}
	})
}

func TestWindowLandsEveryPutOrFails(t *testing.T) {
	everywhere(t, func(w *world) {
		const size = 8 << 20
		segment, imported := w.shared(size)
		want := noise(1, size)
		window := imported.Window()
		for offset, i := 0, 0; offset < size; i++ {
			n := min([]int{8, 700, 3000, 40000}[i%4], size-offset)
			w.ok(window.Put(w.ctx, want[offset:offset+n], int64(offset)))
			offset += n
		}
		w.ok(window.Close(w.ctx))
		if !bytes.Equal(segment.Bytes(), want) {
			w.Fatal("the window closed before all its puts had landed")
		}
		w.fails(window.Put(w.ctx, want[:1], 0), weft.ErrClosed)

		window = imported.Window()
		w.ok(window.Put(w.ctx, []byte{1}, 0))
		w.fails(window.Put(w.ctx, []byte{1}, size), weft.ErrOutOfRange)
		if !w.fails(window.Close(w.ctx), weft.ErrOutOfRange).Uncertain {
			w.Error("a window that landed in part says that nothing happened")
		}
	})
}

func TestAnImportIsSafeForManyGoroutines(t *testing.T) {
	everywhere(t, func(w *world) {
		const workers, stripe = 8, 300 << 10
		_, imported := w.shared(workers * stripe)
		var group errgroup.Group
		for worker := range workers {
			group.Go(func() error {
				for round := range 20 {
					want := noise(worker*100+round, 1+round*stripe/20)
					got := make([]byte, len(want))
					if err := imported.Put(w.ctx, want, int64(worker*stripe)); err != nil {
						return err
					}
					if err := imported.Get(w.ctx, got, int64(worker*stripe)); err != nil {
						return err
					}
					if !bytes.Equal(got, want) {
						w.Errorf("worker %d read back other bytes in round %d", worker, round)
					}
				}
				return nil
			})
		}
		w.ok(group.Wait())
	})
}

func TestUnpublishDisconnectsAndKeepsTheContents(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, imported := w.shared(4096)
		name := segment.Name()
		w.ok(imported.Put(w.ctx, []byte("kept"), 0))
		w.ok(segment.Unpublish(w.ctx))
		w.fails(imported.Put(w.ctx, []byte("lost"), 0), weft.ErrRevoked)
		w.fails(imported.Get(w.ctx, make([]byte, 4), 0), weft.ErrRevoked)
		_, err := w.user.Import(w.ctx, name, nil)
		w.fails(err, weft.ErrNotFound)
		if got := string(segment.Bytes()[:4]); got != "kept" {
			w.Errorf("the segment holds %q", got)
		}
	})
}
