package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft"
)

func TestATypeHasOneHandler(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{254: echo}}, nil)
		w.fails(endpoint.Handle(254, echo), weft.ErrNameTaken)
		w.fails(endpoint.Handle(1, nil), weft.ErrInvalid)
		w.fails(channel.Call(w.ctx, &weft.Message{Type: 255, Body: make([]byte, 1<<20)}, nil), weft.ErrNoHandler)
		for n := range uint32(255) {
			typ, err := endpoint.Assign(func(_ context.Context, r *weft.Request) { _ = r.Reply(&weft.Message{Event: n}) })
			w.ok(err)
			var reply weft.Message
			if w.ok(channel.Call(w.ctx, &weft.Message{Type: uint32(typ)}, &reply)); reply.Event != n {
				w.Fatalf("type %d ran handler %d, not %d", typ, reply.Event, n)
			}
		}
		_, err := endpoint.Assign(echo)
		w.fails(err, weft.ErrLimit)
		w.ok(channel.Send(w.ctx, &weft.Message{Type: 256, Body: []byte("for the mailbox")}))
		w.recvBody(endpoint, weft.Match{}, "for the mailbox")
	})
}

func TestALateReplyIsDroppedAndCounted(t *testing.T) {
	everywhere(t, func(w *world) {
		held := make(chan *weft.Request, 1)
		_, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{
			1: echo,
			2: func(_ context.Context, r *weft.Request) { held <- r.Detach() },
			3: func(context.Context, *weft.Request) {},
		}}, nil)
		for i, n := range []int{4, 1 << 20} {
			var late, next weft.Message
			ctx, cancel := context.WithCancel(w.ctx)
			called := background(func() error { return channel.Call(ctx, &weft.Message{Type: 2}, &late) })
			request := <-held
			cancel()
			if !w.fails(called(), context.Canceled).Uncertain {
				w.Error("a call that gave up is said not to have happened")
			}
			w.ok(request.Reply(&weft.Message{Body: noise(n, n)}))
			w.ok(channel.Call(w.ctx, &weft.Message{Type: 1, Body: []byte("next")}, &next))
			if late.Body != nil || string(next.Body) != "next" || channel.Dropped() != uint64(i+1) {
				w.Fatalf("the late reply is %v, the next %v, and %d were dropped", &late, &next, channel.Dropped())
			}
			if w.ok(channel.Call(w.ctx, &weft.Message{Type: 3}, &next)); len(next.Body) != 0 {
				w.Errorf("a handler that did not answer gave %v", &next)
			}
		}
	})
}

func TestHooksVetoMessages(t *testing.T) {
	everywhere(t, func(w *world) {
		veto := func(event uint32) func(*weft.Message) error {
			return func(m *weft.Message) error {
				if m.Event == event {
					return errors.New("not that one")
				}
				return nil
			}
		}
		endpoint, channel := w.connected(&weft.ListenOptions{OnReceive: veto(2), Handlers: map[uint8]weft.Handler{1: echo}}, &weft.DialOptions{OnSend: veto(1)})
		w.fails(channel.Send(w.ctx, &weft.Message{Event: 1}), weft.ErrRefused)
		sender := w.sender(channel)
		w.fails(sender.Send(w.ctx, weft.Match{Event: 1}, nil), weft.ErrRefused)
		w.ok(sender.Send(w.ctx, weft.Match{Event: 2}, nil))
		w.ok(sender.Close())
		w.fails(channel.SendSync(w.ctx, &weft.Message{Event: 2}), weft.ErrRefused)
		w.fails(channel.Send(w.ctx, &weft.Message{Event: 2, Body: make([]byte, 2<<20)}), weft.ErrRefused)
		if err := channel.Call(w.ctx, &weft.Message{Event: 2, Type: 1}, nil); !errors.Is(err, weft.ErrRefused) || !strings.Contains(err.Error(), "not that one") {
			w.Errorf("a vetoed call returned %v", err)
		}
		w.ok(channel.Send(w.ctx, &weft.Message{Event: 3, Body: []byte("allowed")}))
		w.recvBody(endpoint, weft.Match{Event: 3}, "allowed")
		for _, event := range []uint32{1, 2} {
			_, err := endpoint.TryProbe(weft.Match{Event: event})
			w.fails(err, weft.ErrWouldBlock)
		}
		if n := endpoint.Dropped(); n != 4 {
			w.Errorf("%d messages were dropped, want 4", n)
		}
	})
}

func TestMessagesPastALimitAreRefused(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(&weft.ListenOptions{MaxBody: 200_000, Handlers: map[uint8]weft.Handler{1: echo}}, &weft.DialOptions{MaxBody: 50_000})
		w.fails(channel.TrySend(&weft.Message{Body: make([]byte, 20_000)}), weft.ErrTooLarge)
		for n, uncertain := range map[int]bool{200_001: false, 50_001: true} {
			if w.fails(channel.Call(w.ctx, &weft.Message{Type: 1, Body: make([]byte, n)}, nil), weft.ErrTooLarge).Uncertain != uncertain {
				w.Errorf("a call of %d bytes is wrong about whether it ran", n)
			}
		}
		received := background(func() error { _, err := endpoint.Recv(w.ctx, weft.Match{}); return err })
		w.fails(channel.Send(w.ctx, &weft.Message{Body: make([]byte, 200_001)}), weft.ErrTooLarge)
		w.ok(channel.Send(w.ctx, &weft.Message{Body: make([]byte, 200_000)}))
		w.ok(received())
		for _, options := range []weft.DialOptions{{Depth: 100}, {Depth: -64}, {MaxBody: -1}} {
			_, err := w.user.Dial(w.ctx, endpoint.Name(), &options)
			w.fails(err, weft.ErrInvalid)
		}
		_, err := w.user.Dial(w.ctx, "nowhere/inbox", nil)
		w.fails(err, weft.ErrUnknownNode)
	})
}

func TestTheReceiverHearsOfEachChangeToAQueueAndMayRefuse(t *testing.T) {
	everywhere(t, func(w *world) {
		heard := make(chan [2]int, 8)
		endpoint, channel := w.connected(&weft.ListenOptions{OnQueue: func(e weft.QueueEvent) error {
			if heard <- [2]int{e.Old, e.New}; e.New > 1024 {
				return errors.New("too deep")
			}
			return nil
		}}, &weft.DialOptions{Depth: 64})
		_, err := w.user.Dial(w.ctx, endpoint.Name(), &weft.DialOptions{Depth: 2048})
		w.fails(err, weft.ErrRefused)
		w.fails(channel.Resize(w.ctx, 4096), weft.ErrRefused)
		w.fails(channel.Resize(w.ctx, 100), weft.ErrInvalid)
		long := &weft.Message{Body: noise(1, 4000)}
		w.fails(channel.TrySend(long), weft.ErrTooLarge)
		w.ok(channel.Resize(w.ctx, 512))
		w.ok(channel.TrySend(long))
		w.ok(channel.Close())
		for _, want := range [][2]int{{0, 64}, {0, 2048}, {64, 4096}, {64, 512}, {512, 0}} {
			if got := <-heard; got != want {
				w.Fatalf("the receiver heard of %v, want %v", got, want)
			}
		}
		w.recvBody(endpoint, weft.Match{}, string(long.Body))
	})
}

func TestResizingAQueueUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, func(w *world) {
		const resizes = 60
		endpoint, channel := w.connected(nil, nil)
		body := func(i int) []byte { return noise(i, 1+i*i%3000) }
		var resized atomic.Bool
		sent := background(func() error {
			for i := 0; !resized.Load(); i++ {
				if err := channel.Send(w.ctx, &weft.Message{Body: body(i)}); err != nil {
					return err
				}
			}
			return channel.Send(w.ctx, &weft.Message{})
		})
		receiver := w.receiver(endpoint)
		defer receiver.Close()
		var resizing func() error
		for i := 0; ; i++ {
			got, err := receiver.Recv(w.ctx, weft.Match{})
			if w.ok(err); len(got) == 0 {
				break
			}
			if !bytes.Equal(got, body(i)) {
				w.Fatalf("message %d is another", i)
			}
			if i == 0 {
				resizing = background(func() (err error) {
					defer resized.Store(true)
					for n := 0; n < resizes && err == nil; n++ {
						err = channel.Resize(w.ctx, 64<<(n*3%7))
					}
					return err
				})
			}
		}
		w.ok(errors.Join(sent(), resizing()))
	})
}

func TestAForwardedMessageKeepsItsContentsAndOrigin(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		for _, n := range []int{0, 16336, 200_000} {
			m := &weft.Message{Event: 4, Type: 9, Body: noise(n, n)}
			weft.PutWords[int16](m, -1, 2)
			w.ok(channel.Send(w.ctx, m))
			at, holder := endpoint, w.owner
			for hop := 2; hop <= 3; hop++ {
				got, err := at.Recv(w.ctx, weft.Match{Event: 4})
				w.ok(err)
				next := w.attach(hop)
				at, err = next.Listen(w.ctx, uniqueName(), nil)
				w.ok(err)
				onward, err := holder.Dial(w.ctx, at.Name(), nil)
				w.ok(err)
				w.ok(onward.Forward(w.ctx, got))
				holder = next
			}
			got, err := at.Recv(w.ctx, weft.Match{Event: 4})
			w.ok(err)
			if got.Origin != w.user.Node() || got.From.Node != w.placement.node(2).Name() || got.Type != 9 ||
				got.WordElement != weft.ElementInt16 || !slices.Equal(got.Words, m.Words) || !bytes.Equal(got.Body, m.Body) {
				w.Errorf("%v arrived as %v", m, got)
			}
		}
	})
}

// carriesTyped sends values as words and as a body, whose bytes must be onWire.
func carriesTyped[T weft.Number](w *world, onWire string, values ...T) *weft.Message {
	w.Helper()
	endpoint, channel := w.connected(nil, nil)
	var m weft.Message
	weft.PutWords(&m, values...)
	weft.PutBody(&m, values)
	w.ok(channel.Send(w.ctx, &m))
	got, err := endpoint.Recv(w.ctx, weft.Match{})
	w.ok(err)
	words, err := weft.WordsOf[T](got)
	w.ok(err)
	body, err := weft.BodyOf[T](got)
	if w.ok(err); !slices.Equal(words, values) || !slices.Equal(body, values) || string(got.Body) != onWire {
		w.Errorf("%v arrived as %v and %v, in %v", values, words, body, got)
	}
	return got
}

func TestTypedDataIsLittleEndianAndChecked(t *testing.T) {
	everywhere(t, func(w *world) {
		carriesTyped[int16](w, "")
		carriesTyped[int16](w, "\x02\x01\x00\x80\xff\xff", 0x102, math.MinInt16, -1)
		carriesTyped[float32](w, "\x00\x00\xc0\x3f\x00\x00\x80\xff", 1.5, float32(math.Inf(-1)))
		if m := carriesTyped[float64](w, "\x9a\x99\x99\x99\x99\x99\xb9\x3f", 0.1); !slices.Equal(m.Words, []uint32{0x9999999a, 0x3fb99999}) {
			w.Errorf("0.1 has the words %#x", m.Words)
		}
		m := carriesTyped[int32](w, "\x04\x03\x02\x01\x00\x00\x00\x80", 0x1020304, math.MinInt32)
		_, err := weft.BodyOf[float32](m)
		w.fails(err, weft.ErrInvalid)
		_, err = weft.WordsOf[int16](m)
		w.fails(err, weft.ErrInvalid)

		_, channel := w.connected(nil, nil)
		for _, m := range []*weft.Message{{BodyElement: weft.ElementFloat64, Body: make([]byte, 12)}, {WordElement: weft.ElementFloat64, Words: []uint32{1}}, {BodyElement: 9}} {
			w.fails(channel.Send(w.ctx, m), weft.ErrInvalid)
			_, err = weft.WordsOf[float64](m)
			w.fails(err, weft.ErrInvalid)
			_, err = weft.BodyOf[float64](m)
			w.fails(err, weft.ErrInvalid)
		}
	})
}
