package controller

import (
	"sync"
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
)

// doDuties does a term's background work, and returns when the term and all of
// that have ended.
func (r *replica) doDuties(term *store.Term) {
	var running sync.WaitGroup
	every := func(interval time.Duration, what string, do func(*store.Term) error) {
		running.Go(func() { r.repeat(term, interval, what, do) })
	}
	running.Go(func() { r.tend(term) })
	running.Go(func() { r.configure(term) })
	running.Go(func() { r.keepFellows(term) })
	every(auditFlushEvery, "store refusals", r.flushRefusals)

	// A replica that was stopped learns late that another has been elected, so
	// these duties' transactions must still depend on what they read.
	if r.store.Campaign(term) == nil {
		r.config.Log.Debug("elected", "replica", term.Replica)
		every(trimEvery, "trim the event history", r.trimHistory)
		every(tokenSweepEvery, "delete expired tokens", r.sweepTokens)
		every(tokenSweepEvery, "delete expired sign-ins", r.sweepSignIns)
		every(forgetEvery, "delete the findings of removed nodes", r.forgetFindings)
		every(forgetEvery, "delete the revocations of removed nodes", r.forgetRevocations)
		if r.cluster != nil {
			every(r.config.Kubernetes.Poll, "take out nodes that left the cluster", r.followCluster)
		}
	}
	<-term.Done()
	running.Wait()
}

// repeat does a duty at intervals until the term ends.
func (r *replica) repeat(term *store.Term, interval time.Duration, what string, do func(*store.Term) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-term.Done():
			return
		case <-ticker.C:
		}
		if err := do(term); err != nil && term.Err() == nil {
			r.config.Log.Warn("a duty failed; trying again later", "duty", what, "error", err)
		}
	}
}
