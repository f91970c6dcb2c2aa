package mux

import (
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
)

// purse is a port.Budget of so many bytes.
type purse struct {
	left   atomic.Int64
	closed atomic.Bool
}

func (p *purse) Take(c port.Cost) error {
	if p.left.Load() < c.Allocated {
		return fault.New(fault.Limit, "the purse is empty")
	}
	p.left.Add(-c.Allocated)
	return nil
}

func (p *purse) Give(c port.Cost) { p.left.Add(c.Allocated) }
func (p *purse) Close()           { p.closed.Store(true) }

func TestPutsToAPausedSegmentAreBounded(t *testing.T) {
	t.Parallel()
	const putBytes = 1000
	for name, room := range map[string]struct{ budget, session int }{
		"by the budget":  {2 * putBytes, maxHeldBytes},
		"by the session": {maxHeldBytes, 2 * putBytes},
	} {
		t.Run(name, func(t *testing.T) {
			f, mem, budget := newFake(t), segment(t, 1, putBytes), new(purse)
			budget.left.Store(int64(room.budget))
			heldByOthers := maxHeldBytes - room.session
			f.agent.call(func() { f.agent.heldBytes = heldByOthers })
			id, served := f.openImport(mem, true)
			served.Charge(budget)
			fill := func() {
				served.Pause()
				for seed := range uint64(3) {
					f.send(opFrame(id, operation{kind: opPut, length: putBytes}), frame(frameData, 0, id, noise(seed, putBytes)))
				}
				f.agent.await("three puts wait", func() bool { return served.backlog.len() == 3 && served.expected() == 0 })
			}
			fill()
			served.Serve(mem, true)
			f.expect(frameDone)
			f.expect(frameDone)
			if err := f.expectFault(frameFailed); err.Code != fault.Limit || err.Uncertain {
				t.Errorf("the third put got %+v, want a certain refusal", err)
			}
			fill()
			f.send(frame(frameClose, 0, id, errRevoked.Append(nil)))
			receive(f.agent, served.Done())
			f.agent.await("nothing is held", func() bool { return f.agent.heldBytes == heldByOthers })
			if budget.left.Load() != int64(room.budget) || !budget.closed.Load() {
				t.Errorf("the budget has %d of %d bytes back, and closed is %v", budget.left.Load(), room.budget, budget.closed.Load())
			}
		})
	}
}
