package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"pgregory.net/rapid"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var (
	counters = JSONTable[int]("test-counters")
	texts    = JSONTable[string]("test-texts")
)

func eventually(ctx context.Context, t *testing.T, what string, holds func() bool) {
	t.Helper()
	for !holds() {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			t.Fatal("never: " + what)
		}
	}
}

func revision(s *Store) (r int64) {
	s.Read(func(v *View) { r = v.revision })
	return r
}

// crowd runs changes that all start from one view and are all queued before any
// is committed.
func crowd(ctx context.Context, t *testing.T, s *Store, changes ...func(*Txn) error) []error {
	t.Helper()
	// The committer stands still until this update's outcome is taken.
	plug := &update{done: make(chan error), change: func(tx *Txn) error { texts.Put(tx, "plug", ""); return nil }}
	s.Read(func(v *View) { plug.tx, _ = s.prepare(v, plug.change, 0) })
	s.small <- plug
	eventually(ctx, t, "the committer is held", func() bool { return len(s.small) == 0 })
	errs := make([]error, len(changes))
	var started, ended sync.WaitGroup
	for i, change := range changes {
		started.Add(1)
		once := sync.OnceFunc(started.Done)
		ended.Go(func() { errs[i] = s.Update(ctx, func(tx *Txn) error { defer once(); return change(tx) }) })
	}
	started.Wait()
	if err := <-plug.done; err != nil {
		t.Error(err)
	}
	ended.Wait()
	return errs
}

func TestACrowdSharesCommitsWithinEtcdsLimits(t *testing.T) {
	t.Parallel()
	ctx, s, _ := start(t, func(*clientv3.Client) {})
	const nodes = 200
	var changes []func(*Txn) error
	for i := range nodes {
		changes = append(changes, func(tx *Txn) error {
			name := strconv.Itoa(i)
			tx.PutNode(Node{Name: name, ID: tx.NewNodeID()})
			for k := range 1 + i%MaxChanges {
				tx.PutEntry(&weftv1.Entry{Node: name, Name: strconv.Itoa(k)})
				tx.Record(&weftv1.Event{Node: name, Sequence: uint64(k + 1)})
			}
			if i%50 == 0 {
				texts.Put(tx, name, strings.Repeat("x", 700<<10))
			}
			return nil
		})
	}
	before := revision(s)
	check(t, errors.Join(crowd(ctx, t, s, changes...)...))
	if commits := revision(s) - before; commits > nodes/4 {
		t.Errorf("%d changes took %d commits", nodes, commits)
	}
	loaded, err := s.load(ctx)
	check(t, err)
	s.Read(func(watched *View) {
		for _, v := range []*View{watched, loaded} {
			ids, sequences, last := map[uint32]bool{}, map[string]uint64{}, Cursor{}
			for _, node := range v.Nodes() {
				ids[node.ID] = node.ID >= 1 && node.ID <= nodes
			}
			events, _ := v.EventsAfter(Cursor{})
			for at, event := range events {
				if sequences[event.GetNode()]++; at.place <= last.place || event.GetSequence() != sequences[event.GetNode()] {
					t.Errorf("%v follows %v", event, last)
				}
				last = at
			}
			if len(ids) != nodes || ids[0] || v.numbers[lastNodeIDKey] != nodes || v.history.count != v.CountEntries() {
				t.Errorf("%d ids up to %d, %d events, %d entries", len(ids), v.numbers[lastNodeIDKey], v.history.count, v.CountEntries())
			}
		}
	})
}

// Each change sets one counter to another plus one, and records what it read. The
// history must then be an order in which they could have run one at a time.
func TestChangesOnTwoReplicasAreSerialisable(t *testing.T) {
	t.Parallel()
	ctx, first, _ := start(t, func(*clientv3.Client) {})
	second, _ := another(ctx, t, first, first.client)
	type step struct{ From, To int }
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.IntRange(0, 5).Draw(t, "from"), rapid.IntRange(0, 5).Draw(t, "to")}
	}), 8, 16)
	total := 0
	for seed := range 10 {
		var replicas sync.WaitGroup
		for k, s := range []*Store{first, second} {
			var changes []func(*Txn) error
			for _, step := range steps.Example(2*seed + k) {
				changes = append(changes, func(tx *Txn) error {
					from, to := strconv.Itoa(step.From), strconv.Itoa(step.To)
					n, _ := counters.Read(tx, from)
					counters.Put(tx, to, n+1)
					tx.Record(&weftv1.Event{Node: from, Reason: to, Sequence: uint64(n)})
					return nil
				})
			}
			total += len(changes)
			replicas.Go(func() {
				if err := errors.Join(crowd(ctx, t, s, changes...)...); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
	}
	v, err := first.load(ctx)
	check(t, err)
	model := map[string]uint64{}
	events, _ := v.EventsAfter(Cursor{})
	for _, event := range events {
		if event.GetSequence() != model[event.GetNode()] {
			t.Fatalf("%v read a stale value: it was %d", event, model[event.GetNode()])
		}
		model[event.GetReason()] = event.GetSequence() + 1
	}
	if v.history.count != total {
		t.Errorf("%d changes took effect, want %d", v.history.count, total)
	}
}

func TestAChangeThatFailsLeavesTheRestOfItsCrowd(t *testing.T) {
	t.Parallel()
	ctx, s, _ := start(t, func(*clientv3.Client) {})
	taken := errors.New("taken")
	claim := func(tx *Txn) error {
		if _, ok := counters.Read(tx, "prize"); ok {
			return taken
		}
		counters.Put(tx, "prize", 1)
		return nil
	}
	errs := crowd(ctx, t, s, claim, claim,
		func(tx *Txn) error { tx.PutEntry(&weftv1.Entry{Node: "n1", Name: "a"}); return nil },
		func(tx *Txn) error { tx.RemoveEntries("n1"); return nil },
		func(tx *Txn) error {
			for i := range 200 {
				counters.Put(tx, strconv.Itoa(i), i)
			}
			return nil
		})
	if errors.Is(errs[0], taken) == errors.Is(errs[1], taken) || errs[2] != nil || errs[3] != nil ||
		!strings.Contains(fmt.Sprint(errs[4]), "too many operations") {
		t.Errorf("the outcomes are %v", errs)
	}
}

func TestATableGivesNoticeOfItsOwnChanges(t *testing.T) {
	t.Parallel()
	ctx, s, term := start(t, func(*clientv3.Client) {})
	var changed <-chan struct{}
	closed := func(step func()) bool {
		s.Read(func(v *View) { changed = counters.Changed(v) })
		step()
		select {
		case <-changed:
			return true
		default:
			return false
		}
	}
	write := func(change func(*Txn)) func() {
		return func() { check(t, s.Update(ctx, func(tx *Txn) error { change(tx); return nil })) }
	}
	got := []bool{
		closed(write(func(tx *Txn) { texts.PutFor(tx, term, "a", "b") })),
		closed(write(func(tx *Txn) { counters.Put(tx, "a/b", 7) })),
		closed(write(func(tx *Txn) { counters.Remove(tx, "a/b") })),
		closed(func() { term.end(nil); nextTerm(ctx, t, s, term) }),
	}
	if fmt.Sprint(got) != "[false true true true]" {
		t.Errorf("the channel was closed: %v", got)
	}
	eventually(ctx, t, "the term's value goes with it", func() (gone bool) {
		s.Read(func(v *View) { gone = texts.Len(v) == 0 })
		return gone
	})
}
