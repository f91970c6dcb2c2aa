package controller

import (
	"context"
)

// guard is a replica's defence against callers that are refused.
type guard struct{}

// audit records that the caller in ctx tried an action, which ended with err.
func (r *replica) audit(ctx context.Context, action, target string, err error) {
	id, _ := caller(ctx)
	r.config.Log.Info("audit", "actor", id.String(), "action", action, "target", target, "error", err)
}
