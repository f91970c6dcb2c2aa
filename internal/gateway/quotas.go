package gateway

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/quota"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The gateway's clients live in the agent's process, so what a library client
// would pay for itself is charged to the caller here. Each is the most it takes.
const (
	channelDepth = 1024
	mailboxBytes = 8 << 20
	// stagingBytes is the buffer of an import that an agent serves.
	stagingBytes = 2 << 20
)

var (
	channelCost  = quota.Amounts{quota.Descriptors: 1, quota.Mappings: 1, quota.Memory: 3 * int64(ring.Bytes(channelDepth))}
	inboundCost  = quota.Amounts{quota.Descriptors: 1, quota.Mappings: 1, quota.Memory: wire.MaxPartedBytes}
	importCost   = quota.Amounts{quota.Descriptors: 4, quota.Mappings: 3, quota.Memory: stagingBytes}
	endpointCost = quota.Amounts{quota.Memory: mailboxBytes}
	streamCost   = quota.Amounts{quota.Requests: 1, quota.Memory: pieceBytes}
)

// take is Account.Take with an error for a gRPC client.
func (s *service) take(cost quota.Amounts) (*quota.Hold, error) {
	hold, err := s.account.Take(cost)
	return hold, refusalOf(err)
}

func refusalOf(err error) error {
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return refuse(weft.ErrLimit, "%v", refusal).at(refusal.Node)
	}
	return err
}

// admit counts a call against the caller's quotas.
func (s *service) admit(ctx context.Context, cost quota.Amounts) (*quota.Hold, error) {
	if s.refusal != nil {
		return nil, s.refusal
	}
	if err := s.account.Pace(ctx); err != nil {
		return nil, refusalOf(err)
	}
	return s.take(cost)
}

func (s *service) admitUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if info.FullMethod == weftv1.AgentService_Release_FullMethodName && s.refusal == nil {
		_ = s.account.Pace(ctx) // giving back is never refused
		return handler(ctx, request)
	}
	hold, err := s.admit(ctx, quota.Amounts{quota.Requests: 1, quota.Memory: int64(proto.Size(request.(proto.Message)))})
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	return handler(ctx, request)
}

func (s *service) admitStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	hold, err := s.admit(stream.Context(), streamCost)
	if err != nil {
		return err
	}
	defer hold.Release()
	return handler(server, stream)
}

// inbound charges the channels into an endpoint to its owner.
type inbound struct {
	account quota.Account

	mu sync.Mutex
	// holds is nil once the endpoint has closed.
	holds map[*weft.Peer]*quota.Hold
}

func (in *inbound) onQueue(event weft.QueueEvent) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case event.New == 0:
		in.holds[event.From].Release()
		delete(in.holds, event.From)
	case event.Old == 0 && in.holds != nil:
		hold, err := in.account.Take(inboundCost)
		if err != nil {
			return err
		}
		in.holds[event.From] = hold
	}
	return nil
}

func (in *inbound) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, hold := range in.holds {
		hold.Release()
	}
	in.holds = nil
}
