package admin

import (
	"context"
	"slices"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// CreateToken makes a join token.
func (c *Client) CreateToken(ctx context.Context, request *weftv1.CreateTokenRequest) (*weftv1.CreateTokenResponse, error) {
	return call(ctx, c, weftv1.NewIdentityServiceClient(c.conn).CreateToken, request)
}

// Tokens lists the join tokens that have not expired, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]*weftv1.Token, error) {
	tokens, err := pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.Token, string, error) {
		page, err := weftv1.NewIdentityServiceClient(c.conn).ListTokens(ctx, &weftv1.ListTokensRequest{PageToken: token})
		return page.GetTokens(), page.GetNextPageToken(), err
	})
	slices.SortFunc(tokens, func(a, b *weftv1.Token) int { return a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()) })
	return tokens, err
}

// RevokeToken deletes a join token.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	_, err := call(ctx, c, weftv1.NewIdentityServiceClient(c.conn).RevokeToken, &weftv1.RevokeTokenRequest{Id: id})
	return err
}
