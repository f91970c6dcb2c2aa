package mux

import (
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
)

// maxHeldBytes bounds the puts of a whole session that wait to be written.
const maxHeldBytes = 64 * maxFlightBytes

// Charge has the puts that arrive while the import is paused charged to budget,
// which is closed when the import ends. Call it within AcceptImport.
func (s *Served) Charge(budget port.Budget) {
	if !s.m.call(func() {
		if s.budget = budget; s.ended {
			budget.Close()
		}
	}) {
		budget.Close()
	}
}

// hold makes room for a put that cannot be written yet, or refuses it. One that
// only waits behind a get is ordinary traffic, and the budget is not asked.
func (s *Served) hold(t *task) {
	if s.m.heldBytes+t.length > maxHeldBytes {
		t.refuse(fault.New(fault.Limit, "the session has its limit of %d bytes of puts waiting for their segments: try again", maxHeldBytes))
		return
	}
	if s.mem == nil && s.budget != nil {
		if err := s.budget.Take(port.Cost{Allocated: int64(t.length)}); err != nil {
			t.refuse(fault.From(err))
			return
		}
		t.charged = true
	}
	s.m.heldBytes += t.length
	t.held = make([]byte, t.length)
}

// drop undoes hold.
func (s *Served) drop(t *task) {
	s.m.heldBytes -= len(t.held)
	if t.charged {
		s.budget.Give(port.Cost{Allocated: int64(t.length)})
	}
}
