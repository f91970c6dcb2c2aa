package web

import (
	"context"
	"errors"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	gateway "github.com/weftfabric/weft/controller/internal/web/gateway/weft/v1"
)

const (
	// maxBodyBytes is gRPC's limit on a request too.
	maxBodyBytes = 4 << 20
	// maxCalls is below the streams that the gRPC server allows a connection, past
	// which calls would queue.
	maxCalls = 1000
)

// jsonFormat refuses a field that it does not know, as that is a slip of the caller's.
var jsonFormat = &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitUnpopulated: true}}

func newREST(ctx context.Context, api *grpc.ClientConn, jar cookieJar) (http.Handler, error) {
	noHeader := func(string) (string, bool) { return "", false }
	mux := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, jsonFormat),
		runtime.WithIncomingHeaderMatcher(noHeader), // Or a client could write its own proof.
		runtime.WithOutgoingHeaderMatcher(noHeader),
		runtime.WithMetadata(func(_ context.Context, r *http.Request) metadata.MD { return proofOf(r, jar).metadata() }),
		runtime.WithForwardResponseOption(openStream),
		runtime.WithDisablePathLengthFallback(), // It would let a form's POST stand for another method.
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, status.Convert(err))
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, _ int) {
			refuse(w, status.Newf(codes.NotFound, "there is no route %s %s: see the API's reference", r.Method, r.URL.EscapedPath()))
		}),
	)
	// Later routes are tried first, and nodes/{name} would match nodes/{node}:inspect.
	err := errors.Join(
		gateway.RegisterFabricServiceHandler(ctx, mux, api),
		gateway.RegisterInspectServiceHandler(ctx, mux, api),
		gateway.RegisterSegmentServiceHandler(ctx, mux, api),
		gateway.RegisterStatusServiceHandler(ctx, mux, api),
		gateway.RegisterConfigServiceHandler(ctx, mux, api),
		gateway.RegisterDiagnosisServiceHandler(ctx, mux, api),
		gateway.RegisterIdentityServiceHandler(ctx, mux, api),
		gateway.RegisterSignInServiceHandler(ctx, mux, api),
	)
	calls := semaphore.NewWeighted(maxCalls)
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if !calls.TryAcquire(1) {
			refuse(w, status.Newf(codes.ResourceExhausted, "%d REST calls and watches are open on this replica: close some, or use gRPC", maxCalls))
			return
		}
		defer calls.Release(1)
		mux.ServeHTTP(w, r)
	}), maxBodyBytes), err
}

// openStream answers a stream as soon as the server has. The gateway would wait for
// its first message. A stream that was refused has no header, and gets its error's status.
func openStream(ctx context.Context, w http.ResponseWriter, message proto.Message) error {
	if md, _ := runtime.ServerMetadataFromContext(ctx); message != nil || len(md.HeaderMD) == 0 {
		return nil
	}
	w.Header().Set("Content-Type", "application/json")
	return http.NewResponseController(w).Flush()
}
