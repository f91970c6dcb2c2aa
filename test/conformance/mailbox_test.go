package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// sleepSpy is a context that tells when a call has begun to sleep on it.
type sleepSpy struct {
	context.Context
	once   sync.Once
	asleep chan struct{}
}

func (s *sleepSpy) Done() <-chan struct{} {
	s.once.Do(func() { close(s.asleep) })
	return s.Context.Done()
}

// onceAsleep is background, but returns only when f is sleeping in a call that has
// its context.
func (w *world) onceAsleep(ctx context.Context, f func(context.Context) error) (wait func() error) {
	w.Helper()
	spy, result := &sleepSpy{Context: ctx, asleep: make(chan struct{})}, make(chan error, 1)
	go func() { result <- f(spy) }()
	select {
	case <-spy.asleep:
	case err := <-result:
		w.Fatalf("a call that should wait returned %v", err)
	}
	return func() error { return <-result }
}

// recvBody requires that a receive gets that body.
func (w *world) recvBody(endpoint *weft.Endpoint, match weft.Match, want string) {
	w.Helper()
	m, err := endpoint.Recv(w.ctx, match)
	if w.ok(err); string(m.Body) != want {
		w.Fatalf("%+v matched %v, want the body %.32q", match, m, want)
	}
}

func TestTheOldestMatchGoesFirst(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		for _, m := range []weft.Message{
			{Event: 2, Type: 1, Body: []byte("other event")},
			{Event: 1, Type: 2, Body: []byte("two")},
			{Event: 1, Type: 3, Body: []byte("three")},
			{Event: 1, Type: 1 << 31, Body: []byte("top")},
			{Event: 1, Type: 0, Body: []byte("any")},
		} {
			w.ok(channel.Send(w.ctx, &m))
		}
		w.recvBody(endpoint, weft.Match{Event: 1, Type: 1}, "three")
		w.recvBody(endpoint, weft.Match{Event: 1, Type: 1}, "any")
		_, err := endpoint.TryRecv(w.ctx, weft.Match{Event: 1, Type: 1})
		w.fails(err, weft.ErrWouldBlock)
		w.recvBody(endpoint, weft.Match{Event: 1}, "two")
		w.recvBody(endpoint, weft.Match{Event: 1}, "top")
		w.recvBody(endpoint, weft.Match{Event: 2}, "other event")
	})
}

func TestTheReceiveThatHasWaitedLongestGetsTheMessage(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		types, got := []uint32{2, 1, 0, 1, 3}, make([]byte, 5)
		var waits []func() error
		for i, typ := range types {
			waits = append(waits, w.onceAsleep(w.ctx, func(ctx context.Context) error {
				return endpoint.RecvInto(ctx, weft.Match{Type: typ}, &weft.Message{Body: got[i : i+1 : i+1]})
			}))
		}
		for i, typ := range []uint32{1, 1, 1, 2, 2} {
			w.ok(channel.Send(w.ctx, &weft.Message{Type: typ, Body: []byte{'a' + byte(i)}}))
		}
		for _, wait := range waits {
			w.ok(wait())
		}
		if string(got) != "dabce" {
			w.Errorf("the receives got %q", got)
		}
	})
}

func TestProbesAndShortBuffersLeaveTheMessageInPlace(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		for _, n := range sizes[1:] {
			_, err := endpoint.TryProbe(weft.Match{})
			w.fails(err, weft.ErrWouldBlock)
			sent := background(func() error { return channel.Send(w.ctx, &weft.Message{Type: 6, Body: noise(n, n)}) })
			probed, err := endpoint.Probe(w.ctx, weft.Match{Type: 2})
			w.ok(err)
			w.fails(endpoint.RecvInto(w.ctx, weft.Match{}, &weft.Message{Body: make([]byte, n-1)}), weft.ErrShortBuffer)
			again, err := endpoint.TryProbe(weft.Match{})
			if w.ok(err); probed != again || probed.Type != 6 || probed.Length != int64(n) || probed.From.Node != w.user.Node() {
				w.Fatalf("a message of %d bytes was probed as %+v and %+v", n, probed, again)
			}
			buffer := make([]byte, n)
			w.ok(endpoint.RecvInto(w.ctx, weft.Match{}, &weft.Message{Body: buffer[:0]}))
			if w.ok(sent()); !bytes.Equal(buffer, noise(n, n)) {
				w.Fatalf("the body of %d bytes is not in the buffer", n)
			}
		}
	})
}

func TestASynchronousSendWaitsUntilItsMessageIsTaken(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}}, nil)
		for _, n := range []int{0, 100, 100_000, 2 << 20} {
			result := make(chan error, 1)
			go func() { result <- channel.SendSync(w.ctx, &weft.Message{Body: noise(n, n)}) }()
			_, err := endpoint.Probe(w.ctx, weft.Match{})
			w.ok(err)
			w.ok(channel.Call(w.ctx, &weft.Message{Type: 1}, nil)) // an early answer would be ahead of this one
			if len(result) > 0 {
				w.Fatalf("a synchronous send of %d bytes returned %v before the receive", n, <-result)
			}
			w.recvBody(endpoint, weft.Match{}, string(noise(n, n)))
			w.ok(<-result)
			w.ok(channel.SendSync(w.ctx, &weft.Message{Type: 1, Body: noise(n, n)})) // a handler takes it too
		}
	})
}

// fillMailbox sends numbered messages of event 1 until the mailbox and then the
// queue are full, and returns how many it sent.
func (w *world) fillMailbox(endpoint *weft.Endpoint, channel *weft.Channel) (sent uint32) {
	w.Helper()
	body := make([]byte, 700)
	fabrictest.Eventually(w, "the mailbox to fill", func() bool {
		_, jam := endpoint.TryProbe(weft.Match{Event: 99})
		for ; sent < 1000; sent++ {
			if err := channel.TrySend(&weft.Message{Event: 1, Words: []uint32{sent}, Body: body}); err != nil {
				w.fails(err, weft.ErrWouldBlock)
				return errors.Is(jam, weft.ErrMailboxFull)
			}
		}
		w.Fatal("the mailbox has no bound")
		return false
	})
	return sent
}

func TestAFullMailboxBlocksOnlyItsSenderAndDropsNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, func(w *world) {
		endpoint, flooder := w.connected(&weft.ListenOptions{MailboxBytes: 64 << 10}, &weft.DialOptions{Depth: 64})
		count := w.fillMailbox(endpoint, flooder)
		const more = 200 // than the queues on the way hold
		blocked := make(chan error, 1)
		go func() {
			var err error
			for i := count; i < count+more && err == nil; i++ {
				err = flooder.Send(w.ctx, &weft.Message{Event: 1, Words: []uint32{i}, Body: make([]byte, 700)})
			}
			blocked <- err
		}()

		// Traffic from a newcomer passes, and does not hide the jam.
		other, err := w.attach(2).Dial(w.ctx, endpoint.Name(), nil)
		w.ok(err)
		jammed := make(chan error, 1)
		go func() { _, err := endpoint.Recv(w.ctx, weft.Match{Event: 2}); jammed <- err }()
		fabrictest.Eventually(w, "the receive to hear of the jam", func() bool {
			w.ok(other.Send(w.ctx, &weft.Message{Event: 3, Body: []byte("passes")}))
			w.recvBody(endpoint, weft.Match{Event: 3}, "passes")
			return len(jammed) > 0
		})
		if failure := w.fails(<-jammed, weft.ErrMailboxFull); failure.Node != w.user.Node() {
			w.Errorf("the jam was blamed on %q", failure.Node)
		}
		if len(blocked) > 0 {
			w.Fatalf("the sender was not blocked: %v", <-blocked)
		}

		// Tries drain it, and never call a mailbox full that has room.
		for i := uint32(0); i < count+more; {
			m, err := endpoint.TryRecv(w.ctx, weft.Match{Event: 1})
			if errors.Is(err, weft.ErrWouldBlock) && w.ctx.Err() == nil {
				continue
			}
			if w.ok(err); m.Words[0] != i {
				w.Fatalf("got message %d, want %d", m.Words[0], i)
			}
			i++
		}
		w.ok(<-blocked)
	})
}

func TestSmallMessagesAreChargedForTheirOwnSize(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(&weft.ListenOptions{MailboxBytes: 256 << 10}, nil)
		for range 3 { // their memory is kept for later messages
			w.ok(channel.Send(w.ctx, &weft.Message{Body: make([]byte, 60_000)}))
		}
		for range 3 {
			w.recvBody(endpoint, weft.Match{}, string(make([]byte, 60_000)))
		}
		for range 800 {
			w.ok(channel.Send(w.ctx, &weft.Message{Event: 1, Body: []byte("small")}))
		}
		w.ok(channel.Send(w.ctx, &weft.Message{Event: 2, Body: []byte("last")}))
		w.recvBody(endpoint, weft.Match{Event: 2}, "last")
	})
}

func TestBodiesLargerThanTheMailboxStayWithTheirSendersAndNeverMix(t *testing.T) {
	everywhere(t, func(w *world) {
		const count, length = 4, 3<<20 + 1
		endpoint, channel := w.connected(&weft.ListenOptions{MailboxBytes: 8 << 10}, nil)
		var waits []func() error
		for event := range uint32(count) {
			waits = append(waits, background(func() error {
				return channel.Send(w.ctx, &weft.Message{Event: event, Body: noise(int(event), length)})
			}))
			_, err := endpoint.Probe(w.ctx, weft.Match{Event: event})
			w.ok(err)
		}
		for event := range uint32(count) {
			waits = append(waits, background(func() error {
				m, err := endpoint.Recv(w.ctx, weft.Match{Event: event})
				if err == nil && !bytes.Equal(m.Body, noise(int(event), length)) {
					w.Errorf("the body of event %d is not its own", event)
				}
				return err
			}))
		}
		for _, wait := range waits {
			w.ok(wait())
		}
	})
}

func TestAReceiveFailsIfTheSenderDiesWithTheBody(t *testing.T) {
	everywhere(t, func(w *world) {
		file := filepath.Join(w.TempDir(), "body")
		w.ok(os.WriteFile(file, noise(1, 4<<20), 0o600))
		endpoint, channel := w.connected(nil, nil)
		for _, midFetch := range []bool{false, true} {
			sender := w.placement.node(1).Start(w, "send", endpoint.Name(), file)
			_, err := endpoint.Probe(w.ctx, weft.Match{})
			w.ok(err)
			receive := func(ctx context.Context) error { _, err := endpoint.Recv(ctx, weft.Match{}); return err }
			if midFetch {
				sender.Freeze(w)
				wait := w.onceAsleep(w.ctx, receive)
				receive = func(context.Context) error { return wait() }
			}
			sender.Kill()
			if failure := w.fails(receive(w.ctx), weft.ErrPeerGone); failure.Node != w.user.Node() {
				w.Errorf("the death was blamed on %q", failure.Node)
			}
			w.ok(channel.Send(w.ctx, &weft.Message{Body: []byte("next")}))
			w.recvBody(endpoint, weft.Match{}, "next")
		}
	})
}

func TestAReceiveThatGivesUpLeavesItsMessageInItsPlace(t *testing.T) {
	everywhere(t, func(w *world) {
		file := filepath.Join(w.TempDir(), "body")
		w.ok(os.WriteFile(file, noise(2, 2<<20), 0o600))
		endpoint, channel := w.connected(nil, nil)
		w.ok(channel.Send(w.ctx, &weft.Message{Type: 2, Body: []byte("older")}))
		_, err := endpoint.Probe(w.ctx, weft.Match{})
		w.ok(err)
		sender := w.placement.node(1).Start(w, "send", endpoint.Name(), "--type", "1", file)
		_, err = endpoint.Probe(w.ctx, weft.Match{Type: 1})
		w.ok(err)
		sender.Freeze(w)
		ctx, cancel := context.WithCancel(w.ctx)
		wait := w.onceAsleep(ctx, func(ctx context.Context) error { _, err := endpoint.Recv(ctx, weft.Match{Type: 1}); return err })
		cancel()
		if err := wait(); !errors.Is(err, context.Canceled) {
			w.Fatalf("the receive returned %v", err)
		}
		sender.Signal(syscall.SIGCONT)
		w.recvBody(endpoint, weft.Match{}, "older")
		w.recvBody(endpoint, weft.Match{}, string(noise(2, 2<<20)))
		sender.Succeed(w)
	})
}

func TestABodyThatItsSenderTakesBackIsNeverDelivered(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, channel := w.connected(nil, nil)
		ctx, cancel := context.WithCancel(w.ctx)
		sent := background(func() error { return channel.Send(ctx, &weft.Message{Body: make([]byte, 2<<20)}) })
		_, err := endpoint.Probe(w.ctx, weft.Match{})
		w.ok(err)
		cancel()
		w.fails(sent(), context.Canceled)
		w.ok(channel.Send(w.ctx, &weft.Message{Body: []byte("next")}))
		w.recvBody(endpoint, weft.Match{}, "next")
	})
}
