package controller

import (
	"sync"

	"github.com/weftfabric/weft/controller/internal/store"
)

// duty is background work. It is started at each term, and returns once the term
// has ended, or sooner.
type duty func(r *replica, term *store.Term)

// These are written only by init functions.
var (
	preparations  []func(*replica)
	replicaDuties []duty
	electedDuties []duty
)

// onStart has prepare called once a replica has its store, before its first term.
func onStart(prepare func(*replica)) { preparations = append(preparations, prepare) }

// onEveryReplica registers a duty that every replica does.
func onEveryReplica(d duty) { replicaDuties = append(replicaDuties, d) }

// onElectedReplica registers a duty that only the elected replica does. One that
// was stopped learns late that it has been replaced, so the duty's transactions
// must still depend on what they read.
func onElectedReplica(d duty) { electedDuties = append(electedDuties, d) }

// doDuties returns when the term and all of its duties have ended.
func (r *replica) doDuties(term *store.Term) {
	var running sync.WaitGroup
	start := func(duties []duty) {
		for _, d := range duties {
			running.Go(func() { d(r, term) })
		}
	}
	running.Go(func() { r.tend(term) })
	start(replicaDuties)
	if r.store.Campaign(term) == nil {
		r.config.Log.Debug("elected", "replica", term.Replica)
		start(electedDuties)
	}
	<-term.Done()
	running.Wait()
}
