package port

import (
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
)

// threeRings is a Budget with room for three mappings.
type threeRings struct{ used atomic.Int64 }

func (b *threeRings) Take(c Cost) error {
	if b.used.Load()+c.Mappings > 3 {
		return fault.New(fault.Limit, "no room")
	}
	b.used.Add(c.Mappings)
	return nil
}

func (b *threeRings) Give(c Cost) { b.used.Add(-c.Mappings) }
func (b *threeRings) Close()      { b.used.Store(0) }

func TestARingIsChargedUntilItsReaderHasLeftIt(t *testing.T) {
	dialer, acceptor := pair(t)
	budget := new(threeRings)
	dialer.mu.Lock()
	dialer.budget = budget
	dialer.mu.Unlock()
	for round, room := range []int{3, 2, 2} {
		for i := range room + 1 {
			if err := dialer.Tx(Requests).Resize(ring.MinCells); (i == room) != fault.Has(err, fault.Limit) {
				t.Fatalf("round %d, resize %d ahead of the reader: got %v, want room for %d", round, i, err, room)
			}
		}
		for range room {
			if kind, _, _ := acceptor.Rx(Requests).Peek(); kind != Resized {
				t.Fatalf("the reader found a record of kind %d", kind)
			}
		}
	}
	if dialer.Discard(errPeerGone); budget.used.Load() != 0 {
		t.Error("a released port is still charged")
	}
}
