package admin

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// RevokeSegment revokes the segment with the entry's node, namespace, name and id.
func (c *Client) RevokeSegment(ctx context.Context, segment *weftv1.Entry) (weftv1.Revocation, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	response, err := weftv1.NewSegmentServiceClient(c.conn).RevokeSegment(ctx, &weftv1.RevokeSegmentRequest{
		Node: segment.GetNode(), Namespace: segment.GetNamespace(), Name: segment.GetName(), Id: segment.GetId(),
	})
	if err == nil {
		return response.GetRevocation(), nil
	}
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetReason() == "REVOCATION_UNCONFIRMED" {
			return weftv1.Revocation_REVOCATION_REQUESTED, errors.New(status.Convert(err).Message())
		}
	}
	return weftv1.Revocation_REVOCATION_UNSPECIFIED, c.explain(err)
}
