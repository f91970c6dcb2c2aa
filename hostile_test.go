package weft

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// A script is what a hostile peer writes: records, each a kind (u8), a length
// (u8), a tag (u64) and a body.
const scriptHeadBytes, maxScriptRecords = 10, 32

func scripted(kind ring.Kind, tag uint64, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint64([]byte{byte(kind), byte(len(body))}, tag), body...)
}

func scriptedMessage(kind ring.Kind, typ uint32, e wire.Envelope, body string) []byte {
	return scripted(kind, wire.Tag(0, typ), append(e.Append(nil), body...))
}

func play(script []byte, write func(kind ring.Kind, tag uint64, body []byte)) {
	for n := 0; n < maxScriptRecords && len(script) >= scriptHeadBytes; n++ {
		end := min(len(script), scriptHeadBytes+int(script[1]))
		write(ring.Kind(script[0]), binary.LittleEndian.Uint64(script[2:]), script[scriptHeadBytes:end])
		script = script[end:]
	}
}

// victim is a client with no agent, and an endpoint of its own that takes bodies
// of any length. Its handler of type 1 echoes.
type victim struct {
	client             *Client
	endpoint           *Endpoint
	dialer, acceptor   *port.Port
	allocatedBeforeRun uint64
}

var errHostileGone = fault.New(fault.PeerGone, "the script is over")

func newVictim(t *testing.T) *victim {
	t.Helper()
	v := &victim{client: &Client{ctx: fabrictest.Context(t), handles: map[io.Closer]struct{}{}}, allocatedBeforeRun: allocatedBytes()}
	segment, err := v.client.Create(64, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = segment.Close() })
	v.endpoint, err = v.client.newEndpoint(ListenOptions{Segment: segment, MaxBody: math.MaxInt64, MailboxBytes: 4096})
	if err != nil {
		t.Fatal(err)
	}
	_ = v.endpoint.Handle(1, func(_ context.Context, r *Request) { _ = r.Reply(&r.Message) })
	if v.dialer, v.acceptor, err = port.Pair(port.Geometry{minReplyDepth, minReplyDepth, minReplyDepth}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		v.dialer.Discard(errHostileGone)
		v.acceptor.Discard(errHostileGone)
		v.endpoint.cancel()
		if errors.Is(v.client.ctx.Err(), context.DeadlineExceeded) {
			t.Error("the library hung")
		}
		if n := allocatedBytes() - v.allocatedBeforeRun; n > 64<<20 {
			t.Errorf("a short script made the library allocate %d bytes", n)
		}
	})
	return v
}

func allocatedBytes() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// pollUntilIdle is the endpoint's background goroutine, run in step with the script.
func (v *victim) pollUntilIdle(t *testing.T) {
	t.Helper()
	for polls := 0; v.endpoint.poller.set.Poll(); polls++ {
		if polls > 1000 {
			t.Fatal("the endpoint never runs out of work")
		}
	}
}

func FuzzHostileSender(f *testing.F) {
	const huge = 1 << 60
	piece, part := scripted(wire.Piece, 1, []byte("four")), scripted(wire.Part, wire.PartTag(0, 6), []byte("four"))
	for _, script := range [][]byte{
		scripted(wire.Datagram, 0, []byte("plain")),
		scriptedMessage(wire.Message, 1, wire.Envelope{Flags: wire.Answer, Length: 4, Words: []uint32{1}, Origin: "n2"}, "four"),
		scriptedMessage(wire.Message, 0, wire.Envelope{Flags: wire.Sync, Length: 4, BodyElement: 15, WordElement: 4, Words: []uint32{1}}, "four"),
		scriptedMessage(wire.Message, 0, wire.Envelope{Flags: wire.Lent, Region: 1, Length: 4}, ""),
		slices.Concat(scriptedMessage(wire.Message, 1, wire.Envelope{Flags: wire.Answer | wire.Streamed, Length: huge}, ""), piece),
		slices.Concat(scriptedMessage(wire.Message, 0, wire.Envelope{Flags: wire.Streamed, Length: huge}, ""), piece),
		slices.Concat(scriptedMessage(wire.Message, 0, wire.Envelope{Flags: wire.Streamed, Length: 6}, ""), piece, scripted(wire.Abort, 1, nil)),
		slices.Concat(scriptedMessage(wire.Message, 1, wire.Envelope{Flags: wire.Answer | wire.Streamed | wire.Placed, Length: 6, Offset: 58}, ""), piece, piece),
		slices.Concat(part, part, scriptedMessage(wire.Message, 0, wire.Envelope{Flags: wire.Parted, Length: 6}, "ab")),
		slices.Concat(part, scriptedMessage(wire.Message, 1, wire.Envelope{Flags: wire.Answer | wire.Parted | wire.Placed, Length: 6, Offset: 58}, "ab")),
		slices.Concat(part, scripted(wire.Part, wire.PartTag(5, 6), []byte("x"))),
		scripted(wire.Part, wire.PartTag(0, math.MaxUint32), []byte("four")),
		scriptedMessage(wire.Message, 0, wire.Envelope{Flags: wire.Parted, Length: 6}, "ab"),
		slices.Concat(scripted(wire.Resize, 1, []byte{128, 0, 0, 0}), scripted(port.Resized, 128, nil)),
		// The last record is read only once its sender has gone.
		slices.Concat(scriptedMessage(wire.Message, 1, wire.Envelope{Flags: wire.Streamed, Length: 6}, ""), scripted(99, 0, nil)),
		slices.Repeat(scripted(wire.Datagram, 0, nil), maxScriptRecords),
	} {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		v := newVictim(t)
		e := v.endpoint
		e.accept(v.acceptor, &Peer{Node: "n2"})
		channel := slices.Collect(maps.Keys(e.channels))[0]
		// A receive that goes in step too: it leaves a fetch open between records.
		var fetching *letter
		var body fetch
		receiveAll := func() {
			for v.pollUntilIdle(t); fetching == nil || body.finished(); v.pollUntilIdle(t) {
				if fetching != nil {
					fetching.recycle()
				}
				if fetching, _, _ = e.seek(v.client.ctx, wanted{capacity: math.MaxUint64}, false); fetching == nil {
					return
				}
				_, _ = WordsOf[float64](&fetching.Message)
				_, _ = BodyOf[int16](&fetching.Message)
				if _ = fetching.String(); fetching.pending {
					fetching.from.startFetch(&body, fetching, nil)
				} else {
					body.finish()
				}
			}
		}
		play(script, func(kind ring.Kind, tag uint64, record []byte) {
			lane := port.Requests
			if kind == wire.Piece || kind == wire.Abort {
				receiveAll()
				lane = port.Control
			}
			v.dialer.Tx(lane).TryWrite(kind, tag, record)
			v.pollUntilIdle(t)
		})
		v.acceptor.Close(errHostileGone)
		if receiveAll(); fetching != nil {
			t.Error("a fetch outlasts its sender")
		}
		if len(e.channels) != 0 && len(e.mailbox.slots) == 0 {
			t.Error("the endpoint keeps a channel that has ended")
		}
		if channel.ended && channel.parts != nil {
			t.Error("parts outlast their channel")
		}
	})
}

func FuzzHostileReceiver(f *testing.F) {
	const huge = 1 << 60
	piece := scripted(wire.Piece, 0, []byte("four"))
	for id := range uint64(5) {
		f.Add(slices.Repeat(scriptedMessage(wire.Reply, 1, wire.Envelope{ID: id, Length: 4, Words: []uint32{1}}, "four"), 2))
		f.Add(slices.Concat(scriptedMessage(wire.Reply, 1, wire.Envelope{ID: id, Flags: wire.Streamed, Length: huge}, ""), piece, scripted(wire.Outcome, id, nil), piece))
		f.Add(slices.Concat(scriptedMessage(wire.Reply, 1, wire.Envelope{ID: id, Flags: wire.Streamed | wire.Placed, Length: 8, Offset: 56}, ""), piece, piece, piece))
		f.Add(scripted(wire.Allowance, id, nil))
		f.Add(slices.Concat(scripted(wire.Return, id, nil), scripted(wire.Outcome, id, errHostileGone.Append(nil))))
		f.Add(slices.Repeat(scripted(wire.Pull, 3, binary.LittleEndian.AppendUint64(nil, id)), maxScriptRecords))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		v := newVictim(t)
		ctx := v.client.ctx
		c, err := v.client.newChannel(v.dialer, Peer{Node: "n2"}, DialOptions{Home: v.endpoint, MaxBody: math.MaxInt64})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		v.acceptor.Tx(port.Replies).TryWrite(wire.Allowance, 0, nil)
		// These are owed answers, under the ids 1 to 4.
		var calls sync.WaitGroup
		for _, send := range []func() error{
			func() error { return c.Call(ctx, &Message{}, new(Message)) },
			func() error { return errors.Join(c.Request(ctx, &Message{}), c.Flush(ctx)) },
			func() error { return c.Send(ctx, &Message{Body: make([]byte, 100_000)}) },
			func() error { return c.Resize(ctx, 64) },
		} {
			calls.Go(func() { _ = send() })
			requests := v.acceptor.Rx(port.Requests)
			requests.Wait(ctx.Done())
			requests.Peek()
			requests.Advance()
		}
		play(script, func(kind ring.Kind, tag uint64, record []byte) {
			v.acceptor.Tx(port.Replies).TryWrite(kind, tag, record)
			c.poller.turn.Lock()
			defer c.poller.turn.Unlock()
			c.replies.Poll()
			c.out.mu.Lock()
			defer c.out.mu.Unlock()
			if streams := slices.DeleteFunc(slices.Clone(c.out.parcels), func(p parcel) bool { return p.kind != wire.Piece }); len(streams) > 1 {
				t.Errorf("one body is being sent %d times at once", len(streams))
			}
		})
		v.acceptor.Close(errHostileGone)
		calls.Wait()
		select {
		case <-c.poller.done:
		case <-time.After(fabrictest.Timeout):
			t.Error("the channel's goroutine outlasts it")
		}
	})
}
