package admin

import (
	"context"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// CreateSignIn makes a bearer token and a link to the dashboard.
func (c *Client) CreateSignIn(ctx context.Context, request *weftv1.CreateSignInRequest) (*weftv1.CreateSignInResponse, error) {
	return call(ctx, c, weftv1.NewSignInServiceClient(c.conn).CreateSignIn, request)
}

// SignIns lists the sign-ins that have not expired.
func (c *Client) SignIns(ctx context.Context) ([]*weftv1.SignIn, error) {
	return pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.SignIn, string, error) {
		page, err := weftv1.NewSignInServiceClient(c.conn).ListSignIns(ctx, &weftv1.ListSignInsRequest{PageToken: token})
		return page.GetSignIns(), page.GetNextPageToken(), err
	})
}

// RevokeSignIn ends a sign-in.
func (c *Client) RevokeSignIn(ctx context.Context, id string) error {
	_, err := call(ctx, c, weftv1.NewSignInServiceClient(c.conn).RevokeSignIn, &weftv1.RevokeSignInRequest{Id: id})
	return err
}
