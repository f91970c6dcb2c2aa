package controller

import (
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
)

// trimEvery lets the events that are due pile up, to be deleted in one write.
const trimEvery = 250 * time.Millisecond

func init() { onElectedReplica((*replica).trimHistory) }

// trimHistory keeps the event history to its length until the term ends.
func (r *replica) trimHistory(term *store.Term) {
	ticker := time.NewTicker(trimEvery)
	defer ticker.Stop()
	for {
		select {
		case <-term.Done():
			return
		case <-ticker.C:
		}
		if err := r.store.TrimHistory(term, r.config.EventHistory); err != nil && term.Err() == nil {
			r.config.Log.Warn("the event history could not be trimmed; trying again", "error", err)
		}
	}
}
