package gateway

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const errorDomain = "weft"

// causes is API: docs/other-languages.md lists it.
var causes = []struct {
	err    error
	code   codes.Code
	reason string
}{
	{weft.ErrInvalid, codes.InvalidArgument, "INVALID"},
	{weft.ErrTooLarge, codes.InvalidArgument, "TOO_LARGE"},
	{weft.ErrNotFound, codes.NotFound, "NOT_FOUND"},
	{weft.ErrUnknownNode, codes.NotFound, "UNKNOWN_NODE"},
	{weft.ErrNameTaken, codes.AlreadyExists, "NAME_TAKEN"},
	{weft.ErrPermission, codes.PermissionDenied, "PERMISSION"},
	{weft.ErrOutOfRange, codes.OutOfRange, "OUT_OF_RANGE"},
	{weft.ErrLimit, codes.ResourceExhausted, "LIMIT"},
	{weft.ErrNoMemory, codes.ResourceExhausted, "NO_MEMORY"},
	{weft.ErrMailboxFull, codes.ResourceExhausted, "MAILBOX_FULL"},
	// A handle that has ended is not UNAVAILABLE, since trying again cannot help.
	{weft.ErrRevoked, codes.FailedPrecondition, "REVOKED"},
	{weft.ErrStale, codes.FailedPrecondition, "STALE"},
	{weft.ErrSessionEnded, codes.FailedPrecondition, "SESSION_ENDED"},
	{weft.ErrPeerGone, codes.FailedPrecondition, "PEER_GONE"},
	{weft.ErrClosed, codes.FailedPrecondition, "CLOSED"},
	{weft.ErrMisuse, codes.FailedPrecondition, "MISUSE"},
	{weft.ErrVersion, codes.FailedPrecondition, "VERSION"},
	{weft.ErrRefused, codes.Aborted, "REFUSED"},
	{weft.ErrNoHandler, codes.Unimplemented, "NO_HANDLER"},
	{weft.ErrUnreachable, codes.Unavailable, "UNREACHABLE"},
	{weft.ErrNoAgent, codes.Unavailable, "NO_AGENT"},
	{weft.ErrWouldBlock, codes.Unavailable, "WOULD_BLOCK"},
	{weft.ErrCorrupt, codes.DataLoss, "CORRUPT"},
	{context.Canceled, codes.Canceled, "CANCELLED"},
	{context.DeadlineExceeded, codes.DeadlineExceeded, "DEADLINE_EXCEEDED"},
}

// failure is an error as a gRPC client gets it.
type failure struct {
	code                  codes.Code
	reason, message, node string
	uncertain             bool
}

func (f *failure) Error() string { return f.message }

// refuse returns a failure of the gateway's own, with one of the library's causes.
func refuse(cause error, format string, args ...any) *failure {
	f := failureOf(cause)
	f.message = fmt.Sprintf(format, args...)
	return f
}

// failureOf returns a failure that the caller may change.
func failureOf(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return new(*known)
	}
	// Protobuf strings must be UTF-8, and a peer may have chosen the text.
	f := &failure{code: codes.Internal, reason: "INTERNAL", message: strings.ToValidUTF8(err.Error(), "\uFFFD"), uncertain: true}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			f.code, f.reason, f.uncertain = cause.code, cause.reason, false
			break
		}
	}
	if e, ok := errors.AsType[*weft.Error](err); ok {
		f.node, f.uncertain = e.Node, e.Uncertain
	} else if status.Code(err) == codes.InvalidArgument { // from the validator
		return refuse(weft.ErrInvalid, "%s", status.Convert(err).Message())
	} else if s, ok := status.FromError(err); ok {
		f.code, f.message = s.Code(), s.Message()
	}
	return f
}

func (f *failure) at(node string) *failure {
	f.node = node
	return f
}

func (f *failure) proto() *weftv1.Failure {
	return &weftv1.Failure{Reason: f.reason, Message: f.message, Node: f.node, Uncertain: f.uncertain}
}

// explain turns a method's error into a status with an ErrorInfo. It leaves
// gRPC's own statuses alone, and keeps the validator's details.
func explain(err error) error {
	s, isStatus := status.FromError(err)
	if isStatus && s.Code() != codes.InvalidArgument {
		return err
	}
	f := failureOf(err)
	if !isStatus {
		s = status.New(f.code, f.message)
	}
	detailed, err := s.WithDetails(&errdetails.ErrorInfo{
		Domain: errorDomain, Reason: f.reason,
		Metadata: map[string]string{"node": f.node, "uncertain": strconv.FormatBool(f.uncertain)},
	})
	if err != nil {
		return s.Err()
	}
	return detailed.Err()
}

func explainUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	response, err := handler(ctx, request)
	return response, explain(err)
}

func explainStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return explain(handler(server, stream))
}
