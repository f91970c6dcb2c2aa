package controller

import (
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
)

const tendEvery = 100 * time.Millisecond

// absence is a node that is up and has no stream.
type absence struct {
	// stream is its last, which tells one absence from the next.
	stream   uint64
	deadline time.Time
}

// tend marks absent nodes down, trims the history and sweeps groups until the
// term ends. Every replica does; the transactions make that safe.
func (r *replica) tend(term *store.Term) {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	// Whoever is absent at the start may only have found no controller.
	absent := r.absences(term, nil, r.config.Grace)
	previous, holdUntil := time.Now(), time.Time{}
	for {
		select {
		case <-term.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		if now.Sub(previous) > r.config.silence() {
			// This process or etcd stood still, so absence proves nothing.
			holdUntil = now.Add(r.config.Grace)
		}
		previous = now
		absent = r.absences(term, absent, r.config.linger())
		var err error
		for name, a := range absent {
			if err == nil && now.After(a.deadline) && now.After(holdUntil) {
				err = r.expire(term, name, a.stream)
			}
		}
		if err == nil {
			err = r.store.TrimHistory(term, r.config.EventHistory)
		}
		if err == nil {
			err = r.sweepGroups(term)
		}
		if err != nil && term.Err() == nil {
			r.config.Log.Warn("upkeep failed; trying again", "error", err)
		}
	}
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

// expire marks a node down, unless it has come back or a peer that is present
// has a link to it.
func (r *replica) expire(term *store.Term, name string, stream uint64) error {
	return r.store.Update(term, func(tx *store.Txn) error {
		node, known := tx.Node(name)
		if !known || node.Down || node.Stream != stream {
			return nil
		}
		for _, session := range tx.View().Sessions(name) {
			own, other := session.From(name)
			peer, _ := tx.View().Node(other.Node)
			if session.Live() && other.Up && own.Incarnation == node.Incarnation && r.present(term, tx.View(), peer) {
				return nil
			}
		}
		markDown(tx, &node, "neither a controller nor a peer hears from its agent")
		tx.PutNode(node)
		return nil
	})
}
