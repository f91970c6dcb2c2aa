package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	indexBits       = 12
	maxEventsPerTxn = 1 << indexBits
	// maxTrimmed is how many batches one commit deletes.
	maxTrimmed = 16 * MaxChanges
)

// ErrCursorGone says that the history cannot go on from a cursor.
var ErrCursorGone = errors.New("the events after that cursor are no longer kept, or etcd was restored or wiped since: start again with no cursor")

// Cursor names an event. The zero Cursor is before the oldest event kept.
type Cursor struct {
	// place is the revision that stored the event, then its index in that commit.
	// So replicas agree on the order without sharing a counter.
	place uint64
	// batch is random. It tells the event from one that takes the same place after
	// etcd is restored or wiped.
	batch uint64
}

// ParseCursor reads what String wrote.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	first, second, _ := strings.Cut(text, "-")
	place, badPlace := strconv.ParseUint(first, 10, 64)
	batch, badBatch := strconv.ParseUint(second, 36, 64)
	if badPlace != nil || badBatch != nil || place == 0 {
		return Cursor{}, fmt.Errorf("%.64q is not a cursor: use one from an event", text)
	}
	return Cursor{place, batch}, nil
}

func (c Cursor) String() string {
	if c == (Cursor{}) {
		return ""
	}
	return strconv.FormatUint(c.place, 10) + "-" + strconv.FormatUint(c.batch, 36)
}

func (c Cursor) revision() int64 { return int64(c.place >> indexBits) }

func (c Cursor) plus(n int) Cursor { return Cursor{c.place + uint64(n), c.batch} }

func batchPrefix(batch uint64) string { return eventsTable + "/" + strconv.FormatUint(batch, 36) + "/" }

// newBatchKey returns a key for events that begin at an index in their commit.
func newBatchKey(index int) string { return batchPrefix(rand.Uint64()) + strconv.Itoa(index) } //nolint:gosec // An id, not a secret.

// history is the stored events, oldest first.
type history struct {
	batches []batch
	count   int
	// trimmed is the newest event that is no longer kept.
	trimmed Cursor
}

// batch is the events of one transaction. It is never empty.
type batch struct {
	key    string
	first  Cursor
	events []*weftv1.Event
}

func (b batch) last() Cursor { return b.first.plus(len(b.events) - 1) }

// add must be called in the order of the history, or be followed by sort.
func (h *history) add(key string, revision int64, events []*weftv1.Event) error {
	id, at, _ := strings.Cut(strings.TrimPrefix(key, eventsTable+"/"), "/")
	random, badID := strconv.ParseUint(id, 36, 64)
	index, badIndex := strconv.ParseUint(at, 10, indexBits)
	if err := errors.Join(badID, badIndex); err != nil {
		return err
	}
	if len(events) == 0 || int(index)+len(events) > maxEventsPerTxn {
		return fmt.Errorf("a batch of %d events at index %d", len(events), index)
	}
	first := Cursor{uint64(revision)<<indexBits | index, random}
	for i, event := range events {
		event.Cursor = first.plus(i).String()
	}
	h.batches = append(h.batches, batch{key: key, first: first, events: events})
	h.count += len(events)
	return nil
}

func (h *history) sort() {
	slices.SortFunc(h.batches, func(a, b batch) int { return cmp.Compare(a.first.place, b.first.place) })
}

func (h *history) remove(key string) {
	i := slices.IndexFunc(h.batches, func(b batch) bool { return b.key == key })
	if i < 0 {
		return
	}
	h.count -= len(h.batches[i].events)
	// The oldest go first, so closing the hole from the front moves least.
	copy(h.batches[1:], h.batches[:i])
	h.batches[0] = batch{}
	h.batches = h.batches[1:]
}

// find returns the index of the first batch that does not end before a cursor,
// and whether that batch holds the cursor's event.
func (h *history) find(c Cursor) (index int, kept bool) {
	index = sort.Search(len(h.batches), func(i int) bool { return h.batches[i].last().place >= c.place })
	return index, index < len(h.batches) && h.batches[index].first.batch == c.batch && h.batches[index].first.place <= c.place
}

// NewestCursor returns the end of the history.
func (v *View) NewestCursor() Cursor {
	if n := len(v.history.batches); n > 0 {
		return v.history.batches[n-1].last()
	}
	return v.history.trimmed
}

// EventsBefore yields the events before a cursor, newest first, and all of them
// for the zero Cursor. There are none before one that was trimmed. It fails with
// [ErrCursorGone] for a cursor of another history.
func (v *View) EventsBefore(before Cursor) (iter.Seq2[Cursor, *weftv1.Event], error) {
	batches := v.history.batches
	switch last, kept := v.history.find(before); {
	case before == Cursor{}:
		before.place = math.MaxUint64
	case kept:
		batches = batches[:last+1]
	case before.place <= v.history.trimmed.place:
		batches = nil
	default:
		return nil, ErrCursorGone
	}
	return func(yield func(Cursor, *weftv1.Event) bool) {
		for _, b := range slices.Backward(batches) {
			for i, event := range slices.Backward(b.events) {
				if at := b.first.plus(i); at.place < before.place && !yield(at, event) {
					return
				}
			}
		}
	}, nil
}

// EventsAfter yields the events after a cursor, or fails with [ErrCursorGone].
func (v *View) EventsAfter(after Cursor) (iter.Seq2[Cursor, *weftv1.Event], error) {
	first, kept := v.history.find(after)
	batches := v.history.batches[first:]
	if !kept && after != (Cursor{}) && after != v.history.trimmed {
		return nil, ErrCursorGone
	}
	return func(yield func(Cursor, *weftv1.Event) bool) {
		for _, b := range batches {
			for i, event := range b.events {
				if at := b.first.plus(i); at.place > after.place && !yield(at, event) {
					return
				}
			}
		}
	}, nil
}

// AwaitCursor waits until the view has caught up with a cursor that another
// replica gave out. It fails with [ErrCursorGone] if it never will.
func (s *Store) AwaitCursor(ctx context.Context, c Cursor) error {
	var seen int64
	s.Read(func(v *View) { seen = v.revision })
	if c.revision() <= seen {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	response, err := s.client.Get(ctx, s.prefix+batchPrefix(c.batch), clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return fmt.Errorf("read from etcd: %w", err)
	}
	if len(response.Kvs) == 0 || response.Kvs[0].ModRevision != c.revision() {
		return ErrCursorGone
	}
	return s.await(ctx, c.revision())
}

// TrimHistory deletes the oldest events that are not among the newest keep. It
// has commits of its own, which delete many more batches than those of Update can
// add, so it catches up even while events pour in.
func (s *Store) TrimHistory(term *Term, keep int) error {
	for {
		var (
			deletions          []clientv3.Op
			last               Cursor
			revision, modified int64
		)
		s.Read(func(v *View) {
			revision, modified = v.revision, v.modified[trimmedKey]
			count := v.history.count
			for _, b := range v.history.batches {
				if count -= len(b.events); count < keep || len(deletions) == maxTrimmed {
					break
				}
				deletions, last = append(deletions, clientv3.OpDelete(s.prefix+b.key)), b.last()
			}
		})
		if len(deletions) == 0 {
			return nil
		}
		ops := []clientv3.Op{clientv3.OpPut(s.prefix+trimmedKey, last.String())}
		for part := range slices.Chunk(deletions, MaxChanges) {
			ops = append(ops, clientv3.OpTxn(nil, part, nil))
		}
		unchanged := clientv3.Compare(clientv3.ModRevision(s.prefix+trimmedKey), "=", modified)
		if _, err := s.transact(term, revision, []clientv3.Cmp{unchanged}, ops); err != nil || len(deletions) < maxTrimmed {
			return err
		}
	}
}
