package admin

import (
	"context"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Status returns the fabric's counts, and what needs attention.
func (c *Client) Status(ctx context.Context) (*weftv1.GetStatusResponse, error) {
	return call(ctx, c, weftv1.NewStatusServiceClient(c.conn).GetStatus, &weftv1.GetStatusRequest{})
}
