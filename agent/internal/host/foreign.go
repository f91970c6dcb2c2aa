package host

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

// To a caller of another namespace, a name that does not admit it is the same as
// one that does not exist: it gets the same error, after the same waits.

func (k key) foreignTo(caller access.Identity) bool { return k.namespace != caller.Home() }

func notAdmitted(k key, caller access.Identity) *fault.Error {
	return fault.New(fault.Permission, "namespace %q has no %s %q that admits %v: check the name, and have its owner add a rule with namespace= or serviceaccount=", k.namespace, k.kind, k.name, caller)
}

// visible returns the publication of a name, if the caller may know of it. One
// that follows a publication by its random id knows already.
func (r *registry) visible(k key, caller access.Identity, follow uint64) *publication {
	p := r.published[k]
	if p != nil && k.foreignTo(caller) && p.id != follow && p.list.Grants(caller) == access.None {
		return nil
	}
	return p
}

// restoring reports whether a name may be about to come back after a restart. A
// kept name has no access list, so for another namespace any name at all counts.
func (r *registry) restoring(k key, caller access.Identity) bool {
	if k.foreignTo(caller) {
		return len(r.kept) > 0 && time.Since(r.started) < restoreTimeout
	}
	_, kept := r.keptFor(k)
	return kept
}

// connectForeign connects to a name of another namespace on the first node that
// lets the client, starting with this one. Why a node did not is withheld, since
// any reason would show that the directory lists the name.
func (c *client) connectForeign(ctx context.Context, k key, target local.Target, connect connector) (*local.Grant, []*os.File, error) {
	var files []*os.File
	retries := connectRetries(target.Wait)
	target.Wait = false
	try := func(node string) (grant *local.Grant, err error) {
		target.Node = node
		grant, files, err = connect(ctx, target)
		return grant, err
	}
	grant, err := backoff.Retry(ctx, func() (*local.Grant, error) {
		// This node is asked whether or not it has the name, so its reasons tell nothing.
		if grant, err := try(c.identity.Node); err == nil {
			return grant, nil
		} else if !fault.Has(err, fault.Permission) {
			return nil, backoff.Permanent(err)
		}
		nodes, err := c.host.config.Fabric.Locate(ctx, k.kind, k.namespace, k.name)
		if err != nil {
			return nil, err
		}
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == c.identity.Node })
		nodes = nodes[:min(len(nodes), maxCandidates)]
		if len(nodes) > 1 {
			nodes, _ = c.host.answering(ctx, nodes)
		}
		for _, node := range nodes {
			if grant, err := try(node); err == nil {
				return grant, nil
			}
		}
		return nil, notAdmitted(k, c.identity)
	}, retries...)
	return grant, files, err
}
