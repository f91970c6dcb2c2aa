package weft

import (
	"context"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/local"
)

// maxSelectorLabels is the most labels that a node can have.
const maxSelectorLabels = 128

// Selector picks nodes. The zero value picks all, whether up or down.
type Selector struct {
	_ extensible

	// Labels must all be on the node, with these values.
	Labels map[string]string
	// The node must have every trait of Is, and none of Not.
	Is, Not Trait
}

// Trait is something that a node is. Traits combine with |.
type Trait uint32

const (
	// TraitSelf is this client's node.
	TraitSelf Trait = 1 << iota
	// TraitNeighbour is another node that is up, and linked with no relay. A node
	// that has no link to this one now is dialled to find out.
	TraitNeighbour
	// TraitOrigin is the node with the lowest id, even while it is down.
	TraitOrigin
	// TraitCompute is a node not labelled weft/role=relay or weft/role=spare.
	TraitCompute
	// TraitUp is a node that the controller has not marked down.
	TraitUp
)

// Nodes returns the names of the nodes that the selector picks, in order of id.
// It asks the controller.
func (c *Client) Nodes(ctx context.Context, selector Selector) ([]string, error) {
	if len(selector.Labels) > maxSelectorLabels {
		return nil, failure(fault.Limit, "the selector has %d labels: use at most %d", len(selector.Labels), maxSelectorLabels)
	}
	reply, _, err := c.ask(ctx, local.Request{
		Op: local.OpSelect, Selector: &local.Selector{Labels: selector.Labels, Is: local.Traits(selector.Is), Not: local.Traits(selector.Not)},
	})
	return orZero(reply).Nodes, wrap(err, "")
}

// CountNodes returns how many nodes the selector picks.
func (c *Client) CountNodes(ctx context.Context, selector Selector) (int, error) {
	nodes, err := c.Nodes(ctx, selector)
	return len(nodes), err
}
