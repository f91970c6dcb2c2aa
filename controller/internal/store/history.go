package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	indexBits       = 8
	maxEventsPerTxn = 1 << indexBits
)

// ErrCursorGone says that the history cannot go on from a cursor.
var ErrCursorGone = errors.New("the events after that cursor are no longer kept: start again with no cursor")

// Cursor is an event's place in the history: the revision that stored it, then
// its index in that transaction. So replicas agree on the order without sharing
// a counter. Zero is before the oldest event kept.
type Cursor uint64

// ParseCursor reads what String wrote. The empty string is zero.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a cursor: use one from an event", text)
	}
	return Cursor(n), nil
}

func (c Cursor) String() string { return strconv.FormatUint(uint64(c), 10) }

func (c Cursor) revision() int64 { return int64(c >> indexBits) }

// history is the stored events, oldest first.
type history struct {
	batches []batch
	count   int
}

// batch is the events of one transaction. It is never empty.
type batch struct {
	key    string
	first  Cursor
	events []*weftv1.Event
}

func (b batch) last() Cursor { return b.first + Cursor(len(b.events)-1) }

// add must be called in order of revision.
func (h *history) add(key string, revision int64, events []*weftv1.Event) {
	if len(events) == 0 {
		return
	}
	first := Cursor(revision) << indexBits
	for i, event := range events {
		event.Cursor = (first + Cursor(i)).String()
	}
	h.batches = append(h.batches, batch{key: key, first: first, events: events})
	h.count += len(events)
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

// EventsAfter yields the events after a cursor, or fails with [ErrCursorGone].
func (v *View) EventsAfter(after Cursor) (iter.Seq2[Cursor, *weftv1.Event], error) {
	if after != 0 && after < Cursor(v.numbers[trimmedKey]) {
		return nil, ErrCursorGone
	}
	batches := v.history.batches
	batches = batches[sort.Search(len(batches), func(i int) bool { return batches[i].last() > after }):]
	return func(yield func(Cursor, *weftv1.Event) bool) {
		for _, b := range batches {
			for i, event := range b.events {
				if at := b.first + Cursor(i); at > after && !yield(at, event) {
					return
				}
			}
		}
	}, nil
}

// CheckCursor fails with [ErrCursorGone] if etcd has yet to reach a cursor, as
// after it was wiped. A cursor that is only ahead of this replica passes.
func (s *Store) CheckCursor(ctx context.Context, c Cursor) error {
	var seen int64
	s.Read(func(v *View) { seen = v.revision })
	if c.revision() <= seen {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	response, err := s.client.Get(ctx, s.prefix+trimmedKey, clientv3.WithCountOnly())
	if err != nil {
		return fmt.Errorf("read from etcd: %w", err)
	}
	if c.revision() > response.Header.GetRevision() {
		return ErrCursorGone
	}
	return nil
}

// TrimHistory deletes the oldest events that are not among the newest keep.
func (s *Store) TrimHistory(ctx context.Context, keep int) error {
	// One call does a bounded amount of work, even while events pour in.
	for range 16 {
		trimmed := 0
		err := s.Update(ctx, func(tx *Txn) error {
			trimmed = 0
			count := tx.view.history.count
			for _, b := range tx.view.history.batches {
				if count -= len(b.events); count < keep || trimmed == MaxChanges {
					break
				}
				tx.depend(trimmedKey)
				tx.putNumber(trimmedKey, uint64(b.last()))
				tx.remove(b.key)
				trimmed++
			}
			return nil
		})
		if err != nil || trimmed < MaxChanges {
			return err
		}
	}
	return nil
}
