package host

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

const (
	// directoryLag is how long the directory is asked again when it lists a name
	// on no node, on the wrong one or on several: the name may just have moved.
	directoryLag = 500 * time.Millisecond
	// Of up to maxCandidates nodes listed for a name, those are passed over that
	// do not answer within candidateTimeout.
	maxCandidates    = 5
	candidateTimeout = 2 * time.Second
)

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
	if target.Node == "" && k.foreignTo(c.identity) {
		return c.connectForeign(ctx, k, target, connect)
	}
	var files []*os.File
	var ambiguousSince time.Time
	grant, err := backoff.Retry(ctx, func() (grant *local.Grant, err error) {
		found, nodes := target, []string{target.Node}
		if target.Node == "" {
			found.Wait = false
			nodes, err = c.host.locate(ctx, k)
		}
		if len(nodes) > 1 {
			if ambiguousSince.IsZero() {
				ambiguousSince = time.Now()
			} else if time.Since(ambiguousSince) > directoryLag {
				return nil, backoff.Permanent(ambiguous(k, nodes))
			}
			return nil, ambiguous(k, nodes)
		}
		if ambiguousSince = (time.Time{}); err == nil {
			found.Node = nodes[0]
			grant, files, err = connect(ctx, found)
		}
		away := fault.Has(err, fault.Unreachable) || fault.Has(err, fault.SessionEnded)
		moved := target.Node == "" && (away || fault.Has(err, fault.NotFound))
		if err != nil && !moved && (!away || !target.Wait) {
			err = backoff.Permanent(err)
		}
		return grant, err
	}, connectRetries(target.Wait)...)
	return grant, files, err
}

func connectRetries(wait bool) []backoff.RetryOption {
	patience := directoryLag
	if wait {
		patience = 0 // no limit
	}
	return []backoff.RetryOption{backoff.WithMaxElapsedTime(patience), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 1.5, MaxInterval: 250 * time.Millisecond,
	})}
}

// locate returns the nodes that have a name, at least one. It prefers this node,
// which needs no controller.
func (h *Host) locate(ctx context.Context, k key) ([]string, error) {
	if h.registry.has(k) {
		return []string{h.config.Node}, nil
	}
	nodes, err := h.config.Fabric.Locate(ctx, k.kind, k.namespace, k.name)
	nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == h.config.Node })
	switch {
	case err != nil:
		return nil, err
	case len(nodes) == 0:
		return nil, fault.New(fault.NotFound, "no node has the %s %q in namespace %q: check the name with weft segment list, or wait for it", k.kind, k.name, k.namespace)
	case len(nodes) > 1 && len(nodes) <= maxCandidates:
		return h.answering(ctx, nodes)
	}
	return nodes, nil
}

// answering leaves out the nodes that do not answer a ping, and fails if none
// does. The directory lists a dead host's names until the node counts as down.
func (h *Host) answering(ctx context.Context, nodes []string) (live []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, candidateTimeout)
	defer cancel()
	failures := make([]error, len(nodes))
	var pings sync.WaitGroup
	for i, node := range nodes {
		pings.Go(func() { _, failures[i] = h.config.Fabric.Ping(ctx, node) })
	}
	pings.Wait()
	for i, node := range nodes {
		if failures[i] == nil {
			live = append(live, node)
		}
	}
	if len(live) == 0 {
		return nil, fault.New(fault.Unreachable, "none of the nodes that had the name answers (%s): check them with weft node list", strings.Join(nodes, ", "))
	}
	return live, nil
}

func ambiguous(k key, nodes []string) error {
	slices.Sort(nodes)
	return fault.New(fault.Invalid, "%d nodes have the %s %q, among them %s: name one, as NODE/%[3]s", len(nodes), k.kind, k.name, strings.Join(nodes[:min(len(nodes), maxCandidates)], ", "))
}
