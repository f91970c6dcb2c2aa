package host

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
)

// maxNeighbourProbes bounds the nodes that one selector dials at a time.
const maxNeighbourProbes = 64

// Router is the part of the Fabric that tells direct links from relayed ones.
type Router interface {
	// Direct fails if the session of an epoch goes through a relay. Otherwise it
	// returns a channel that is closed when the session next moves to one.
	Direct(ctx context.Context, node string, epoch uint64) (relayed <-chan struct{}, err error)
	// Neighbour reports whether another node is reached with no relay.
	Neighbour(ctx context.Context, node string) bool
}

// checkRoute returns a nil channel if the target may take any route.
func (h *Host) checkRoute(ctx context.Context, target local.Target, epoch uint64) (relayed <-chan struct{}, err error) {
	if !target.NoRelay || target.Node == h.config.Node {
		return nil, nil
	}
	return h.config.Fabric.Direct(ctx, target.Node, epoch)
}

func closeWhenRelayed(p *port.Port, node string, relayed <-chan struct{}) {
	select {
	case <-p.Done():
	case <-relayed:
		p.Close(fault.New(fault.Unreachable, "the session has moved to a relay, which NoRelay forbids: connect again once the direct path works").At(node))
	}
}

// keepNeighbours leaves in nodes those that are neighbours or, if want is false,
// those that are not.
func (h *Host) keepNeighbours(ctx context.Context, nodes []Node, want bool) ([]Node, error) {
	var probes errgroup.Group
	probes.SetLimit(maxNeighbourProbes)
	for i, node := range nodes {
		if node.Traits&(local.Up|local.Self) == local.Up {
			probes.Go(func() error {
				if h.config.Fabric.Neighbour(ctx, node.Name) {
					nodes[i].Traits |= local.Neighbour
				}
				return ctx.Err()
			})
		}
	}
	if err := probes.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(node Node) bool { return (node.Traits&local.Neighbour != 0) != want }), nil
}
