package uplink

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxJoins bounds the joins that wait at one time. Each takes one of the 1,024
// streams that a controller allows a connection, and other calls need some.
const maxJoins = 512

// joinRefusals are the answers that another attempt would get again.
var joinRefusals = map[codes.Code]fault.Code{
	codes.InvalidArgument:    fault.Invalid,
	codes.FailedPrecondition: fault.Mismatch,
	codes.AlreadyExists:      fault.NameTaken,
	codes.ResourceExhausted:  fault.Limit,
	codes.Unimplemented:      fault.Version,
}

// JoinGroup waits until a group is full. It fails with fault.Unreachable if no
// controller gives it a place in a few seconds; after that it outlasts them.
// When ctx ends it waits up to two seconds for the place to be freed.
func (u *Uplink) JoinGroup(ctx context.Context, request *weftv1.JoinGroupRequest) (*weftv1.JoinGroupResponse, error) {
	defer u.joins.Add(-1)
	if u.joins.Add(1) > maxJoins {
		return nil, fault.New(fault.Limit, "%d clients of this node are waiting for their groups: try again once some have formed", maxJoins)
	}
	began, placed := time.Now(), false
	return backoff.Retry(ctx, func() (*weftv1.JoinGroupResponse, error) {
		roster, err := u.holdPlace(ctx, request, &placed)
		switch code, refused := joinRefusals[status.Code(err)]; {
		case refused:
			return nil, backoff.Permanent(fault.New(code, "cannot join group %q: %s", request.GetName(), status.Convert(err).Message()))
		case err != nil && !placed && time.Since(began) >= patience:
			return nil, backoff.Permanent(u.lookupError(ctx, "joining group "+request.GetName(), err))
		}
		return roster, err
	}, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: retryFirst, RandomizationFactor: 0.3, Multiplier: 1.6, MaxInterval: retryCap,
	}))
}

// holdPlace runs one stream, and sets placed if it gets a place.
func (u *Uplink) holdPlace(ctx context.Context, request *weftv1.JoinGroupRequest, placed *bool) (*weftv1.JoinGroupResponse, error) {
	streamCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(patience, cancel) })()
	s, err := u.client.JoinGroup(streamCtx)
	if err != nil {
		return nil, err
	}
	_ = s.Send(request) // a failure shows in Recv
	defer context.AfterFunc(ctx, func() { _ = s.CloseSend() })()
	silence := time.AfterFunc(silenceLimit, cancel)
	_, err = s.Recv()
	if silence.Stop(); err != nil {
		return nil, err
	}
	*placed = true
	return s.Recv()
}

// SelectNodes returns the nodes that have the labels, in order of id. It fails
// as LookupName does.
func (u *Uplink) SelectNodes(ctx context.Context, labels map[string]string) ([]*weftv1.SelectedNode, error) {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := u.client.SelectNodes(bounded, &weftv1.SelectNodesRequest{Labels: labels}, grpc.WaitForReady(true))
	return response.GetNodes(), u.lookupError(ctx, "selecting nodes", err)
}
