package conformance_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
)

func TestMessagesOfEverySizeArriveWholeAndInOrder(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		for _, words := range [][]uint32{nil, {1, 2, 3, 4, 5, 6, 7, 8}} {
			sent := background(func() error {
				for _, n := range sizes {
					if err := channel.Send(w.ctx, &weft.Message{Event: 7, Type: 5, Words: words, Body: noise(n, n)}); err != nil {
						return err
					}
				}
				return nil
			})
			for _, n := range sizes {
				m, err := endpoint.Recv(w.ctx, weft.Match{Event: 7})
				w.ok(err)
				if m.Type != 5 || !slices.Equal(m.Words, words) || !bytes.Equal(m.Body, noise(n, n)) || m.From.Node != w.user.Node() {
					w.Fatalf("the message of %d bytes arrived as %v", n, m)
				}
			}
			w.ok(sent())
		}
	})
}

func TestCallsOfEverySizeGetTheirOwnReply(t *testing.T) {
	everywhere(t, func(w *world) {
		_, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}}, nil)
		var group errgroup.Group
		for caller := range 4 {
			group.Go(func() error {
				var reply weft.Message
				for _, n := range sizes {
					body := noise(n+caller, n)
					if err := channel.Call(w.ctx, &weft.Message{Type: 1, Body: body}, &reply); err != nil {
						return err
					}
					if !bytes.Equal(reply.Body, body) {
						return fmt.Errorf("caller %d got another reply to %d bytes", caller, n)
					}
				}
				return nil
			})
		}
		w.ok(group.Wait())
		w.fails(channel.Call(w.ctx, &weft.Message{Type: 2}, nil), weft.ErrNoHandler)
	})
}

func TestReceiverTakesEachSendersStreamInOrder(t *testing.T) {
	everywhere(t, func(w *world) {
		const senders, count = 3, 6000
		endpoint, err := w.owner.Listen(w.ctx, uniqueName(), nil)
		w.ok(err)
		var group errgroup.Group
		for id := range senders {
			channel, err := w.user.Dial(w.ctx, endpoint.Name(), nil)
			w.ok(err)
			sender := w.sender(channel)
			group.Go(func() error {
				defer channel.Close() // what was sent must outlast it
				defer sender.Close()
				body := make([]byte, 200_000)
				for i := range count {
					body[0] = byte(id)
					binary.LittleEndian.PutUint32(body[1:], uint32(i))
					n := 5 + i%200
					if i%5000 == 1 {
						n = len(body)
					}
					if err := sender.Send(w.ctx, weft.Match{}, body[:n]); err != nil {
						return err
					}
				}
				return nil
			})
		}
		receiver := w.receiver(endpoint)
		defer receiver.Close()
		var next [senders]uint32
		for range senders * count {
			body, err := receiver.Recv(w.ctx, weft.Match{})
			w.ok(err)
			if got := binary.LittleEndian.Uint32(body[1:]); got != next[body[0]] {
				w.Fatalf("sender %d: got message %d, want %d", body[0], got, next[body[0]])
			}
			next[body[0]]++
		}
		w.ok(group.Wait())
	})
}

func TestClosingAnEndpointFailsBothSides(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		received := background(func() error { _, err := endpoint.Recv(w.ctx, weft.Match{Event: 1}); return err })
		sent := background(func() error { return channel.SendSync(w.ctx, &weft.Message{Event: 2}) })
		_, err := endpoint.Probe(w.ctx, weft.Match{Event: 2})
		w.ok(err)
		w.ok(endpoint.Close())
		w.fails(received(), weft.ErrClosed)
		if failure := w.fails(sent(), weft.ErrPeerGone); failure.Node != w.owner.Node() || !failure.Uncertain {
			w.Errorf("a send that was waiting failed with %+v", failure)
		}
		if w.fails(channel.Send(w.ctx, &weft.Message{}), weft.ErrPeerGone).Uncertain {
			w.Error("a send on a dead channel says that it may have happened")
		}
	})
}
