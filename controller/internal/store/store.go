// Package store keeps a fabric's state in etcd, and a copy in memory that one
// watch keeps current. Reads use the copy; changes are etcd transactions.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	etcdTimeout  = 5 * time.Second
	loadTimeout  = 30 * time.Second
	leaseSeconds = 5
	// loadKeys is how many keys one response carries while a term reads them all.
	loadKeys = 8192
	// briefTimeout bounds a call that is not worth a wait for an etcd that is gone.
	briefTimeout = 500 * time.Millisecond
)

// Observer hears of each change that the watch brings. It is called with the
// view locked, so it must not block or call the Store.
type Observer interface {
	NodeChanged(v *View, before, after Node)
	SessionChanged(v *View, before, after Session)
	GroupFormed(roster *weftv1.JoinGroupResponse)
}

type noObserver struct{}

func (noObserver) NodeChanged(*View, Node, Node)          {}
func (noObserver) SessionChanged(*View, Session, Session) {}
func (noObserver) GroupFormed(*weftv1.JoinGroupResponse)  {}

// Term is a stretch of time in which the replica holds a lease and its observer
// misses no change. Whatever breaks that (a lost lease, a compacted watch, a
// restored etcd) ends the term, and the next begins by reading everything.
type Term struct {
	context.Context
	// Replica is the lease, by which other replicas know that this one runs.
	Replica int64
	end     context.CancelCauseFunc
}

// Store is safe for concurrent use.
type Store struct {
	client   *clientv3.Client
	prefix   string
	observer Observer
	log      *slog.Logger
	// small and large are the queues of changes that wait for a commit.
	small, large chan *update
	// Commits times each transaction, and Failures counts those that got no answer.
	Commits  prometheus.Histogram
	Failures prometheus.Counter

	mu      sync.RWMutex
	view    *View
	changed chan struct{} // closed and replaced when view or term changes
	term    *Term
}

// New returns a Store whose view is empty until Run has begun a term.
func New(client *clientv3.Client, fabric string, observer Observer, log *slog.Logger) *Store {
	return &Store{
		client:   client,
		prefix:   "/weft/" + fabric + "/" + formatVersion + "/",
		observer: observer,
		log:      log,
		small:    make(chan *update, maxQueued),
		large:    make(chan *update, maxQueued),
		view:     newView(),
		changed:  make(chan struct{}),
		Commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "weft_controller_etcd_commit_duration_seconds", Help: "How long etcd took over each transaction, failed ones included.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
		}),
		Failures: prometheus.NewCounter(prometheus.CounterOpts{Name: "weft_controller_etcd_commit_failures_total", Help: "Transactions that etcd refused or did not answer."}),
	}
}

// Read lends the view. The channel is closed at the next change.
func (s *Store) Read(read func(*View)) <-chan struct{} {
	s.mu.RLock()
	defer s.mu.RUnlock()
	read(s.view)
	return s.changed
}

// Term returns the present term, or nil between two.
func (s *Store) Term() *Term {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.term == nil || s.term.Err() != nil {
		return nil
	}
	return s.term
}

// AwaitTerm waits for a term. It returns nil if ctx ends first.
func (s *Store) AwaitTerm(ctx context.Context) *Term {
	for {
		changed := s.Read(func(*View) {})
		if term := s.Term(); term != nil {
			return term
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Run runs one term after another until ctx ends.
func (s *Store) Run(ctx context.Context) {
	pause := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.6, MaxInterval: time.Second}
	for {
		err := s.runTerm(ctx)
		if ctx.Err() != nil {
			return
		}
		s.log.Warn("out of step with etcd; trying again", "error", err, "endpoints", s.client.Endpoints())
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause.NextBackOff()):
		}
	}
}

func (s *Store) runTerm(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lease, err := s.register(ctx)
	if err != nil {
		return fmt.Errorf("take a lease: %w", err)
	}
	var committing sync.WaitGroup
	defer func() {
		cancel(nil)
		committing.Wait()
		farewell, done := context.WithTimeout(context.WithoutCancel(ctx), briefTimeout)
		defer done()
		_, _ = s.client.Revoke(farewell, lease) // Otherwise it expires.
	}()
	renewals, err := s.client.KeepAlive(ctx, lease)
	if err != nil {
		return fmt.Errorf("renew the lease: %w", err)
	}
	view, err := s.load(ctx)
	if err != nil {
		return fmt.Errorf("read the fabric: %w", err)
	}
	changes := s.client.Watch(clientv3.WithRequireLeader(ctx), s.prefix, clientv3.WithPrefix(), clientv3.WithRev(view.revision+1))
	term := &Term{Context: ctx, Replica: int64(lease), end: cancel}
	s.publish(func() {
		for _, rows := range s.view.tables {
			rows.announce()
		}
		s.view, s.term = view, term
	})
	committing.Go(func() { s.commitUpdates(term) })

	for {
		select {
		case renewal, held := <-renewals:
			if !held {
				return cmp.Or(context.Cause(ctx), errors.New("the lease was lost"))
			}
			// A backup holds the lease too, and the watch would wait in silence.
			var seen int64
			s.Read(func(v *View) { seen = v.revision })
			if renewal.GetRevision() < seen && s.behind(ctx, seen) {
				cancel(errRewound)
				return errRewound
			}
		case response, open := <-changes:
			if err := response.Err(); err != nil || !open {
				return cmp.Or(context.Cause(ctx), err, errors.New("the watch was closed"))
			}
			s.publish(func() { s.apply(response.Events) })
		}
	}
}

// behind reports whether the etcd cluster, and not only one member, is known to be
// short of a revision.
func (s *Store) behind(ctx context.Context, revision int64) bool {
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	response, err := s.client.Get(ctx, s.prefix+trimmedKey, clientv3.WithCountOnly())
	return err == nil && response.Header.GetRevision() < revision
}

func (s *Store) register(ctx context.Context) (clientv3.LeaseID, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	lease, err := s.client.Grant(ctx, leaseSeconds)
	if err != nil {
		return 0, err
	}
	_, err = s.client.Put(ctx, s.prefix+replicasTable+"/"+strconv.FormatInt(int64(lease.ID), 10), "", clientv3.WithLease(lease.ID))
	return lease.ID, err
}

func (s *Store) load(ctx context.Context) (*View, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	view := newView()
	for from, more := s.prefix, true; more; {
		page, err := s.client.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.prefix)),
			clientv3.WithLimit(loadKeys), clientv3.WithRev(view.revision))
		if err != nil {
			return nil, err
		}
		view.revision, more = cmp.Or(view.revision, page.Header.GetRevision()), page.More
		for _, kv := range page.Kvs {
			s.put(view, kv, noObserver{})
		}
		if more {
			from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
		}
	}
	view.history.sort()
	return view, nil
}

func (s *Store) apply(events []*clientv3.Event) {
	for _, event := range events {
		key := strings.TrimPrefix(string(event.Kv.Key), s.prefix)
		if event.Type == clientv3.EventTypeDelete {
			s.view.remove(key)
		} else {
			s.put(s.view, event.Kv, s.observer)
		}
		s.view.revision = event.Kv.ModRevision
		if table, _, _ := strings.Cut(key, "/"); s.view.tables[table] != nil {
			s.view.tables[table].announce()
		}
	}
}

// put treats a value that it cannot read as absent, so that it can be replaced.
func (s *Store) put(view *View, kv *mvccpb.KeyValue, observer Observer) {
	key := strings.TrimPrefix(string(kv.Key), s.prefix)
	if err := view.put(key, kv.Value, kv.ModRevision, observer); err != nil {
		s.log.Error("ignoring a malformed value in etcd", "key", string(kv.Key), "error", err)
		view.remove(key)
		view.modified[key] = kv.ModRevision
	}
}

func (s *Store) publish(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}
