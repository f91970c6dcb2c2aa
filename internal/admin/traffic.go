package admin

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Traffic lists the totals of the nodes that are up, and names those of them
// that did not answer.
func (c *Client) Traffic(ctx context.Context) (traffic []*weftv1.Traffic, silent []string, err error) {
	traffic, err = pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.Traffic, string, error) {
		page, err := weftv1.NewInspectServiceClient(c.conn).ListTraffic(ctx, &weftv1.ListTrafficRequest{PageToken: token})
		silent = append(silent, page.GetUnreachable()...)
		return page.GetTraffic(), page.GetNextPageToken(), err
	})
	return traffic, silent, err
}

// InspectNode returns an agent's account of itself.
func (c *Client) InspectNode(ctx context.Context, node string) (*weftv1.InspectNodeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	response, err := weftv1.NewInspectServiceClient(c.conn).InspectNode(ctx, &weftv1.InspectNodeRequest{Node: node})
	switch refusal := status.Convert(err); {
	case err == nil:
		return response, nil
	case refusal.Code() == codes.NotFound, len(refusal.Details()) > 0 && refusal.Code() == codes.Unavailable:
		// Only the controller adds details, so it is the agent that is missing.
		return nil, errors.New(refusal.Message())
	default:
		return nil, c.explain(err)
	}
}
