// Package apierror makes the errors of the controller's API: a gRPC status with
// the standard google.rpc details.
package apierror

import (
	"strings"
	"time"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Domain is the domain of every ErrorInfo.
const Domain = "weft"

// retryDelay is about how long a replica takes to get in step with etcd again.
const retryDelay = time.Second

// Resource is a kind of thing that a request can name.
type Resource string

// The resource types of a ResourceInfo.
const (
	Node     Resource = "node"
	Session  Resource = "session"
	Segment  Resource = "segment"
	SignIn   Resource = "sign_in"
	Token    Resource = "token"
	Revision Resource = "revision"
)

// New returns a status with an ErrorInfo. Programs depend on the reason, which is
// in UPPER_SNAKE_CASE and listed in api-docs/README.md.
func New(c codes.Code, reason, message string, details ...protoadapt.MessageV1) error {
	return with(status.New(c, message), append(details, info(reason))...).Err()
}

// NotFound returns NOT_FOUND with a ResourceInfo, and a reason such as NODE_NOT_FOUND.
func NotFound(kind Resource, name, message string) error {
	return New(codes.NotFound, strings.ToUpper(string(kind))+"_NOT_FOUND", message,
		&errdetails.ResourceInfo{ResourceType: string(kind), ResourceName: name})
}

// Invalid returns INVALID_ARGUMENT with a BadRequest for one field.
func Invalid(field, message string) error {
	return New(codes.InvalidArgument, nameOf(codes.InvalidArgument), message,
		&errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: field, Description: message}}})
}

// retry is the detail of an error that the same call may not meet a little later.
func retry() *errdetails.RetryInfo {
	return &errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)}
}

// Complete gives an error that has no ErrorInfo one whose reason is the name of
// its code, and a RetryInfo too if that is UNAVAILABLE. It restates the validator's
// own detail as a BadRequest.
func Complete(err error) error {
	if err == nil {
		return nil
	}
	s, ok := status.FromError(err)
	if !ok {
		s = status.FromContextError(err)
	}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			return err
		case *validate.Violations:
			return New(s.Code(), nameOf(s.Code()), s.Message(), badRequest(detail))
		}
	}
	if s.Code() == codes.Unavailable {
		s = with(s, retry())
	}
	return with(s, info(nameOf(s.Code()))).Err()
}

func badRequest(violations *validate.Violations) *errdetails.BadRequest {
	bad := &errdetails.BadRequest{}
	for _, v := range violations.GetViolations() {
		bad.FieldViolations = append(bad.FieldViolations,
			&errdetails.BadRequest_FieldViolation{Field: protovalidate.FieldPathString(v.GetField()), Description: v.GetMessage()})
	}
	return bad
}

func info(reason string) *errdetails.ErrorInfo {
	return &errdetails.ErrorInfo{Domain: Domain, Reason: reason}
}

func nameOf(c codes.Code) string { return code.Code(c).String() }

// with leaves out details that cannot be encoded, rather than lose the error.
func with(s *status.Status, details ...protoadapt.MessageV1) *status.Status {
	if detailed, err := s.WithDetails(details...); err == nil {
		return detailed
	}
	return s
}
