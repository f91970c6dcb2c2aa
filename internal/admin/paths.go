package admin

import (
	"context"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Paths lists what probes last found: all, or those from or to one node.
func (c *Client) Paths(ctx context.Context, node string) ([]*weftv1.PathStatus, error) {
	return pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.PathStatus, string, error) {
		page, err := weftv1.NewDiagnosisServiceClient(c.conn).ListPaths(ctx, &weftv1.ListPathsRequest{PageToken: token, Node: node})
		return page.GetPaths(), page.GetNextPageToken(), err
	})
}

// Sweep has every agent probe its sample now, and returns once Paths shows it.
func (c *Client) Sweep(ctx context.Context) (*weftv1.SweepResponse, error) {
	return call(ctx, c, weftv1.NewDiagnosisServiceClient(c.conn).Sweep, &weftv1.SweepRequest{})
}
