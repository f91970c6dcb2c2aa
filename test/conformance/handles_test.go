package conformance_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weftfabric/weft"
)

func TestWaitForASenderOrReceiverEndsWithItsContext(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		sender, receiver := w.sender(channel), w.receiver(endpoint)
		for _, take := range []func(context.Context) error{
			func(ctx context.Context) error { _, err := channel.Sender(ctx); return err },
			func(ctx context.Context) error { _, err := endpoint.Receiver(ctx); return err },
		} {
			ctx, cancel := context.WithTimeout(w.ctx, 10*time.Millisecond)
			if err := take(ctx); !errors.Is(err, context.DeadlineExceeded) {
				w.Errorf("the second one got %v", err)
			}
			cancel()
		}
		w.ok(sender.Close())
		w.ok(receiver.Close())
		w.ok(w.sender(channel).Close())
		w.ok(w.receiver(endpoint).Close())
	})
}

func TestClosedSegmentSaysSo(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, _ := w.shared(8)
		w.ok(segment.Close())
		for _, err := range []error{segment.Signal(), segment.WaitSignal(w.ctx), segment.Unpublish(w.ctx), segment.Publish(w.ctx, uniqueName())} {
			w.fails(err, weft.ErrClosed)
		}
	})
}
