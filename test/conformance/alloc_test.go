package conformance_test

import (
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if fabrictest.Race {
		t.Skip("the race detector empties pools at random")
	}
	everywhere(t, func(w *world) {
		_, imported := w.shared(1 << 20)
		mailbox, toMailbox := w.connected(nil, nil)
		fast, toFast := w.connected(nil, nil)
		_, toEcho := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}}, nil)
		sender, receiver := w.sender(toFast), w.receiver(fast)
		defer sender.Close()
		defer receiver.Close()
		lent, err := toFast.Alloc(8)
		w.ok(err)
		small, large := make([]byte, 8), make([]byte, 64<<10)
		request, reply := &weft.Message{Type: 1, Words: []uint32{1}, Body: small}, &weft.Message{Body: make([]byte, 8)}
		buffer, err := toMailbox.Alloc(2 << 20)
		w.ok(err)
		parted := &weft.Message{Body: large}
		long, lentLong, longest := &weft.Message{Body: make([]byte, 256<<10)}, &weft.Message{Body: buffer.Bytes()}, &weft.Message{Body: make([]byte, 2<<20)}

		operations := map[string]func(){
			"a small put": func() { w.ok(imported.Put(w.ctx, small, 0)) },
			"a large put": func() { w.ok(imported.Put(w.ctx, large, 0)) },
			"a large get": func() { w.ok(imported.Get(w.ctx, large, 0)) },
			"a call":      func() { w.ok(toEcho.Call(w.ctx, request, reply)) },
			"Send and RecvInto": func() {
				w.ok(toMailbox.Send(w.ctx, request))
				w.ok(mailbox.RecvInto(w.ctx, weft.Match{}, reply))
			},
			"a body in parts": func() {
				w.ok(toMailbox.Send(w.ctx, parted))
				w.ok(mailbox.RecvInto(w.ctx, weft.Match{}, parted))
			},
			"a body that is fetched": func() {
				w.ok(toMailbox.Send(w.ctx, long))
				w.ok(mailbox.RecvInto(w.ctx, weft.Match{}, long))
			},
			"a body that waits for its receive": func() {
				w.ok(toMailbox.Lend(w.ctx, lentLong))
				w.ok(mailbox.RecvInto(w.ctx, weft.Match{}, longest))
				longest.Release()
			},
			"Sender and Receiver": func() {
				w.ok(sender.Send(w.ctx, weft.Match{}, small))
				_, err := receiver.Recv(w.ctx, weft.Match{})
				w.ok(err)
			},
		}
		if toFast.Epoch() == 0 {
			operations["a loan"] = func() {
				w.ok(sender.Lend(w.ctx, weft.Match{}, lent.Bytes()))
				_, err := receiver.Recv(w.ctx, weft.Match{})
				w.ok(err)
			}
		}
		for name, operation := range operations {
			if n := testing.AllocsPerRun(100, operation); n != 0 {
				w.Errorf("%s allocates %v times", name, n)
			}
		}
	})
}
