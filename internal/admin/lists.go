package admin

import (
	"context"

	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Nodes lists the members.
func (c *Client) Nodes(ctx context.Context) ([]*weftv1.Node, error) {
	return c.NodesWhere(ctx, &weftv1.ListNodesRequest{})
}

// NodesWhere lists all the members that pass a request's filters.
func (c *Client) NodesWhere(ctx context.Context, filter *weftv1.ListNodesRequest) ([]*weftv1.Node, error) {
	request := proto.CloneOf(filter)
	return pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.Node, string, error) {
		request.PageToken = token
		page, err := c.api.ListNodes(ctx, request)
		return page.GetNodes(), page.GetNextPageToken(), err
	})
}

// Sessions lists the latest session of each pair.
func (c *Client) Sessions(ctx context.Context) ([]*weftv1.Session, error) {
	return c.SessionsWhere(ctx, &weftv1.ListSessionsRequest{})
}

// SessionsWhere lists all the sessions that pass a request's filters.
func (c *Client) SessionsWhere(ctx context.Context, filter *weftv1.ListSessionsRequest) ([]*weftv1.Session, error) {
	request := proto.CloneOf(filter)
	return pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.Session, string, error) {
		request.PageToken = token
		page, err := c.api.ListSessions(ctx, request)
		return page.GetSessions(), page.GetNextPageToken(), err
	})
}

// Entries lists the directory's segments or endpoints.
func (c *Client) Entries(ctx context.Context, kind weftv1.EntryKind) ([]*weftv1.Entry, error) {
	return c.EntriesWhere(ctx, &weftv1.ListSegmentsRequest{Kind: kind})
}

// EntriesWhere lists all the entries that pass a request's filters.
func (c *Client) EntriesWhere(ctx context.Context, filter *weftv1.ListSegmentsRequest) ([]*weftv1.Entry, error) {
	request := proto.CloneOf(filter)
	return pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.Entry, string, error) {
		request.PageToken = token
		page, err := c.api.ListSegments(ctx, request)
		return page.GetEntries(), page.GetNextPageToken(), err
	})
}
