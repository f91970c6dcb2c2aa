package admin

import (
	"context"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// CreateToken makes a join token.
func (c *Client) CreateToken(ctx context.Context, request *weftv1.CreateTokenRequest) (*weftv1.CreateTokenResponse, error) {
	return call(ctx, c, weftv1.NewIdentityServiceClient(c.conn).CreateToken, request)
}

// Tokens lists the join tokens that have not expired, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]*weftv1.Token, error) {
	response, err := call(ctx, c, weftv1.NewIdentityServiceClient(c.conn).ListTokens, &weftv1.ListTokensRequest{})
	return response.GetTokens(), err
}

// RevokeToken deletes a join token.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	_, err := call(ctx, c, weftv1.NewIdentityServiceClient(c.conn).RevokeToken, &weftv1.RevokeTokenRequest{Id: id})
	return err
}
