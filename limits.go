package weft

import (
	"context"

	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// Limits are the bounds on what a client may ask for.
type Limits struct {
	_ extensible

	// SegmentBytes is the largest segment that there is room for now: the least
	// of what the machine and this process's memory cgroups have left. Others
	// allocate too, so [Client.Create] can still fail with [ErrNoMemory].
	SegmentBytes int64
	// NameBytes is the longest name of a node, a segment or an endpoint.
	NameBytes int
	// Rules is the most rules in an access list.
	Rules int
	// Words is the most words in a [Message].
	Words int
	// RequestBytes is the longest body of a [Channel.Request].
	RequestBytes int
	// Unanswered is how many messages on one channel may be owed an answer before
	// the next one waits.
	Unanswered int
	// Handlers is how many message types, from 0 up, can have a [Handler].
	Handlers int
	// MinDepth and MaxDepth bound the depth of a channel or a circuit, in cells.
	MinDepth, MaxDepth int
	// Quotas are what this client's identity may hold of its agent, by name:
	// "connections", "names", "channels", "descriptors", "mappings", "requests",
	// "rate" (requests a second), and in bytes "memory", "mapped" and "exports".
	Quotas map[string]Quota
}

// Quota is a bound that all the clients with one uid, namespace and service
// account share on a node. A call that would pass it fails with [ErrLimit].
type Quota struct {
	_ keyed

	// Limit is how much they may have, and Used how much they have now.
	Limit, Used int64
	// Flag is the option of "weft agent" that sets Limit, without its dashes.
	Flag string
}

// Limits returns the client's present limits. It asks the agent for the quotas.
func (c *Client) Limits(ctx context.Context) (Limits, error) {
	reply, _, err := c.ask(ctx, local.Request{Op: local.OpQuotas})
	if err != nil {
		return Limits{}, wrap(err, "")
	}
	quotas := make(map[string]Quota)
	for _, q := range reply.Quotas {
		quotas[q.Name] = Quota{Limit: q.Limit, Used: q.Used, Flag: q.Flag}
	}
	return Limits{
		SegmentBytes: shm.Room(), NameBytes: names.MaxBytes, Rules: access.MaxRules,
		Words: wire.MaxWords, RequestBytes: maxMediumBytes, Unanswered: maxUnanswered, Handlers: len(Endpoint{}.handlers),
		MinDepth: ring.MinCells, MaxDepth: ring.MaxCells, Quotas: quotas,
	}, nil
}
