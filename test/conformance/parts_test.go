package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weftfabric/weft"
)

// A receive hook sees no body that has yet to be fetched.
func TestABodyIsFetchedOnlyPastWhatItsEndpointAllows(t *testing.T) {
	everywhere(t, func(w *world) {
		for allowed, options := range map[int]weft.ListenOptions{128 << 10: {}, 40_000: {MaxBody: 40_000}, 32 << 10: {MailboxBytes: 2 << 20}} {
			seen := make(chan int, 1)
			options.OnReceive = func(m *weft.Message) error {
				seen <- len(m.Body)
				return nil
			}
			endpoint, channel := w.connected(&options, nil)
			for n, want := range map[int]int{allowed: allowed, allowed + 1: 0} {
				body, got := noise(n, n), &weft.Message{Body: make([]byte, n)}
				sent := background(func() error { return channel.Send(w.ctx, &weft.Message{Body: body}) })
				w.ok(errors.Join(endpoint.RecvInto(w.ctx, weft.Match{}, got), sent()))
				if queued := <-seen; queued != want || !bytes.Equal(got.Body, body) {
					w.Errorf("where %d bytes are allowed, %d of %d came through the queue, or the body is another", allowed, queued, n)
				}
			}
		}
	})
}

func TestASendThatGivesUpInMidBodyLeavesNoTrace(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}}, &weft.DialOptions{Depth: 64})
		for i, next := range []int{10, 100_000, 200_000} {
			receiver := w.receiver(endpoint) // which stops the endpoint from reading
			ctx, cancel := context.WithTimeout(w.ctx, 20*time.Millisecond)
			err := channel.Call(ctx, &weft.Message{Type: 1, Body: make([]byte, 100_000)}, nil)
			cancel()
			if _, wrapped := errors.AsType[*weft.Error](err); wrapped || !errors.Is(err, context.DeadlineExceeded) {
				w.Fatalf("got %v, want the bare error of a call that never happened", err)
			}
			w.ok(receiver.Close())
			body, reply := noise(i, next), new(weft.Message)
			if w.ok(channel.Call(w.ctx, &weft.Message{Type: 1, Body: body}, reply)); !bytes.Equal(reply.Body, body) {
				w.Fatalf("the next call, of %d bytes, came back as %v", next, reply)
			}
		}
		if n := channel.Dropped() + endpoint.Dropped(); n != 0 {
			w.Errorf("%d messages were dropped", n)
		}
	})
}

func TestOneLongBodyFromEachOfManySendersLeavesTheMailboxOpen(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, first := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}}, nil)
		channels, body := []*weft.Channel{first}, noise(1, 128<<10)
		for len(channels) < 70 {
			channel, err := w.user.Dial(w.ctx, endpoint.Name(), nil)
			w.ok(err)
			channels = append(channels, channel)
		}
		var sent []func() error
		for i, channel := range channels {
			w.ok(channel.Call(w.ctx, &weft.Message{Type: 1}, nil)) // its reply follows the news of the crowd
			sent = append(sent, background(func() error { return channel.Send(w.ctx, &weft.Message{Event: uint32(i), Body: body}) }))
			_, err := endpoint.Probe(w.ctx, weft.Match{Event: uint32(i)})
			w.ok(err)
		}
		for i, wait := range sent {
			m, err := endpoint.Recv(w.ctx, weft.Match{Event: uint32(i)})
			if w.ok(errors.Join(err, wait())); !bytes.Equal(m.Body, body) {
				w.Fatalf("sender %d's body came as %v", i, m)
			}
		}
	})
}

func TestSynchronousBodiesStayOutOfTheMailbox(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		body := make([]byte, 128<<10)
		for event := range uint32(70) {
			background(func() error { return channel.SendSync(w.ctx, &weft.Message{Event: event, Body: body}) })
			_, err := endpoint.Probe(w.ctx, weft.Match{Event: event})
			w.ok(err)
		}
	})
}

func TestAMediumRequestDoesNotWaitForItsReceiver(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: func(context.Context, *weft.Request) {}}}, nil)
		receiver := w.receiver(endpoint) // which stops the endpoint from reading
		w.ok(channel.Request(w.ctx, &weft.Message{Type: 1, Body: make([]byte, 64<<10)}))
		w.ok(errors.Join(receiver.Close(), channel.Flush(w.ctx)))
	})
}
