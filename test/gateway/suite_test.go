// Package gateway_test drives real agents with a real gRPC client, against Go
// library clients at the other end.
package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

// n3ExportBytes is n3's --grpc-export-limit. Only one test exports on n3.
const n3ExportBytes = 1 << 20

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{
		Nodes: 3, AgentFlags: map[string][]string{"n3": {"--grpc-export-limit=" + strconv.Itoa(n3ExportBytes)}},
	}})
}

// world is a gRPC client and a library client.
type world struct {
	*testing.T
	ctx     context.Context
	conn    *grpc.ClientConn
	api     pb.AgentServiceClient
	library *weft.Client
}

func newWorld(t *testing.T, grpcNode, libraryNode *fabrictest.Node, options ...grpc.DialOption) *world {
	w := &world{T: t, ctx: fabrictest.Context(t)}
	var err error
	w.conn, err = grpc.NewClient("unix://"+grpcNode.Socket, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	w.ok(err)
	t.Cleanup(func() { _ = w.conn.Close() })
	w.api = pb.NewAgentServiceClient(w.conn)
	w.library = wefttest.Attach(t, libraryNode)
	return w
}

// onOneHost has both clients on the k'th shared node.
func onOneHost(t *testing.T, k int) *world {
	t.Parallel()
	return newWorld(t, fabrictest.Shared().Node(k), fabrictest.Shared().Node(k))
}

// everywhere has the gRPC client on n1.
func everywhere(t *testing.T, test func(w *world)) {
	t.Parallel()
	for name, k := range map[string]int{"same-host": 1, "cross-host": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, fabrictest.Shared().Node(1), fabrictest.Shared().Node(k)))
		})
	}
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// fails requires a status with an ErrorInfo, and returns that one's metadata.
func (w *world) fails(err error, code codes.Code, reason string) map[string]string {
	w.Helper()
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && s.Code() == code && info.GetReason() == reason && info.GetDomain() == "weft" {
			return info.GetMetadata()
		}
	}
	w.Fatalf("got %v with details %v, want %v with the reason %s", err, s.Details(), code, reason)
	return nil
}

func (w *world) is(err, cause error) {
	w.Helper()
	if !errors.Is(err, cause) {
		w.Fatalf("got error %v, want %v", err, cause)
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s is %.80v, want %.80v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// errOf drops a call's result.
func errOf[T any](_ T, err error) error { return err }

func to(name string) *pb.Target { return &pb.Target{Name: name} }

func noise(n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(p)
	return p
}

// segment returns one of the library client's.
func (w *world) segment(size int64, allow ...weft.Rule) *weft.Segment {
	w.Helper()
	segment, err := w.library.Export(w.ctx, wefttest.UniqueName(), size, allow...)
	w.ok(err)
	return segment
}

func (w *world) get(request *pb.GetRequest) (data []byte, err error) {
	stream, err := w.api.Get(w.ctx, request)
	for err == nil {
		var piece *pb.GetResponse
		piece, err = stream.Recv()
		data = append(data, piece.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data, err
}

func (w *world) put(pieces ...*pb.PutRequest) error {
	stream, err := w.api.Put(w.ctx)
	w.ok(err)
	for _, piece := range pieces {
		_ = stream.Send(piece) // CloseAndRecv has the reason
	}
	return errOf(stream.CloseAndRecv())
}

func piecesOf(name string, offset int64, data []byte) []*pb.PutRequest {
	pieces := []*pb.PutRequest{{Target: to(name), Offset: offset, Length: new(int64(len(data)))}}
	for piece := range slices.Chunk(data, 700_001) {
		pieces = append(pieces, &pb.PutRequest{Data: piece})
	}
	return pieces
}

func (w *world) add(target *pb.Target) error {
	return errOf(w.api.Atomic(w.ctx, &pb.AtomicRequest{Target: target, Operation: pb.AtomicOperation_ATOMIC_OPERATION_ADD, Operand: 1}))
}

func (w *world) releaseSegment(name string) {
	w.Helper()
	w.ok(errOf(w.api.Release(w.ctx, &pb.ReleaseRequest{Target: &pb.ReleaseRequest_Segment{Segment: to(name)}})))
}

// ask sends a request and returns the next response.
func ask[Request, Response any](stream grpc.BidiStreamingClient[Request, Response], request *Request) (*Response, error) {
	_ = stream.Send(request) // Recv has the reason
	return stream.Recv()
}

// finish closes the client's side, and requires a clean end.
func finish[Request, Response any](w *world, stream grpc.BidiStreamingClient[Request, Response]) {
	w.Helper()
	w.ok(stream.CloseSend())
	w.is(errOf(stream.Recv()), io.EOF)
}

func (w *world) create(size int64) (pb.AgentService_ExportClient, error) {
	stream, err := w.api.Export(w.ctx)
	w.ok(err)
	return stream, errOf(ask(stream, &pb.ExportRequest{Step: &pb.ExportRequest_Create_{Create: &pb.ExportRequest_Create{Size: size}}}))
}

func publish(name string, allow ...string) *pb.ExportRequest {
	return &pb.ExportRequest{Step: &pb.ExportRequest_Publish_{Publish: &pb.ExportRequest_Publish{Name: name, Allow: allow}}}
}

// export returns the stream that holds a published segment, and its full name.
func (w *world) export(name string, allow ...string) (pb.AgentService_ExportClient, string) {
	w.Helper()
	stream, err := w.create(64)
	w.ok(err)
	published, err := ask(stream, publish(name, allow...))
	w.ok(err)
	return stream, published.GetName()
}

// listen returns the stream that holds an endpoint, and its full name.
func (w *world) listen(open *pb.ListenRequest_Open) (pb.AgentService_ListenClient, string) {
	w.Helper()
	stream, err := w.api.Listen(w.ctx)
	w.ok(err)
	opened, err := ask(stream, &pb.ListenRequest{Step: &pb.ListenRequest_Open_{Open: open}})
	w.ok(err)
	return stream, opened.GetName()
}

// listening is listen with the library client's channel to the endpoint.
func (w *world) listening(handled ...uint32) (pb.AgentService_ListenClient, *weft.Channel) {
	w.Helper()
	stream, name := w.listen(&pb.ListenRequest_Open{Name: wefttest.UniqueName(), HandledTypes: handled})
	channel, err := w.library.Dial(w.ctx, name, nil)
	w.ok(err)
	return stream, channel
}

func background(f func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return func() error { return <-result }
}
