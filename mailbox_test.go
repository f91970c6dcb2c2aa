package weft

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/doorbell"
)

// mailboxTwin is a mailbox as two plain lists, beside the real one.
type mailboxTwin struct {
	box     mailbox
	senders []*inbound
	// posted holds every letter in order of arrival, and queued marks those that wait.
	posted  []*letter
	queued  map[*letter]bool
	waiting []*receive
	taken   []*letter
}

func naiveMatch(r *receive, l *letter) bool {
	return r.match.Event == l.Event && (r.match.Type == 0 || l.Type == 0 || r.match.Type&l.Type != 0)
}

func testSender() *inbound {
	c := &inbound{peer: &Peer{Node: "n1"}}
	c.out.bell = doorbell.NewSet().Add(c)
	return c
}

// met requires that r has been finished by l.
func (m *mailboxTwin) met(t *rapid.T, r *receive, l *letter) {
	var ok bool
	switch {
	case r.probe:
		ok = r.letter == nil && r.probed == Envelope{Type: l.Type, Length: int64(l.length), From: l.From}
	case l.length > r.capacity:
		ok = r.letter == nil && errors.Is(r.err, ErrShortBuffer)
	default:
		ok, m.queued[l], m.taken = r.letter == l, false, append(m.taken, l)
	}
	if !ok || !r.finished() {
		t.Fatalf("%+v should have met letter %d, and has %v, %v, %v", r.wanted, l.arrival, r.letter, r.probed, r.err)
	}
}

func (m *mailboxTwin) post(t *rapid.T, l *letter) {
	m.box.post(l)
	m.queued[l] = true
	m.waiting = slices.DeleteFunc(m.waiting, func(r *receive) bool {
		meets := m.queued[l] && naiveMatch(r, l)
		if meets {
			m.met(t, r, l)
		}
		return meets
	})
}

func drawMatch(t *rapid.T) Match {
	return Match{Event: rapid.Uint32Range(0, 2).Draw(t, "event"), Type: rapid.Uint32Range(0, 7).Draw(t, "type")}
}

func (m *mailboxTwin) send(t *rapid.T) {
	tag, from, length := drawMatch(t), rapid.SampledFrom(m.senders).Draw(t, "sender"), rapid.IntRange(0, 9).Draw(t, "length")
	l := &letter{Message: Message{Event: tag.Event, Type: tag.Type, From: from.peer}, from: from, length: uint64(length), own: make([]byte, length, 1000)}
	l.Body = l.own
	m.posted = append(m.posted, l)
	m.post(t, l)
}

func (m *mailboxTwin) seek(t *rapid.T) {
	r := &receive{wanted: wanted{drawMatch(t), rapid.SampledFrom([]uint64{4, math.MaxUint64}).Draw(t, "capacity"), rapid.IntRange(0, 3).Draw(t, "probe") == 3}}
	wait := rapid.Bool().Draw(t, "wait")
	m.box.seek(r, wait)
	switch i := slices.IndexFunc(m.posted, func(l *letter) bool { return m.queued[l] && naiveMatch(r, l) }); {
	case i >= 0:
		m.met(t, r, m.posted[i])
	case wait:
		m.waiting = append(m.waiting, r)
	case !errors.Is(r.err, ErrWouldBlock):
		t.Fatalf("a try with no match gave %v, %v", r.letter, r.err)
	}
}

// takeAny removes an item of the list, or skips the action.
func takeAny[T any](t *rapid.T, list *[]T) T {
	if len(*list) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(*list)-1).Draw(t, "index")
	item := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return item
}

func (m *mailboxTwin) check(t *rapid.T) {
	occupants, total, used := len(m.waiting), int64(0), map[*inbound]int64{}
	events := map[uint32]bool{}
	for _, r := range m.waiting {
		if events[r.match.Event] = true; r.finished() {
			t.Fatalf("%+v has finished out of turn", r.wanted)
		}
	}
	for l, queued := range m.queued {
		if charge := letterBytes + int64(l.length); queued {
			occupants, total, used[l.from], events[l.Event] = occupants+1, total+charge, used[l.from]+charge, true
		}
	}
	got := fmt.Sprint(m.box.occupants.Load(), m.box.receives, len(m.box.slots), m.box.used, m.senders[0].used, m.senders[1].used)
	if want := fmt.Sprint(occupants, len(m.waiting), len(events), total, used[m.senders[0]], used[m.senders[1]]); got != want {
		t.Fatalf("the occupants, receives, events and bytes are %s, want %s", got, want)
	}
}

func TestMailboxAgreesWithItsNaiveTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &mailboxTwin{senders: []*inbound{testSender(), testSender()}, queued: map[*letter]bool{}}
		m.box.init(defaultMailboxBytes)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "send": m.send, "seek": m.seek,
			"put back": func(t *rapid.T) { m.post(t, takeAny(t, &m.taken)) },
			"cancel": func(t *rapid.T) {
				if !m.box.cancel(takeAny(t, &m.waiting)) {
					t.Fatal("a waiting receive could not be cancelled")
				}
			},
		})
	})
}

// BenchmarkMatch posts and receives one message while others wait, each under an
// event of its own.
func BenchmarkMatch(b *testing.B) {
	for _, others := range []int{0, 100, 10_000, 1_000_000} {
		b.Run(fmt.Sprint("others=", others), func(b *testing.B) {
			var box mailbox
			box.init(math.MaxInt64)
			from := testSender()
			for event := range uint32(others) {
				box.post(&letter{Message: Message{Event: event + 1}, from: from})
			}
			l, r := &letter{from: from}, new(receive)
			b.ReportAllocs()
			for b.Loop() {
				l.arrival, r.letter = 0, nil
				box.post(l)
				if box.seek(r, false); r.letter != l {
					b.Fatal(r.err)
				}
			}
		})
	}
}
