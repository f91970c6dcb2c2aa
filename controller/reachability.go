package controller

import (
	"cmp"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft/controller/internal/store"
)

const (
	tendEvery = 100 * time.Millisecond
	// suspectAhead is how long before its deadline an absent node's peers start to
	// probe it. Those that return from an outage in good time thus cost nothing.
	suspectAhead = 2 * time.Second
	// expiriesAtOnce bounds the nodes being marked down, which share commits.
	expiriesAtOnce = 64
)

// absence is a node that is up and has no stream.
type absence struct {
	// stream is its last, which tells one absence from the next.
	stream   uint64
	deadline time.Time
}

// tend has absent nodes probed, marks them down and sweeps groups until the
// term ends. Every replica does; the transactions make that safe.
func (r *replica) tend(term *store.Term) {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	// Whoever is absent at the start may only have found no controller.
	absent := r.absences(term, nil, r.config.Grace)
	previous := time.Now()
	var held hold
	for {
		select {
		case <-term.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		if now.Sub(previous) > r.config.silence() {
			// This process or etcd stood still, so absence proves nothing.
			held.stalled = now.Add(r.config.Grace)
		}
		previous, held.strained = now, r.config.strain.last().Add(r.config.DownAfter)
		absent = r.absences(term, absent, r.config.linger())
		r.store.Read(func(v *store.View) { r.planner.revise(v, absent, held.overdue(absent, now.Add(suspectAhead))) })
		err := r.expire(term, held.overdue(absent, now))
		if err == nil {
			err = r.sweepGroups(term)
		}
		if err != nil && term.Err() == nil {
			r.config.Log.Warn("upkeep failed; trying again", "error", err)
		}
	}
}

// hold says until when the replica's own troubles excuse an absence.
type hold struct {
	stalled time.Time
	// strained adds at most maxExcuse, since callers can cause an overload.
	strained time.Time
}

// overdue returns the absences whose time has run out at some moment.
func (h hold) overdue(absent map[string]absence, at time.Time) map[string]absence {
	due := map[string]absence{}
	for name, a := range absent {
		if at.After(a.deadline) && at.After(h.stalled) && (at.After(h.strained) || at.After(a.deadline.Add(maxExcuse))) {
			due[name] = a
		}
	}
	return due
}

// absences returns the nodes that are absent now. A new absence may last for
// linger if a replica saw the agent leave, and for Grace if the replica failed.
func (r *replica) absences(term *store.Term, known map[string]absence, linger time.Duration) map[string]absence {
	absent := map[string]absence{}
	r.store.Read(func(v *store.View) {
		for name, node := range v.Nodes() {
			if node.Down || r.present(term, v, node) {
				continue
			}
			a, ok := known[name]
			if !ok || a.stream != node.Stream {
				wait := r.config.Grace
				if node.Replica == 0 {
					wait = linger
				}
				a = absence{stream: node.Stream, deadline: time.Now().Add(wait)}
			}
			absent[name] = a
		}
	})
	return absent
}

func (r *replica) present(term *store.Term, v *store.View, node store.Node) bool {
	if node.Replica == term.Replica {
		return r.streams.of(node) != nil
	}
	return v.Connected(node)
}

// expire marks nodes down, but for those that have come back or that a peer hears.
func (r *replica) expire(term *store.Term, due map[string]absence) error {
	if len(due) == 0 {
		return nil
	}
	var unheard []string
	r.store.Read(func(v *store.View) {
		verdicts := r.verdicts(term, v, due)
		for name := range due {
			if !r.heard(term, v, name, verdicts[name]) {
				unheard = append(unheard, name)
			}
		}
	})
	var updates errgroup.Group
	updates.SetLimit(expiriesAtOnce)
	for _, name := range unheard {
		updates.Go(func() error {
			return r.store.Update(term, func(tx *store.Txn) error {
				if node, known := tx.Node(name); known && !node.Down && node.Stream == due[name].stream {
					markDown(tx, &node, "neither a controller nor a peer hears from its agent; "+cmp.Or(node.Reason, "it did not return after an outage of its controller"))
					tx.PutNode(node)
				}
				return nil
			})
		})
	}
	return updates.Wait()
}

// verdicts returns, by suspect and then by witness, whether the agents that are
// present hear it in its present absence.
func (r *replica) verdicts(term *store.Term, v *store.View, suspects map[string]absence) map[string]map[string]bool {
	verdicts := map[string]map[string]bool{}
	for name, found := range findings.All(v) {
		for _, verdict := range found.GetVerdicts() {
			suspect := verdict.GetNode()
			witness, _ := v.Node(name)
			if a, ok := suspects[suspect]; !ok || a.stream != verdict.GetAbsence() ||
				witness.Incarnation != found.GetIncarnation() || !r.present(term, v, witness) {
				continue
			}
			if verdicts[suspect] == nil {
				verdicts[suspect] = map[string]bool{}
			}
			verdicts[suspect][name] = verdict.GetHeard()
		}
	}
	return verdicts
}

// heard reports whether a peer that is present hears a node. Until a peer has
// given its verdict, a session that it has reported up stands for one.
func (r *replica) heard(term *store.Term, v *store.View, name string, verdicts map[string]bool) bool {
	for _, heard := range verdicts {
		if heard {
			return true
		}
	}
	node, _ := v.Node(name)
	for peerName, session := range v.Sessions(name) {
		own, other := session.From(name)
		peer, _ := v.Node(peerName)
		if _, spoke := verdicts[peerName]; !spoke && session.Live() && other.Up && own.Incarnation == node.Incarnation && r.present(term, v, peer) {
			return true
		}
	}
	return false
}
