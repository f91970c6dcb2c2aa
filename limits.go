package weft

import (
	"context"

	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/names"
)

// Limits are the bounds on what a client may ask for. More fields may be added.
type Limits struct {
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

	_ struct{} // literals must name their fields
}

// Limits returns the client's present limits.
func (c *Client) Limits(ctx context.Context) (Limits, error) {
	if err := ctx.Err(); err != nil {
		return Limits{}, err
	}
	if c.ctx.Err() != nil {
		return Limits{}, wrap(errClientClosed, "")
	}
	return Limits{
		SegmentBytes: shm.Room(), NameBytes: names.MaxBytes, Rules: access.MaxRules,
		Words: wire.MaxWords, RequestBytes: maxMediumBytes, Unanswered: maxUnanswered, Handlers: len(Endpoint{}.handlers),
		MinDepth: ring.MinCells, MaxDepth: ring.MaxCells,
	}, nil
}
