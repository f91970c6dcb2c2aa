package uplink

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// LookupNode returns a member of the fabric, up or down. It fails with
// fault.UnknownNode, with fault.Unreachable if no controller answers within two
// seconds, or with the error of ctx.
func (u *Uplink) LookupNode(ctx context.Context, name string) (*weftv1.Node, error) {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := u.client.LookupNode(bounded, &weftv1.LookupNodeRequest{Name: name}, grpc.WaitForReady(true))
	if status.Code(err) == codes.NotFound {
		return nil, fault.New(fault.UnknownNode, "%s", status.Convert(err).Message()).At(name)
	}
	return response.GetNode(), u.lookupError(ctx, "finding node "+name, err)
}

// LookupName returns the nodes that publish a name, in order; none is no error.
// It fails with fault.Unreachable if no controller answers within two seconds,
// or with the error of ctx.
func (u *Uplink) LookupName(ctx context.Context, kind weftv1.EntryKind, namespace, name string) ([]string, error) {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := u.client.LookupName(bounded, &weftv1.LookupNameRequest{Kind: kind, Namespace: namespace, Name: name}, grpc.WaitForReady(true))
	return response.GetNodes(), u.lookupError(ctx, "finding "+name+" without its node", err)
}

func (u *Uplink) lookupError(ctx context.Context, purpose string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case status.Code(err) == codes.InvalidArgument:
		return fault.New(fault.Invalid, "%s", status.Convert(err).Message())
	default:
		return u.unreachable(purpose, status.Convert(err).Message())
	}
}

func (u *Uplink) unreachable(purpose, cause string) *fault.Error {
	return fault.New(fault.Unreachable, "%s needs a controller, and none answers (%s): check that one runs at %s",
		purpose, cause, strings.Join(u.config.Controllers, " or "))
}
