package controller

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// storeWith returns a store that no controller tends, after n changes.
func storeWith(t testing.TB, n int, change func(tx *store.Txn, replica int64, i int)) *store.Store {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	client, stop, err := store.Embed(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := store.New(client, "test", observer{&streams{}, &joiners{}}, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	t.Cleanup(func() { cancel(); running.Wait(); stop() })
	term := s.AwaitTerm(ctx)
	var updates errgroup.Group
	updates.SetLimit(16)
	for i := range n {
		updates.Go(func() error {
			return s.Update(ctx, func(tx *store.Txn) error { change(tx, term.Replica, i); return nil })
		})
	}
	if err := updates.Wait(); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestProblemsComeAndGoWithTime(t *testing.T) {
	t.Parallel()
	began := time.Now()
	s := storeWith(t, 1, func(tx *store.Txn, replica int64, _ int) {
		tx.PutNode(store.Node{Name: "a", Replica: replica})
		tx.PutNode(store.Node{Name: "b", Replica: replica})
		tx.PutSession(store.Session{Sides: [2]store.Side{{Node: "a"}, {Node: "b"}}, Epoch: 1, Since: began})
		changes.Put(tx, latestKey, change{ID: 1, Phase: phaseInstall, Began: began})
		tx.Record(&weftv1.Event{Node: "a", Time: timestamppb.New(began), Audit: &weftv1.Audit{Action: "quota.take"}})
	})
	for _, test := range []struct {
		age    time.Duration
		inStep bool
		want   []string
	}{
		{time.Second, true, []string{"quota-refused"}},
		{time.Minute, true, []string{"quota-refused", "rollout-stuck", "session-stuck"}},
		{time.Hour, false, []string{"etcd-lost", "rollout-stuck", "session-stuck"}},
	} {
		var got []string
		s.Read(func(v *store.View) {
			for _, problem := range surveyFabric(v, test.inStep, began.Add(test.age)).problems {
				got = append(got, problem.GetKind())
			}
		})
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("after %v: (-want +got)\n%s", test.age, diff)
		}
	}
}

// BenchmarkSurvey has 5,000 nodes, each with 20 segments, 4 sessions, 8 sampled
// paths and 2 events.
func BenchmarkSurvey(b *testing.B) {
	const nodes = 5000
	name := func(i int) string { return fmt.Sprint("node-", i%nodes) }
	for _, healthy := range []bool{true, false} {
		s := storeWith(b, nodes, func(tx *store.Txn, replica int64, i int) {
			tx.PutNode(store.Node{Name: name(i), Incarnation: 1, Replica: replica})
			for k := range 20 {
				tx.PutEntry(&weftv1.Entry{Node: name(i), Kind: weftv1.EntryKind_ENTRY_KIND_SEGMENT, Namespace: "default", Name: fmt.Sprint(k), Size: 4096})
			}
			found := &weftv1.ProbeRequest{Incarnation: 1}
			for k := range 8 {
				found.Paths = append(found.Paths, &weftv1.PathStatus{To: name(i + 1 + k), Address: "10.0.0.1:7401", Up: healthy})
			}
			findings.Put(tx, name(i), found)
			for k := range 2 {
				x, y := name(i), name(i+1+k)
				tx.PutSession(store.Session{Sides: [2]store.Side{{Node: min(x, y), Up: true}, {Node: max(x, y)}}, Epoch: 1})
				tx.Record(&weftv1.Event{Node: x, Type: weftv1.EventType_EVENT_TYPE_SESSION_UP})
			}
		})
		b.Run(fmt.Sprint("healthy=", healthy), func(b *testing.B) {
			began := cpuTime(b)
			for b.Loop() {
				s.Read(func(v *store.View) {
					if found := surveyFabric(v, true, time.Now()); found.counts.GetSegments() != 20*nodes || healthy != (len(found.problems) == 0) {
						b.Fatal(found.counts, found.problems)
					}
				})
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
