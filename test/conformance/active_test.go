package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
)

const (
	askType, answerType = 1, 2
	mediumLimit         = 64 << 10
)

// activePeer is an endpoint with a segment for long messages.
type activePeer struct {
	*weft.Endpoint
	client *weft.Client
	memory []byte
}

func (w *world) activePeer(client *weft.Client, size int64, handlers map[uint8]weft.Handler) activePeer {
	w.Helper()
	segment, err := client.Create(size, nil)
	w.ok(err)
	endpoint, err := client.Listen(w.ctx, uniqueName(), &weft.ListenOptions{Segment: segment, Handlers: handlers})
	w.ok(err)
	return activePeer{endpoint, client, segment.Bytes()}
}

func (w *world) activeChannel(from, to activePeer, depth int) *weft.Channel {
	w.Helper()
	channel, err := from.client.Dial(w.ctx, to.Name(), &weft.DialOptions{Home: from.Endpoint, Depth: depth})
	w.ok(err)
	return channel
}

// expectNil is ok for handlers, which do not run on the test's goroutine.
func (w *world) expectNil(err error) {
	if err != nil {
		w.Error(err)
	}
}

func TestEchoOfMediumAndLongMessagesOfEverySize(t *testing.T) {
	t.Parallel()
	everywhere(t, func(w *world) {
		const inFlight, slotBytes = 16, 256 << 10
		var bodies [inFlight][]byte
		for slot := range bodies {
			bodies[slot] = noise(slot, 2*slotBytes)
		}
		// The words are the slot, the length, and 1 for a long message. Each length
		// has other bytes, so what an earlier one left cannot pass.
		body := func(words []uint32) []byte { return bodies[words[0]][words[1]:][:words[1]] }
		check := func(r *weft.Request, p activePeer) {
			if !bytes.Equal(r.Body, body(r.Words)) || r.Words[2] == 1 && &r.Body[0] != &p.memory[r.Words[0]*slotBytes] {
				w.Errorf("the body of %v is wrong, or in the wrong place", &r.Message)
			}
		}
		var answers atomic.Int64
		asker, echoer := w.activePeer(w.user, inFlight*slotBytes, nil), w.activePeer(w.owner, inFlight*slotBytes, nil)
		w.ok(asker.Handle(answerType, func(_ context.Context, r *weft.Request) { check(r, asker); answers.Add(1) }))
		w.ok(echoer.Handle(askType, func(_ context.Context, r *weft.Request) {
			check(r, echoer)
			if r.Type = answerType; r.Words[2] == 1 {
				w.expectNil(r.ReplyAt(&r.Message, int64(r.Words[0]*slotBytes)))
			} else {
				w.expectNil(r.Reply(&r.Message))
			}
		}))
		channel := w.activeChannel(asker, echoer, 0)
		for long, limit := range []uint32{mediumLimit, slotBytes} {
			for length := uint32(1); length <= limit; length *= 2 {
				var group errgroup.Group
				for slot := range uint32(inFlight) {
					m := &weft.Message{Type: askType, Words: []uint32{slot, length, uint32(long)}}
					m.Body = body(m.Words)
					group.Go(func() error {
						if long == 1 {
							return channel.RequestAt(w.ctx, m, int64(slot*slotBytes))
						}
						return channel.Request(w.ctx, m)
					})
				}
				w.ok(group.Wait())
				w.ok(channel.Flush(w.ctx))
				if n := answers.Swap(0); n != inFlight {
					w.Fatalf("%d requests of %d bytes had %d replies", inFlight, length, n)
				}
			}
		}
		w.fails(channel.Request(w.ctx, &weft.Message{Type: askType, Body: make([]byte, mediumLimit+1)}), weft.ErrTooLarge)
	})
}

// The kinds of active message, as the tests number them.
const (
	shortKind = iota
	mediumKind
	longKind
	activeKinds
)

func TestEveryArgumentCountOfEveryKindGoesRoundARing(t *testing.T) {
	everywhere(t, func(w *world) {
		const members, counts, bodyBytes = 3, 17, 100
		// The event numbers a case: its count, its request's kind and its reply's.
		const cases = counts * activeKinds * activeKinds
		message := func(typ, event, kind uint32) *weft.Message {
			m := &weft.Message{Event: event, Type: typ}
			for i := range event % counts {
				m.Words = append(m.Words, ^event*2654435761+i)
			}
			if kind != shortKind {
				m.Body = noise(int(event+typ<<12), bodyBytes)
			}
			return m
		}
		requestKind := func(event uint32) uint32 { return event / counts % activeKinds }
		replyKind := func(event uint32) uint32 { return event / counts / activeKinds }
		var ring [members]activePeer
		var seen [members][answerType + 1][cases]atomic.Int32
		for i := range ring {
			place := func(m *weft.Message) int64 { return int64((m.Event*2 + m.Type - askType) * bodyBytes) }
			check := func(r *weft.Request, kind uint32) {
				want := message(r.Type, r.Event, kind)
				if !slices.Equal(r.Words, want.Words) || !bytes.Equal(r.Body, want.Body) || kind == longKind && &r.Body[0] != &ring[i].memory[place(want)] {
					w.Errorf("member %d got %v, want %v", i, &r.Message, want)
				}
				seen[i][r.Type][r.Event].Add(1)
			}
			ring[i] = w.activePeer(w.attach(i), 2*cases*bodyBytes, nil)
			w.ok(ring[i].Handle(answerType, func(_ context.Context, r *weft.Request) { check(r, replyKind(r.Event)) }))
			w.ok(ring[i].Handle(askType, func(_ context.Context, r *weft.Request) {
				check(r, requestKind(r.Event))
				if reply := message(answerType, r.Event, replyKind(r.Event)); replyKind(r.Event) == longKind {
					w.expectNil(r.ReplyAt(reply, place(reply)))
				} else {
					w.expectNil(r.Reply(reply))
				}
			}))
		}
		var group errgroup.Group
		for i := range ring {
			next := w.activeChannel(ring[i], ring[(i+1)%members], 0)
			w.fails(next.Request(w.ctx, &weft.Message{Type: askType, Words: make([]uint32, counts)}), weft.ErrTooLarge)
			group.Go(func() error {
				for event := range uint32(cases) {
					if m := message(askType, event, requestKind(event)); requestKind(event) == longKind {
						w.expectNil(next.RequestAt(w.ctx, m, int64(event*2*bodyBytes)))
					} else {
						w.expectNil(next.Request(w.ctx, m))
					}
				}
				return next.Flush(w.ctx)
			})
		}
		w.ok(group.Wait())
		for i := range ring {
			for event := range cases {
				if asked, answered := seen[i][askType][event].Load(), seen[i][answerType][event].Load(); asked != 1 || answered != 1 {
					w.Errorf("member %d had %d requests and %d replies of case %d", i, asked, answered, event)
				}
			}
		}
	})
}

// flood has each peer send far more requests to the next than the shallowest
// queues hold. Some get no reply, and some get one longer than its queue.
func (w *world) flood(peers ...activePeer) {
	const count = 1200
	lengths, body := []int{0, 8, 900, 0, 5000, 48, 0, mediumLimit}, make([]byte, mediumLimit)
	answers := make([]atomic.Int64, len(peers))
	for i, p := range peers {
		w.ok(p.Handle(answerType, func(context.Context, *weft.Request) { answers[i].Add(1) }))
		w.ok(p.Handle(askType, func(_ context.Context, r *weft.Request) {
			if r.Event%3 != 0 {
				w.expectNil(r.Reply(&weft.Message{Type: answerType, Body: body[:lengths[r.Event/3%8]]}))
			}
		}))
	}
	var group errgroup.Group
	for i, p := range peers {
		channel := w.activeChannel(p, peers[(i+1)%len(peers)], 64)
		group.Go(func() error {
			for n := range uint32(count) {
				if err := channel.Request(w.ctx, &weft.Message{Event: n, Type: askType, Body: body[:lengths[n%5]]}); err != nil {
					return err
				}
			}
			return channel.Flush(w.ctx)
		})
	}
	w.ok(group.Wait())
	for i := range answers {
		if n := answers[i].Load(); n != count*2/3 {
			w.Errorf("peer %d had %d replies, want %d", i, n, count*2/3)
		}
	}
}

func TestTwoPeersFloodingEachOtherDoNotDeadlock(t *testing.T) {
	t.Parallel()
	everywhere(t, func(w *world) { w.flood(w.activePeer(w.owner, 1, nil), w.activePeer(w.user, 1, nil)) })
}

func TestAPeerCanSendToItself(t *testing.T) {
	everywhere(t, func(w *world) {
		self := w.activePeer(w.user, 1, nil)
		w.flood(self)
		w.ok(w.activeChannel(self, self, 0).Send(w.ctx, &weft.Message{Body: []byte("note")}))
		w.recvBody(self.Endpoint, weft.Match{}, "note")
	})
}

func TestBreakingAReplyRuleIsAnError(t *testing.T) {
	everywhere(t, func(w *world) {
		var channel atomic.Pointer[weft.Channel]
		broken, reply := make(chan error, 32), &weft.Message{Type: answerType}
		var answers atomic.Int64
		target := w.activePeer(w.owner, 1, map[uint8]weft.Handler{
			askType: func(_ context.Context, r *weft.Request) {
				w.expectNil(r.Reply(reply))
				broken <- r.Reply(reply)
				broken <- r.ReplyAt(reply, 0)
				broken <- r.Fail(errors.New("too late"))
			},
			3: func(_ context.Context, r *weft.Request) { broken <- r.Reply(reply) },
		})
		asker := w.activePeer(w.user, 1, map[uint8]weft.Handler{answerType: func(ctx context.Context, r *weft.Request) {
			answers.Add(1)
			c, m := channel.Load(), &weft.Message{Type: askType}
			for _, err := range []error{r.Reply(m), c.Request(ctx, m), c.RequestAt(ctx, m, 0), c.Send(ctx, m), c.Call(ctx, m, nil), c.Flush(ctx), c.Resize(ctx, 64)} {
				broken <- err
			}
		}})
		c := w.activeChannel(asker, target, 0)
		channel.Store(c)
		w.ok(c.Request(w.ctx, &weft.Message{Type: askType}))
		w.ok(c.Send(w.ctx, &weft.Message{Type: 3})) // which expects no reply
		w.ok(c.Flush(w.ctx))
		for range 3 + 1 + 7 {
			w.fails(<-broken, weft.ErrMisuse)
		}
		if answers.Load() != 1 || c.Dropped() != 0 {
			w.Errorf("%d replies were handled and %d dropped", answers.Load(), c.Dropped())
		}
	})
}

func TestARequestWaitsWhileAllRoomForRepliesIsReserved(t *testing.T) {
	everywhere(t, func(w *world) {
		const room = 256
		held := make(chan *weft.Request, room+1)
		_, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{
			askType: func(_ context.Context, r *weft.Request) { held <- r.Detach() },
		}}, nil)
		for range room {
			w.ok(channel.Request(w.ctx, &weft.Message{Type: askType}))
		}
		last := w.onceAsleep(w.ctx, func(ctx context.Context) error { return channel.Request(ctx, &weft.Message{Type: askType}) })
		for range room + 1 {
			w.ok((<-held).Fail(errors.New("not today")))
		}
		w.ok(last())
		w.fails(channel.Flush(w.ctx), weft.ErrRefused)
		w.ok(channel.Flush(w.ctx))
	})
}

func TestFlushReportsRequestsThatFailed(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, err := w.owner.Create(8, nil)
		w.ok(err)
		// The reply has the type of the event, and goes to the offset in the word.
		endpoint, err := w.owner.Listen(w.ctx, uniqueName(), &weft.ListenOptions{Segment: segment, Handlers: map[uint8]weft.Handler{
			askType: func(_ context.Context, r *weft.Request) {
				w.expectNil(r.ReplyAt(&weft.Message{Type: r.Event, Body: r.Body}, int64(r.Words[0])))
			},
		}})
		w.ok(err)
		asker := w.activePeer(w.user, 8, map[uint8]weft.Handler{answerType: func(context.Context, *weft.Request) {}})
		channel := w.activeChannel(asker, activePeer{Endpoint: endpoint}, 0)
		ask := func(typ, replyType uint32, body string, offset int64, replyOffset uint32) error {
			w.ok(channel.RequestAt(w.ctx, &weft.Message{Type: typ, Event: replyType, Words: []uint32{replyOffset}, Body: []byte(body)}, offset))
			return channel.Flush(w.ctx)
		}
		w.ok(ask(askType, answerType, "", 8, 8))
		w.fails(ask(9, answerType, "four", 0, 0), weft.ErrNoHandler)
		w.fails(ask(askType, answerType, "four", 5, 0), weft.ErrOutOfRange)
		w.fails(ask(askType, answerType, "four", -1, 0), weft.ErrOutOfRange)
		if !bytes.Equal(segment.Bytes(), make([]byte, 8)) {
			w.Errorf("refused requests wrote %q", segment.Bytes())
		}
		if !w.fails(ask(askType, answerType, "four", 0, 5), weft.ErrOutOfRange).Uncertain || !w.fails(ask(askType, 9, "four", 0, 0), weft.ErrNoHandler).Uncertain {
			w.Error("a request whose reply failed is said not to have happened")
		}
		w.ok(segment.Close())
		w.fails(ask(askType, answerType, "four", 0, 0), weft.ErrStale)
	})
}
