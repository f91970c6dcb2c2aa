package host

import (
	"context"
	"encoding/json"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Tracer is a Fabric that can tell how a node is reached.
type Tracer interface {
	// Trace returns JSON, which the client gets as it is.
	Trace(ctx context.Context, node string) (json.RawMessage, error)
}

func (h *Host) trace(ctx context.Context, node string) (json.RawMessage, error) {
	tracer, ok := h.config.Fabric.(Tracer)
	if !ok {
		return nil, fault.New(fault.Version, "this agent cannot trace: upgrade it")
	}
	return tracer.Trace(ctx, node)
}
