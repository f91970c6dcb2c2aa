package apierror

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"
)

// Unary applies [Complete] to the errors of all that comes after it.
func Unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	response, err := handler(ctx, request)
	return response, Complete(err)
}

// Stream is [Unary] for streams.
func Stream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return Complete(handler(service, stream))
}

// Tap is [Unary] for the refusals that come before any interceptor.
func Tap(screen tap.ServerInHandle) tap.ServerInHandle {
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		ctx, err := screen(ctx, info)
		return ctx, Complete(err)
	}
}
