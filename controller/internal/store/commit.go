package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

const (
	// maxQueued bounds the changes that wait for a commit; more block.
	maxQueued    = 1 << 14
	queueTimeout = 30 * time.Second
	// Changes of more than maxSmallOps have a queue of their own, from which a
	// commit takes largeAtOnce. So a flood of entries holds up no hello or grant.
	maxSmallOps = 8
	largeAtOnce = 16
	// maxConsidered bounds the changes that one commit is chosen from.
	maxConsidered = 256
	// etcd's defaults allow 1.5 MiB in a request, and 128 operations, counted as
	// the number of nested transactions plus the operations of the largest.
	maxCommitBytes = 1 << 20
	maxCommitOps   = 128 - 1 // less the write of lastNodeIDKey
)

var (
	errRewound = errors.New("etcd's revision went back, as after a restore from a backup")
	errNoTerm  = errors.New("the controller is out of step with etcd: try again")
)

// update is a call of Update that has something to write.
type update struct {
	done chan error

	// mu keeps change from running after Update has returned.
	mu        sync.Mutex
	abandoned bool
	change    func(*Txn) error
	tx        *Txn // what change wrote when it last ran
}

// Update runs change against the view and commits what it wrote. After a
// conflict it runs change again on a newer view, perhaps on another goroutine,
// so change must have no effect that a second run does not replace. When Update
// returns nil, the view shows the result. A change that writes nothing does not
// reach etcd.
func (s *Store) Update(ctx context.Context, change func(*Txn) error) error {
	u := &update{change: change}
	var err error
	s.Read(func(v *View) { u.tx, err = s.prepare(v, change, 0) })
	if err != nil || u.tx.empty() {
		return err
	}
	term := s.Term()
	if term == nil {
		return errNoTerm
	}
	// A queue that moves is worth the wait: to give up would only add the work of
	// starting again. One that does not is failed by its first commit.
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer context.AfterFunc(term, func() { giveUp(context.Cause(term)) })()
	queue := s.small
	if u.tx.width() > maxSmallOps {
		queue = s.large
	}
	u.done = make(chan error, 1)
	if ctx.Err() == nil {
		select {
		case queue <- u:
		case <-ctx.Done():
		}
	}
	select {
	case err := <-u.done:
		return err
	case <-ctx.Done():
		u.mu.Lock()
		defer u.mu.Unlock()
		u.abandoned = true
		return fmt.Errorf("write to etcd: %w", context.Cause(ctx))
	}
}

// commitUpdates keeps one commit in flight until the term ends. The changes that
// arrive meanwhile share the next, so a crowd costs etcd few writes to its disk.
func (s *Store) commitUpdates(term *Term) {
	var waiting []*update
	for term.Err() == nil {
		if len(waiting) == 0 {
			select {
			case u := <-s.small:
				waiting = append(waiting, u)
			case u := <-s.large:
				waiting = append(waiting, u)
			case <-term.Done():
				return
			}
		}
		waiting = take(waiting, s.large, min(largeAtOnce, maxConsidered-len(waiting)))
		waiting = take(waiting, s.small, maxConsidered-largeAtOnce-len(waiting))
		c := commit{read: map[string]bool{}, written: map[string]bool{}}
		s.Read(func(v *View) {
			c.revision, c.lastID, c.lastIDModified = v.revision, v.numbers[lastNodeIDKey], v.modified[lastNodeIDKey]
			waiting = slices.DeleteFunc(waiting, func(u *update) bool { return s.offer(v, &c, u) })
		})
		if len(c.updates) == 0 {
			continue
		}
		again, err := s.send(term, &c)
		waiting = append(again, waiting...)
		if errors.Is(err, context.DeadlineExceeded) {
			for _, u := range take(take(waiting, s.small, maxQueued), s.large, maxQueued) {
				u.done <- err
			}
			waiting = nil
		}
	}
}

// take appends up to n updates from a queue that has no other reader.
func take(to []*update, queue <-chan *update, n int) []*update {
	for range min(n, len(queue)) {
		to = append(to, <-queue)
	}
	return to
}

// commit is changes that go to etcd together, each as a nested transaction that
// succeeds or fails alone. etcd checks all conditions before it writes anything,
// so none may touch a key that another writes.
type commit struct {
	revision int64 // of the view that the changes are current with
	updates  []*update
	ops      []clientv3.Op

	read, written map[string]bool
	cleared       []string // prefixes that are deleted
	bytes, widest int
	events        int

	// Node ids are the exception: the changes take them in turn, and the commit
	// stores the last.
	lastID, newIDs uint64
	lastIDModified int64
}

// offer adds an update to a commit or settles it. It returns false if the update
// must wait for the next.
func (s *Store) offer(v *View, c *commit, u *update) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.abandoned {
		return true
	}
	if !c.admits(u.tx) {
		return false
	}
	if u.tx.newIDs > 0 || u.tx.outdated(v) {
		var err error
		if u.tx, err = s.prepare(v, u.change, c.newIDs); err != nil || u.tx.empty() {
			u.done <- err
			return true
		}
		if !c.admits(u.tx) {
			return false
		}
	}
	c.add(u)
	return true
}

func (c *commit) admits(tx *Txn) bool {
	if len(c.updates) == 0 {
		return true
	}
	if len(c.updates)+1+max(c.widest, tx.width()) > maxCommitOps || c.bytes+tx.bytes > maxCommitBytes ||
		c.events+len(tx.events.GetEvents()) > maxEventsPerTxn {
		return false
	}
	if _, setsID := tx.writes[lastNodeIDKey]; setsID && c.newIDs > 0 || tx.newIDs > 0 && c.written[lastNodeIDKey] {
		return false
	}
	for key := range tx.depends {
		if c.written[key] || key == lastNodeIDKey && c.newIDs > 0 {
			return false
		}
	}
	for key := range tx.writes {
		if c.read[key] || c.written[key] || slices.ContainsFunc(c.cleared, func(p string) bool { return strings.HasPrefix(key, p) }) {
			return false
		}
	}
	for _, prefix := range tx.cleared {
		for key := range c.written {
			if strings.HasPrefix(key, prefix) {
				return false
			}
		}
	}
	return true
}

func (c *commit) add(u *update) {
	tx := u.tx
	conditions := make([]clientv3.Cmp, 0, len(tx.depends))
	for key, modified := range tx.depends {
		c.read[key] = true
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(tx.prefix+key), "=", modified))
	}
	writes := make([]clientv3.Op, 0, tx.width())
	for key, write := range tx.writes {
		c.written[key] = true
		writes = append(writes, write.op(tx.prefix+key))
	}
	if n := len(tx.events.GetEvents()); n > 0 {
		writes = append(writes, clientv3.OpPut(tx.prefix+newBatchKey(c.events), string(tx.encodedEvents)))
		c.events += n
	}
	c.updates, c.ops = append(c.updates, u), append(c.ops, clientv3.OpTxn(conditions, writes, nil))
	c.cleared = append(c.cleared, tx.cleared...)
	c.bytes, c.widest, c.newIDs = c.bytes+tx.bytes, max(c.widest, tx.width()), c.newIDs+tx.newIDs
}

// send commits, and returns the updates that met a conflict.
func (s *Store) send(term *Term, c *commit) (again []*update, err error) {
	var conditions []clientv3.Cmp
	if c.newIDs > 0 {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(s.prefix+lastNodeIDKey), "=", c.lastIDModified))
		c.ops = append(c.ops, clientv3.OpPut(s.prefix+lastNodeIDKey, strconv.FormatUint(c.lastID+c.newIDs, 10)))
	}
	outcomes, err := s.transact(term, c.revision, conditions, c.ops)
	for i, u := range c.updates {
		if err == nil && (i >= len(outcomes) || !outcomes[i].GetResponseTxn().GetSucceeded()) {
			again = append(again, u)
		} else {
			u.done <- err
		}
	}
	return again, err
}

// transact sends a transaction that was made from the view at a revision, and
// waits until the view shows what it wrote, or else what it conflicted with.
func (s *Store) transact(term *Term, read int64, conditions []clientv3.Cmp, ops []clientv3.Op) ([]*etcdserverpb.ResponseOp, error) {
	ctx, cancel := context.WithTimeout(term, etcdTimeout)
	defer cancel()
	began := time.Now()
	response, err := s.client.Txn(ctx).If(conditions...).Then(ops...).Commit()
	s.Commits.Observe(time.Since(began).Seconds())
	if err != nil {
		s.Failures.Inc()
		return nil, fmt.Errorf("write to etcd: %w", err)
	}
	conflict := !response.Succeeded || slices.ContainsFunc(response.Responses, func(r *etcdserverpb.ResponseOp) bool {
		return r.GetResponseTxn() != nil && !r.GetResponseTxn().GetSucceeded()
	})
	switch revision, changed := response.Header.GetRevision(), slices.ContainsFunc(response.Responses, wrote); {
	case revision < read, revision == read && (conflict || changed):
		term.end(errRewound)
		return nil, errRewound
	case changed:
		err = s.await(ctx, revision)
	case conflict:
		// The conflicting write is under the prefix, so the watch will bring it.
		err = s.await(ctx, read+1)
	}
	return response.Responses, err
}

// wrote reports whether an operation changed a key, and so will reach the watch.
func wrote(r *etcdserverpb.ResponseOp) bool {
	return r.GetResponsePut() != nil || r.GetResponseDeleteRange().GetDeleted() > 0 ||
		slices.ContainsFunc(r.GetResponseTxn().GetResponses(), wrote)
}

// prepare runs a change. idsTaken is how many node ids beyond the view's last
// have gone to changes ahead of it in a commit.
func (s *Store) prepare(v *View, change func(*Txn) error, idsTaken uint64) (*Txn, error) {
	tx := newTxn(v, s.prefix, idsTaken)
	if err := change(tx); err != nil {
		return tx, err
	}
	if n := len(tx.events.GetEvents()); n > maxEventsPerTxn {
		return tx, fmt.Errorf("a change has %d events, over the limit of %d", n, maxEventsPerTxn)
	}
	var err error
	tx.encodedEvents, err = proto.Marshal(&tx.events)
	tx.bytes += len(tx.encodedEvents)
	return tx, errors.Join(tx.err, err)
}

// await waits until the view has reached a revision.
func (s *Store) await(ctx context.Context, revision int64) error {
	for {
		var reached bool
		changed := s.Read(func(v *View) { reached = v.revision >= revision })
		if reached {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("wait for etcd's watch: %w", ctx.Err())
		}
	}
}
