package quotas_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

func connectGRPC(t *testing.T, node *fabrictest.Node, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("unix://"+node.Socket, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func exportByGRPC(ctx context.Context, api pb.AgentServiceClient) error {
	stream, err := api.Export(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(&pb.ExportRequest{Step: &pb.ExportRequest_Create_{Create: &pb.ExportRequest_Create{Size: 1 << 20}}}) // Recv has the reason
	return errOf(stream.Recv())
}

func listenByGRPC(ctx context.Context, api pb.AgentServiceClient) error {
	stream, err := api.Listen(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(&pb.ListenRequest{Step: &pb.ListenRequest_Open_{Open: &pb.ListenRequest_Open{Name: wefttest.UniqueName()}}})
	return errOf(stream.Recv())
}

func dialByGRPC(ctx context.Context, api pb.AgentServiceClient) error {
	return errOf(api.Dial(ctx, &pb.DialRequest{Target: &pb.Target{Name: "n2/hub"}}))
}

// gorgeByGRPC takes on one new connection after another, until the flag's quota
// refuses. It returns the connections.
func gorgeByGRPC(t *testing.T, node *fabrictest.Node, flag string, take func(context.Context, pb.AgentServiceClient) error) (conns []*grpc.ClientConn) {
	t.Helper()
	flag, _, _ = strings.Cut(flag, "=")
	for range 100 {
		conn := connectGRPC(t, node)
		conns = append(conns, conn)
		if err := take(fabrictest.Context(t), pb.NewAgentServiceClient(conn)); err != nil {
			if status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), flag) {
				t.Fatalf("got %v, want RESOURCE_EXHAUSTED that names %s", err, flag)
			}
			return conns
		}
	}
	t.Fatal("nothing was refused")
	return nil
}

func TestTheGatewayHasTheSameQuotas(t *testing.T) {
	t.Parallel()
	for flag, take := range map[string]func(context.Context, pb.AgentServiceClient) error{
		"--quota-connections=4":    dialByGRPC,
		"--quota-channels=3":       dialByGRPC,
		"--quota-descriptors=64":   exportByGRPC,
		"--quota-requests=3":       exportByGRPC,
		"--grpc-export-limit=3MiB": exportByGRPC,
		"--quota-memory=32MiB":     listenByGRPC,
		"--quota-rate=2":           dialByGRPC,
	} {
		t.Run(flag, func(t *testing.T) {
			f := start(t, flag)
			observer := wefttest.Attach(t, f.Node(1))
			for _, conn := range gorgeByGRPC(t, f.Node(1), flag, take) {
				must.OK(t, conn.Close())
			}
			awaitOnlyAttached(t, observer)
		})
	}
}
