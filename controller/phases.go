package controller

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A change has no owner. In each phase every replica asks its own agents, and
// stores one tally. Whichever then sees all the tallies, or has waited long
// enough, moves the change on. So a replica's death leaves nothing stuck.

const (
	// agentPatience is how long an agent has to answer a step.
	agentPatience = 2 * time.Second
	// replicaPatience is how long a replica has to store its tally.
	replicaPatience = agentPatience + time.Second
	// phasePoll is how soon a lost lease is noticed, or a failed write repeated.
	phasePoll = 100 * time.Millisecond
)

// tallies is by replica.
var tallies = store.JSONTable[phaseTally]("tallies")

type phaseTally struct {
	Change uint64             `json:"change"`
	Phase  weftv1.ConfigPhase `json:"phase"`
	Tally  tally              `json:"tally"`
}

func replicaKey(term *store.Term) string { return strconv.FormatInt(term.Replica, 10) }

// configure plays this replica's part in every change until the term ends.
func (r *replica) configure(term *store.Term) {
	var before policy
	for term.Err() == nil {
		var now policy
		var moved <-chan struct{}
		r.store.Read(func(v *store.View) {
			now, moved = policyOf(v), changes.Changed(v)
			if before.enabled != nil && before.enabled != now.enabled {
				r.streams.relabel(v, before.enabled, now.enabled)
			}
		})
		before = now
		var retry <-chan time.Time
		if err := r.doPhase(term, now.change, moved); err != nil && term.Err() == nil {
			r.config.Log.Warn("a phase of the configuration failed; trying again", "phase", now.change.Phase, "error", err)
			retry = time.After(phasePoll)
		}
		select {
		case <-term.Done():
		case <-moved:
		case <-retry:
		}
	}
}

// doPhase returns nil once the change has moved on, or has no further to go.
func (r *replica) doPhase(term *store.Term, c change, moved <-chan struct{}) error {
	agentsDue, replicasDue := time.After(agentPatience), time.Now().Add(replicaPatience)
	round := r.streams.ask(c)
	// Also outside an install, which a slow replica may have left half done.
	if c.Phase != phaseStage {
		if err := r.enforce(term); err != nil {
			return err
		}
	}
	if !c.underWay() {
		return nil
	}
	select {
	case <-round.answered:
	case <-agentsDue:
	case <-moved:
		return nil
	case <-term.Done():
		return nil
	}
	own := phaseTally{Change: c.ID, Phase: c.Phase, Tally: round.count()}
	err := r.store.Update(term, func(tx *store.Txn) error {
		tallies.PutFor(tx, term, replicaKey(term), own)
		return nil
	})
	for err == nil {
		var tallied <-chan struct{}
		r.store.Read(func(v *store.View) { tallied = tallies.Changed(v) })
		overdue := time.Now().After(replicasDue)
		err = r.store.Update(term, func(tx *store.Txn) error {
			advance(tx, c, overdue)
			return nil
		})
		select {
		case <-moved:
			return nil
		case <-term.Done():
			return nil
		case <-tallied:
		case <-time.After(phasePoll):
		}
	}
	return err
}

// advance moves a change to its next phase, if it is still in this one and every
// replica has stored its tally or is overdue.
func advance(tx *store.Txn, c change, overdue bool) {
	p := readPolicy(tx)
	if p.change.ID != c.ID || p.change.Phase != c.Phase {
		return
	}
	var sum tally
	var heard []string
	for replica := range tx.View().Replicas() {
		if t, _ := tallies.Get(tx.View(), replica); t.Change == c.ID && t.Phase == c.Phase {
			sum.add(t.Tally)
			heard = append(heard, replica)
		} else if !overdue {
			return
		}
	}
	// A lone controller's successor has no agents yet, and would pass anything.
	if c.Phase == phaseStage && !slices.Contains(heard, c.Origin) {
		sum.refuse("the controller that began the change stopped: try again")
	}
	switch {
	case c.Phase == phaseStage && sum.Refused > 0:
		c.Phase = phaseRolledBack
		revisions.Remove(tx, nextKey)
	case c.Phase == phaseStage:
		c.Phase = phaseInstall
	case c.Phase == phaseInstall:
		c.Phase = phaseEnable
		revisions.Put(tx, previousKey, p.enabled)
		revisions.Put(tx, enabledKey, p.next)
		revisions.Remove(tx, nextKey)
		tx.Record(&weftv1.Event{
			Type: weftv1.EventType_EVENT_TYPE_CONFIG, Time: timestamppb.Now(), Revision: p.next.Config().GetRevision(), Reason: c.Cause,
		})
	default:
		c.Phase = phaseDone
	}
	c.Tally = sum
	changes.Put(tx, latestKey, c)
}
