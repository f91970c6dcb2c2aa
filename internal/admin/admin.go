// Package admin is an operator's client of the controller.
package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	pageTimeout = 10 * time.Second
)

// Client is safe for concurrent use. Its errors state a cause and a remedy.
type Client struct {
	conn      *grpc.ClientConn
	api       weftv1.FabricServiceClient
	addresses string
}

// Dial returns a client of whichever replica answers. It connects on first use.
func Dial(addresses []string, credentialsDir string) (*Client, error) {
	identity, err := pki.Load(credentialsDir)
	if err != nil {
		return nil, err
	}
	return DialAs(addresses, identity)
}

// DialAs is [Dial] with credentials that are in memory.
func DialAs(addresses []string, identity *pki.Credentials) (*Client, error) {
	if err := identity.CheckExpiry(); err != nil {
		return nil, fmt.Errorf("%w: issue a new one", err)
	}
	conn, err := replicas.Dial(addresses, identity.ClientTLS(pki.HasRole(pki.RoleController)))
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, api: weftv1.NewFabricServiceClient(conn), addresses: strings.Join(addresses, ", ")}, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// call makes one unary call with a time limit, and explains its failure.
func call[Request, Response any](ctx context.Context, c *Client, method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	response, err := method(ctx, request)
	if err != nil {
		return response, c.explain(err)
	}
	return response, nil
}

func pages[T interface{ ProtoMessage() }](ctx context.Context, c *Client, fetch func(context.Context, string) ([]T, string, error)) ([]T, error) {
	var all []T
	for token := ""; ; {
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		items, next, err := fetch(pageCtx, token)
		cancel()
		if err != nil {
			return nil, c.explain(err)
		}
		all = append(all, items...)
		if token = next; token == "" {
			return all, nil
		}
	}
}

func (c *Client) explain(err error) error {
	s := status.Convert(err)
	switch s.Code() {
	case codes.Unavailable, codes.DeadlineExceeded:
		return fmt.Errorf("no answer from the controller at %s (%s): check that it runs, and that --controller and --credentials are of one fabric; weft doctor can tell", c.addresses, s.Message())
	case codes.PermissionDenied, codes.Unauthenticated:
		return fmt.Errorf("the controller refused these credentials (%s): give --credentials an admin's or, only to read, a viewer's", s.Message())
	case codes.Unimplemented:
		return fmt.Errorf("%s does not know this call (%s): give --controller the port of the controller's --listen, not the dashboard's, or upgrade the controller", c.addresses, s.Message())
	default:
		return fmt.Errorf("the controller at %s: %s", c.addresses, s.Message())
	}
}
