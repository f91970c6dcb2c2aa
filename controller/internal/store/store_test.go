package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, prepare func(*clientv3.Client)) (context.Context, *Store, *Term) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	client, stop, err := Embed(ctx, t.TempDir())
	check(t, err)
	t.Cleanup(stop)
	prepare(client)
	s := New(client, "test", noObserver{}, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	t.Cleanup(running.Wait)
	return ctx, s, s.AwaitTerm(ctx)
}

func nextTerm(ctx context.Context, t *testing.T, s *Store, term *Term) {
	t.Helper()
	<-term.Done()
	if s.AwaitTerm(ctx) == nil {
		t.Fatal("no new term began")
	}
}

// lateWatcher runs a function between the store's first read and its watch.
type lateWatcher struct {
	clientv3.Watcher
	first func()
}

func (w lateWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	w.first()
	return w.Watcher.Watch(ctx, key, options...)
}

func TestTheViewRecoversFromCompaction(t *testing.T) {
	ctx, s, _ := start(t, func(client *clientv3.Client) {
		client.Watcher = lateWatcher{client.Watcher, sync.OnceFunc(func() {
			_, missed := client.Put(t.Context(), "/weft/test/v1/nodes/n1", `{"name": "n1"}`)
			response, err := client.Put(t.Context(), "/weft/test/v1/nodes/n2", "not JSON")
			if err == nil {
				_, err = client.Compact(t.Context(), response.Header.GetRevision())
			}
			if err := errors.Join(missed, err); err != nil {
				t.Error(err)
			}
		})}
	})
	for found := false; !found; {
		if changed := s.Read(func(v *View) { _, found = v.Node("n1") }); !found {
			select {
			case <-changed:
			case <-ctx.Done():
				t.Fatal("the view never caught up")
			}
		}
	}
	// The malformed value can be replaced.
	check(t, s.Update(ctx, func(tx *Txn) error {
		if _, known := tx.Node("n2"); known {
			return errors.New("a malformed node is in the view")
		}
		tx.PutNode(Node{Name: "n2"})
		return nil
	}))
}

func TestARevokedLeaseIsReplaced(t *testing.T) {
	ctx, s, term := start(t, func(*clientv3.Client) {})
	_, err := s.client.Revoke(ctx, clientv3.LeaseID(term.Replica))
	check(t, err)
	nextTerm(ctx, t, s, term)
	now := s.Term()
	s.Read(func(v *View) {
		if v.Connected(Node{Replica: term.Replica}) || !v.Connected(Node{Replica: now.Replica}) {
			t.Errorf("the replicas are %v, want only %d", v.replicas, now.Replica)
		}
	})
}

// quietLease renews, and shows no answer: each would tell etcd's revision.
type quietLease struct{ clientv3.Lease }

func (l quietLease) KeepAlive(ctx context.Context, id clientv3.LeaseID) (<-chan *clientv3.LeaseKeepAliveResponse, error) {
	_, err := l.Lease.KeepAlive(ctx, id)
	return nil, err
}

func TestAViewAheadOfEtcdIsReadAgain(t *testing.T) {
	ctx, s, term := start(t, func(client *clientv3.Client) { client.Lease = quietLease{client.Lease} })
	s.publish(func() { s.view.revision += 1000 })
	change := func(tx *Txn) error {
		tx.NewNodeID()
		return nil
	}
	if err := s.Update(ctx, change); !errors.Is(err, errRewound) {
		t.Fatalf("got %v, want %v", err, errRewound)
	}
	nextTerm(ctx, t, s, term)
	check(t, s.Update(ctx, change))
}

func TestConflictingChangesEachTakeEffectOnce(t *testing.T) {
	ctx, s, _ := start(t, func(*clientv3.Client) {})
	const writers = 16
	var group sync.WaitGroup
	ids := make([]uint32, writers)
	for i := range writers {
		group.Go(func() {
			if err := s.Update(ctx, func(tx *Txn) error { ids[i] = tx.NewNodeID(); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	seen := map[uint32]bool{}
	for _, id := range ids {
		if id < 1 || id > writers || seen[id] {
			t.Fatalf("the ids are %v", ids)
		}
		seen[id] = true
	}
}
