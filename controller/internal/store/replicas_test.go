package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// another runs one more replica of a store's fabric, and returns how to stop it.
func another(ctx context.Context, t *testing.T, like *Store, client *clientv3.Client) (*Store, func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(ctx)
	s := New(client, "test", like.observer, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	stop := func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	if s.AwaitTerm(ctx) == nil {
		t.Fatal("the replica never began a term")
	}
	return s, stop
}

func TestOneReplicaIsElectedAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	ctx, first, term := start(t, func(*clientv3.Client) {})
	check(t, first.Campaign(term))
	var results [2]chan error
	var stops [2]func()
	for i := range results {
		var s *Store
		s, stops[i] = another(ctx, t, first, first.client)
		results[i] = make(chan error, 1)
		go func() { results[i] <- s.Campaign(s.Term()) }()
		eventually(ctx, t, "it stands", func() bool {
			response, err := s.client.Get(ctx, s.prefix+electionTable, clientv3.WithPrefix())
			return err == nil && len(response.Kvs) == i+2
		})
	}
	if len(results[0])+len(results[1]) > 0 {
		t.Fatal("two replicas are elected")
	}
	// As when the lease of a killed replica runs out.
	_, err := first.client.Revoke(ctx, clientv3.LeaseID(term.Replica))
	check(t, err)
	check(t, <-results[0])
	<-term.Done()
	if len(results[1]) > 0 {
		t.Fatal("two replicas took over")
	}
	stops[0]()
	check(t, <-results[1])
}

// heldWatcher begins to watch once it is released.
type heldWatcher struct {
	clientv3.Watcher
	release <-chan struct{}
}

func (w heldWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	out := make(chan clientv3.WatchResponse)
	go func() {
		<-w.release
		for response := range w.Watcher.Watch(ctx, key, options...) {
			select {
			case out <- response:
			case <-ctx.Done():
			}
		}
		close(out)
	}()
	return out
}

func TestACursorResumesOnAReplicaThatLags(t *testing.T) {
	t.Parallel()
	ctx, ahead, _ := start(t, func(*clientv3.Client) {})
	held, release := context.WithCancel(ctx)
	client := clientv3.NewCtxClient(ctx)
	client.KV, client.Lease, client.Watcher = ahead.client.KV, ahead.client.Lease, heldWatcher{ahead.client.Watcher, held.Done()}
	lagging, _ := another(ctx, t, ahead, client)
	check(t, ahead.Update(ctx, func(tx *Txn) error {
		tx.Record(&weftv1.Event{Sequence: 1})
		tx.Record(&weftv1.Event{Sequence: 2})
		return nil
	}))
	var cursor Cursor
	ahead.Read(func(v *View) { cursor = v.history.batches[0].first })
	if err := lagging.AwaitCursor(ctx, Cursor{cursor.place, cursor.batch + 1}); !errors.Is(err, ErrCursorGone) {
		t.Errorf("a cursor of another history: %v", err)
	}
	release()
	check(t, lagging.AwaitCursor(ctx, cursor))
	var got []uint64
	lagging.Read(func(v *View) {
		events, err := v.EventsAfter(cursor)
		check(t, err)
		for _, event := range events {
			got = append(got, event.GetSequence())
		}
	})
	if len(got) != 1 || got[0] != 2 {
		t.Errorf("the events after the first are %v", got)
	}
}

func TestAnIdleReplicaNoticesThatEtcdWentBack(t *testing.T) {
	t.Parallel()
	ctx, s, term := start(t, func(*clientv3.Client) {})
	s.publish(func() { s.view.revision += 1000 })
	nextTerm(ctx, t, s, term)
	if cause := context.Cause(term); !errors.Is(cause, errRewound) {
		t.Errorf("the term ended with %v", cause)
	}
}

func TestATermReadsMoreThanAPageOfKeys(t *testing.T) {
	t.Parallel()
	ctx, s, _ := start(t, func(*clientv3.Client) {})
	const perChange = 100
	const changes = loadKeys/perChange + 2
	for i := range changes {
		check(t, s.Update(ctx, func(tx *Txn) error {
			for k := range perChange {
				tx.PutEntry(&weftv1.Entry{Node: "n1", Kind: weftv1.EntryKind(i*perChange + k)})
			}
			return nil
		}))
	}
	v, err := s.load(ctx)
	check(t, err)
	if n := v.CountEntries(); n != changes*perChange {
		t.Errorf("read %d entries of %d", n, changes*perChange)
	}
}

func FuzzParseCursor(f *testing.F) {
	f.Add(Cursor{1 << 20, 12345}.String())
	f.Add("0-0")
	f.Fuzz(func(t *testing.T, text string) {
		if cursor, err := ParseCursor(text); err == nil {
			if again, err := ParseCursor(cursor.String()); err != nil || again != cursor {
				t.Errorf("%q came back as %v, %v", text, again, err)
			}
		}
	})
}
