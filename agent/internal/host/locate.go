package host

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// directoryLag is how long a name that the directory does not list is looked
// for: it may have been published a moment ago.
const directoryLag = 500 * time.Millisecond

// connector connects to a target whose node is known.
type connector func(context.Context, local.Target) (*local.Grant, []*os.File, error)

// connect finds the target's node if it has none, and connects. A waiting
// target outlasts a node that is down, and a name that moves.
func (c *client) connect(ctx context.Context, target local.Target, connect connector) (*local.Grant, []*os.File, error) {
	k, err := keyOf(target, c.identity)
	if err == nil && target.Node != "" {
		err = names.Check("node", target.Node)
	}
	if err != nil {
		return nil, nil, err
	}
	target.Namespace = k.namespace
	patience := directoryLag
	if target.Wait {
		patience = 0 // no limit
	}
	var files []*os.File
	grant, err := backoff.Retry(ctx, func() (grant *local.Grant, err error) {
		found := target
		if found.Node == "" {
			found.Wait = false
			found.Node, err = c.host.locate(ctx, k)
		}
		if err == nil {
			grant, files, err = connect(ctx, found)
		}
		missing := fault.Has(err, fault.NotFound) && target.Node == ""
		away := fault.Has(err, fault.Unreachable) || fault.Has(err, fault.SessionEnded)
		if err != nil && !missing && (!away || !target.Wait) {
			err = backoff.Permanent(err)
		}
		return grant, err
	}, backoff.WithMaxElapsedTime(patience), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 1.5, MaxInterval: 250 * time.Millisecond,
	}))
	return grant, files, err
}

// locate prefers this node, which needs no controller.
func (h *Host) locate(ctx context.Context, k key) (string, error) {
	if h.registry.has(k) {
		return h.config.Node, nil
	}
	nodes, err := h.config.Fabric.Locate(ctx, k.kind, k.namespace, k.name)
	nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == h.config.Node })
	switch {
	case err != nil:
		return "", err
	case len(nodes) == 0:
		return "", fault.New(fault.NotFound, "no node has a %s %q in namespace %q: check the name with weft segment list, or wait for it", k.kind, k.name, k.namespace)
	case len(nodes) > 1:
		slices.Sort(nodes)
		return "", fault.New(fault.Invalid, "%d nodes have a %s %q, among them %s: name one, as NODE/%[3]s", len(nodes), k.kind, k.name, strings.Join(nodes[:min(len(nodes), 5)], ", "))
	}
	return nodes[0], nil
}
