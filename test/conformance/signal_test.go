package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/weftfabric/weft"
)

// signalBurst is more signals than a socket holds packets.
const signalBurst = 500

// takeSignals takes n signals, and requires that no more are waiting.
func (w *world) takeSignals(wait func(context.Context) error, n int) {
	w.Helper()
	for range n {
		w.ok(wait(w.ctx))
	}
	if err := wait(endedContext(w.T)); !errors.Is(err, context.Canceled) {
		w.Fatalf("a wait after %d signals returned %v", n, err)
	}
}

func TestSignalsAreCountedBothWays(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, allow := range [][]weft.Rule{{"rw:*"}, {"read:*", "rw:node=elsewhere"}} {
			segment, first := w.shared(8, allow...)
			second, err := w.attach(2).Import(w.ctx, segment.Name(), nil)
			w.ok(err)
			for range signalBurst {
				w.ok(segment.Signal())
			}
			late := w.importOf(segment)
			w.ok(segment.Signal())
			w.takeSignals(first.WaitSignal, signalBurst+1)
			w.takeSignals(second.WaitSignal, signalBurst+1)
			w.takeSignals(late.WaitSignal, 1)

			for range 100 {
				w.ok(errors.Join(first.Signal(w.ctx), second.Signal(w.ctx)))
			}
			w.takeSignals(segment.WaitSignal, 200)
		}
	})
}

func TestSignalsOutlastTheirSender(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, allow := range [][]weft.Rule{{"rw:*"}, {"read:*", "rw:node=elsewhere"}} {
			segment, leaving := w.shared(8, allow...)
			for range signalBurst {
				w.ok(leaving.Signal(w.ctx))
			}
			w.ok(leaving.Close())
			w.takeSignals(segment.WaitSignal, signalBurst)

			staying := w.importOf(segment)
			for range signalBurst {
				w.ok(segment.Signal())
			}
			w.ok(segment.Close())
			w.fails(staying.Get(w.ctx, nil, 0), weft.ErrRevoked)
			for range signalBurst {
				w.ok(staying.WaitSignal(w.ctx))
			}
			w.fails(staying.WaitSignal(w.ctx), weft.ErrRevoked)
		}
	})
}

func TestASignalFollowsTheData(t *testing.T) {
	everywhere(t, func(w *world) {
		const size = 3 << 20
		segment, imported := w.shared(size)
		for round := range 6 {
			want, window := noise(round, size), imported.Window()
			wait := background(func() error {
				if round%2 == 0 {
					return imported.PutAndSignal(w.ctx, want, 0)
				}
				return errors.Join(window.Put(w.ctx, want, 0), imported.Signal(w.ctx))
			})
			w.ok(segment.WaitSignal(w.ctx))
			if !bytes.Equal(segment.Bytes()[size-64:], want[size-64:]) || !bytes.Equal(segment.Bytes(), want) {
				w.Fatalf("in round %d the signal came before the data", round)
			}
			w.ok(wait())
			w.ok(window.Close(w.ctx))
		}
		w.fails(imported.PutAndSignal(w.ctx, []byte{1}, size), weft.ErrOutOfRange)
		w.takeSignals(segment.WaitSignal, 0)
	})
}

func TestCoalescedSignalsCountAsOne(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, err := w.owner.Create(8, &weft.CreateOptions{CoalesceSignals: true})
		w.ok(err)
		w.ok(segment.Publish(w.ctx, uniqueName()))
		imported, err := w.user.Import(w.ctx, segment.Name(), &weft.ImportOptions{CoalesceSignals: true})
		w.ok(err)
		const sent = 500
		for range sent {
			w.ok(errors.Join(imported.Signal(w.ctx), segment.Signal()))
		}
		w.ok(segment.WaitSignal(w.ctx))
		w.ok(segment.Close())

		<-imported.Done() // which follows every signal
		w.ok(imported.WaitSignal(w.ctx))
		w.fails(imported.WaitSignal(w.ctx), weft.ErrRevoked)

		// Nothing shows when the last has reached the exporter, so a few may
		// be taken one by one.
		taken := 1
		for segment.WaitSignal(w.ctx) == nil {
			taken++
		}
		if taken > sent/2 {
			w.Errorf("the exporter took %d of %d signals", taken, sent)
		}
	})
}
