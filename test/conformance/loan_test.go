package conformance_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// lend lends a new buffer of noise, which is too long to be fetched early.
func (w *world) lend(channel *weft.Channel, event uint32) *weft.Buffer {
	w.Helper()
	buffer, err := channel.Alloc(2 << 20)
	w.ok(err)
	copy(buffer.Bytes(), noise(3, 2<<20))
	w.ok(channel.Lend(w.ctx, &weft.Message{Event: event, Body: buffer.Bytes()}))
	return buffer
}

func TestALoanEndsWhenItsMessageIsReleased(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		w.fails(channel.Lend(w.ctx, &weft.Message{Body: make([]byte, 8)}), weft.ErrInvalid)
		buffer := w.lend(channel, 0)
		returned := w.onceAsleep(w.ctx, buffer.Wait)
		m, err := endpoint.Recv(w.ctx, weft.Match{})
		if w.ok(err); !bytes.Equal(m.Body, noise(3, 2<<20)) {
			w.Error("the lent body is another")
		}
		buffer.Bytes()[0]++
		if shared := m.Body[0] == buffer.Bytes()[0]; shared != (channel.Epoch() == 0) {
			w.Errorf("the receiver has the sender's memory: %v", shared)
		}
		m.Release()
		w.ok(returned())
		w.ok(channel.Flush(w.ctx))
	})
}

func TestALoanEndsWhenItsReceiverDies(t *testing.T) {
	everywhere(t, func(w *world) {
		name := uniqueName()
		receiver := w.placement.node(0).Start(w, "recv", name, "--event", "1")
		channel, err := w.user.Dial(w.ctx, w.owner.Node()+"/"+name, &weft.DialOptions{Wait: true})
		w.ok(err)
		buffer := w.lend(channel, 2)
		w.ok(channel.SendSync(w.ctx, &weft.Message{Event: 1})) // so the loan has arrived
		returned := w.onceAsleep(w.ctx, buffer.Wait)
		receiver.Kill()
		w.ok(returned())
		fabrictest.Eventually(w, "the channel to end", func() bool { return channel.Err() != nil })
		if w.fails(channel.Err(), weft.ErrPeerGone); !bytes.Equal(buffer.Bytes(), noise(3, 2<<20)) {
			w.Error("the buffer has changed")
		}
	})
}

// isLent reports whether Wait would have to wait.
func (w *world) isLent(buffer *weft.Buffer) bool {
	ended, end := context.WithCancel(w.ctx)
	end()
	return errors.Is(buffer.Wait(ended), context.Canceled)
}

func TestAReceiverKeepsALoanUntilItsNextRecv(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		buffer, err := channel.Alloc(1001)
		w.ok(err)
		want := noise(5, 1001)
		if copy(buffer.Bytes(), want); cap(buffer.Bytes()) != 1001 {
			w.Fatalf("a buffer of 1001 bytes has room for %d", cap(buffer.Bytes()))
		}
		sender, receiver := w.sender(channel), w.receiver(endpoint)
		defer sender.Close()
		w.fails(sender.Lend(w.ctx, weft.Match{}, want), weft.ErrInvalid)

		w.ok(sender.Lend(w.ctx, weft.Match{}, buffer.Bytes()[:1]))
		w.ok(sender.Send(w.ctx, weft.Match{}, nil))
		w.ok(sender.Lend(w.ctx, weft.Match{}, buffer.Bytes()[1:]))
		for _, part := range [][]byte{want[:1], nil, want[1:]} {
			body, err := receiver.Recv(w.ctx, weft.Match{})
			if w.ok(err); !bytes.Equal(body, part) {
				w.Fatalf("got %d bytes, which are not the %d that were sent", len(body), len(part))
			}
			if channel.Epoch() == 0 && !w.isLent(buffer) {
				w.Fatal("the buffer is free while its last message is in use")
			}
		}
		w.ok(receiver.Close())
		w.ok(buffer.Wait(w.ctx))
	})
}

func TestABufferThatIsClosedLastsAsLongAsItsLoan(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		receiver := w.receiver(endpoint)
		defer receiver.Close()
		// More than a channel can share at once, so each must be freed in its turn.
		for i := range 300 {
			buffer, err := channel.Alloc(64)
			w.ok(err)
			copy(buffer.Bytes(), noise(i, 64))
			w.ok(channel.Lend(w.ctx, &weft.Message{Body: buffer.Bytes()}))
			w.ok(buffer.Close())
			w.fails(channel.Lend(w.ctx, &weft.Message{Body: buffer.Bytes()}), weft.ErrInvalid)
			body, err := receiver.Recv(w.ctx, weft.Match{})
			if w.ok(err); !bytes.Equal(body, noise(i, 64)) {
				w.Fatalf("message %d has the body %x", i, body)
			}
			w.ok(channel.Send(w.ctx, &weft.Message{}))
			_, err = receiver.Recv(w.ctx, weft.Match{})
			w.ok(err)
			w.ok(buffer.Wait(w.ctx))
		}
	})
}

// The lender rewrites a buffer as soon as Wait returns, so an early return shows
// as a wrong body, and a lost one as a hang.
func TestNoLoanEndsEarlyOrNever(t *testing.T) {
	const words = 8
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		messages := uint64(20000)
		if channel.Epoch() != 0 { // each takes a round trip, and no tally is shared
			messages = 500
		}
		receiver := w.receiver(endpoint)
		received := background(func() error {
			defer receiver.Close()
			for n := range messages {
				body, err := receiver.Recv(w.ctx, weft.Match{})
				if err != nil {
					return err
				}
				if len(body) != 8 || binary.LittleEndian.Uint64(body) != n {
					return fmt.Errorf("message %d has the body %x", n, body)
				}
			}
			return nil
		})
		var buffers [3]*weft.Buffer
		for i := range buffers {
			var err error
			buffers[i], err = channel.Alloc(8 * words)
			w.ok(err)
		}
		sender := w.sender(channel)
		defer sender.Close()
		random := rand.New(rand.NewPCG(1, 2))
		// A Receiver keeps its last loan, so no buffer follows itself.
		for n, turn := uint64(0), 0; n < messages; turn += 1 + random.IntN(2) {
			buffer := buffers[turn%len(buffers)]
			w.ok(buffer.Wait(w.ctx))
			for i := 0; i <= random.IntN(words) && n < messages; i, n = i+1, n+1 {
				word := buffer.Bytes()[8*i:][:8]
				binary.LittleEndian.PutUint64(word, n)
				w.ok(sender.Lend(w.ctx, weft.Match{}, word))
			}
		}
		w.ok(received())
	})
}
