package controller

import (
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
)

// trimEvery lets the events that are due pile up, to be deleted in one write.
const trimEvery = 250 * time.Millisecond

// trimHistory cuts the event history to its length.
func (r *replica) trimHistory(term *store.Term) error {
	return r.store.TrimHistory(term, r.config.EventHistory)
}
