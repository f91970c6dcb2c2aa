package weft

import (
	"testing"

	"github.com/weftfabric/weft/internal/barrier"
	"github.com/weftfabric/weft/internal/local"
)

// The package converts these by value, so the inner ones must follow its own.
func TestInnerConstantsAgree(t *testing.T) {
	for trait, inner := range map[Trait]local.Traits{
		TraitSelf: local.Self, TraitNeighbour: local.Neighbour, TraitOrigin: local.Origin, TraitCompute: local.Compute, TraitUp: local.Up,
	} {
		if local.Traits(trait) != inner {
			t.Errorf("trait %d is %d to the agent", trait, inner)
		}
	}
	for name, inner := range map[BarrierName]barrier.Name{BarrierAnonymous: barrier.Anonymous, BarrierMismatch: barrier.Mismatch} {
		if barrier.Name(name) != inner {
			t.Errorf("barrier name %v is %d in the protocol", name, inner)
		}
	}
}
