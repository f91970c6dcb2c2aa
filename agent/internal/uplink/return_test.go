package uplink_test

import (
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/weftfabric/weft/agent/internal/uplink"
	ct "github.com/weftfabric/weft/controller/controllertest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// busy is a controller that takes longer over each hello than an agent bears silence.
type busy struct {
	weftv1.UnimplementedControlServiceServer
}

func (busy) Attach(stream weftv1.ControlService_AttachServer) error {
	for range 12 {
		time.Sleep(500 * time.Millisecond)
		if err := stream.Send(&weftv1.AttachResponse{Body: &weftv1.AttachResponse_Heartbeat{Heartbeat: &weftv1.Heartbeat{}}}); err != nil {
			return err
		}
	}
	return stream.Send(&weftv1.AttachResponse{Body: &weftv1.AttachResponse_Welcome{Welcome: &weftv1.Welcome{Config: &weftv1.NodeConfig{}}}})
}

func TestAnAgentWaitsForABusyControllersWelcome(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(c.Config.Credentials.ServerTLS())))
	weftv1.RegisterControlServiceServer(server, busy{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c.Config.Listen = listener.Addr().String()
	start(t, c, "n1", uplink.Config{}) // It fails without a welcome.
}

func TestTheDirectoryIsWholeAfterTheNodeWasMarkedDown(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.Grace = time.Millisecond
	a := start(t, c.Start(), "n1", uplink.Config{})
	a.publish(300)
	accounted(t, c, 300)

	// The agent cannot find the controller at another port.
	address := c.Config.Listen
	c.Stop()
	c.Config.Listen = "127.0.0.1:0"
	awaitDirectory(t, c.Start(), 0)
	a.publish(100)
	c.Stop()
	c.Config.Listen, c.Config.Grace = address, 0
	awaitDirectory(t, c.Start(), 400)
}
