package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// changeTimeout allows for silent agents and replicas, and for changes ahead.
const changeTimeout = time.Minute

// Config returns the enabled configuration, or the one before it.
func (c *Client) Config(ctx context.Context, previous bool) (*weftv1.Configuration, error) {
	response, err := call(ctx, c, weftv1.NewConfigServiceClient(c.conn).GetConfig, &weftv1.GetConfigRequest{Previous: previous})
	return response.GetConfig(), err
}

// ChangeConfig returns once a change is enabled. The error for a bad configuration
// is [fabricconfig.Problems].
func (c *Client) ChangeConfig(ctx context.Context, request *weftv1.ChangeConfigRequest) (*weftv1.ChangeConfigResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	response, err := weftv1.NewConfigServiceClient(c.conn).ChangeConfig(ctx, request)
	refusal := status.Convert(err)
	for _, detail := range refusal.Details() {
		if problems, ok := detail.(*weftv1.ConfigProblems); ok {
			return nil, fabricconfig.Problems(problems.GetProblems())
		}
	}
	switch refusal.Code() {
	case codes.OK:
		return response, nil
	case codes.Aborted, codes.FailedPrecondition, codes.NotFound:
		return nil, errors.New(refusal.Message())
	case codes.Unavailable, codes.DeadlineExceeded:
		return nil, fmt.Errorf("%w; a change that had begun is finished or rolled back without this command", c.explain(err))
	default:
		return nil, c.explain(err)
	}
}

// EndSession ends the live session of two nodes, and returns it.
func (c *Client) EndSession(ctx context.Context, a, b string) (*weftv1.Session, error) {
	response, err := call(ctx, c, weftv1.NewConfigServiceClient(c.conn).EndSession, &weftv1.EndSessionRequest{NodeA: a, NodeB: b})
	return response.GetSession(), err
}
