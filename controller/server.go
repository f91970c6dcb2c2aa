package controller

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"buf.build/go/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	validation "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/apierror"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func newServer(r *replica, metrics *metrics, health healthv1.HealthServer) *grpc.Server {
	log := logging.LoggerFunc(func(ctx context.Context, level logging.Level, message string, fields ...any) {
		r.config.Log.Log(ctx, slog.Level(level), message, fields...)
	})
	logOptions := []logging.Option{logging.WithLogOnEvents(logging.FinishCall), logging.WithLevels(logLevel)}
	onPanic := recovery.WithRecoveryHandler(func(cause any) error {
		r.config.Log.Error("a call panicked", "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "the controller failed: see its log")
	})
	server := grpc.NewServer(
		grpc.Creds(newDoorway(r)),
		grpc.InTapHandle(apierror.Tap(r.identify)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxConcurrentStreams(1024),
		// A window that adapts costs a ping and its answer after each heartbeat.
		grpc.StaticStreamWindowSize(64<<10),
		grpc.ReadBufferSize(0),      // TLS has a buffer already, and each connection would hold another.
		grpc.WriteBufferSize(4<<10), // A push to all agents holds one of these for each.
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(
			apierror.Unary,
			metrics.calls.UnaryServerInterceptor(),
			logging.UnaryServerInterceptor(log, logOptions...),
			recovery.UnaryServerInterceptor(onPanic),
			auth.UnaryServerInterceptor(r.authorize),
			validation.UnaryServerInterceptor(protovalidate.GlobalValidator),
		),
		grpc.ChainStreamInterceptor(
			apierror.Stream,
			metrics.calls.StreamServerInterceptor(),
			logging.StreamServerInterceptor(log, logOptions...),
			recovery.StreamServerInterceptor(onPanic),
			auth.StreamServerInterceptor(r.authorize),
			r.reauthorize,
			r.endWithSignIn,
			validation.StreamServerInterceptor(protovalidate.GlobalValidator),
		),
	)
	// Each method also needs a line in audiences.
	weftv1.RegisterControlServiceServer(server, controlService{replica: r})
	weftv1.RegisterFabricServiceServer(server, fabricService{store: r.store})
	weftv1.RegisterStatusServiceServer(server, &statusService{replica: r})
	weftv1.RegisterProbeServiceServer(server, probeService{replica: r})
	weftv1.RegisterConfigServiceServer(server, configService{replica: r})
	weftv1.RegisterIdentityServiceServer(server, identityService{replica: r})
	weftv1.RegisterDiagnosisServiceServer(server, diagnosisService{replica: r})
	weftv1.RegisterInspectServiceServer(server, inspectService{replica: r})
	weftv1.RegisterInquiryServiceServer(server, inquiryService{replica: r})
	weftv1.RegisterSignInServiceServer(server, signInService{replica: r})
	weftv1.RegisterSegmentServiceServer(server, segmentService{replica: r})
	healthv1.RegisterHealthServer(server, health)
	reflection.Register(server)
	metrics.calls.InitializeMetrics(server)
	return server
}

// logLevel keeps calls that end in the ordinary way out of the default log.
func logLevel(code codes.Code) logging.Level {
	if code == codes.OK || code == codes.Canceled || code == codes.NotFound {
		return logging.LevelDebug
	}
	return logging.DefaultServerCodeToLevel(code)
}
