package host

import (
	"context"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// Coordinator is the part of the Fabric that forms groups and lists nodes.
type Coordinator interface {
	Router
	// JoinGroup waits until the group is full. If ctx ends, it frees the place
	// before it returns.
	JoinGroup(ctx context.Context, namespace, name string, join *local.Join) (*local.Roster, error)
	// Nodes returns the nodes that have the labels, in order of id.
	Nodes(ctx context.Context, labels map[string]string) ([]Node, error)
}

// Node is a member of the fabric. The Host adds the traits local.Self and local.Neighbour.
type Node struct {
	Name   string
	Traits local.Traits
}

// joinGroup joins a group of the client's own namespace.
func (c *client) joinGroup(ctx context.Context, request *local.Request) (*local.Roster, error) {
	if request.Join == nil {
		return nil, fault.New(fault.Invalid, "a request to join needs a size and a member")
	}
	if err := names.Check("group", request.Name); err != nil {
		return nil, err
	}
	return c.host.config.Fabric.JoinGroup(ctx, c.identity.Home(), request.Name, request.Join)
}

func (h *Host) selectNodes(ctx context.Context, selector *local.Selector) (picked []string, err error) {
	if selector == nil {
		selector = &local.Selector{}
	}
	if unknown := (selector.Is | selector.Not) &^ local.AllTraits; unknown != 0 {
		return nil, fault.New(fault.Invalid, "this agent knows no trait %#x: check the selector, or upgrade the agent", unknown)
	}
	nodes, err := h.config.Fabric.Nodes(ctx, selector.Labels)
	// Finding neighbours takes dials, so the other traits narrow the list first.
	is, not := selector.Is&^local.Neighbour, selector.Not&^local.Neighbour
	var matching []Node
	for _, node := range nodes {
		if node.Name == h.config.Node {
			node.Traits |= local.Self
		}
		if node.Traits&is == is && node.Traits&not == 0 && selector.Is&selector.Not == 0 {
			matching = append(matching, node)
		}
	}
	if err == nil && (selector.Is|selector.Not)&local.Neighbour != 0 {
		matching, err = h.keepNeighbours(ctx, matching, selector.Is&local.Neighbour != 0)
	}
	for _, node := range matching {
		picked = append(picked, node.Name)
	}
	return picked, err
}
