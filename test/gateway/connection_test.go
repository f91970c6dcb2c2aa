package gateway_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

func TestHealthAndReflection(t *testing.T) {
	w := onOneHost(t, 1)
	const service = "weft.v1.AgentService"
	health, err := healthv1.NewHealthClient(w.conn).Check(w.ctx, &healthv1.HealthCheckRequest{Service: service})
	w.ok(err)
	equal(w, "the health", health.GetStatus(), healthv1.HealthCheckResponse_SERVING)
	stream, err := reflectionv1.NewServerReflectionClient(w.conn).ServerReflectionInfo(w.ctx)
	w.ok(err)
	files, err := ask(stream, &reflectionv1.ServerReflectionRequest{
		MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
	})
	w.ok(err)
	equal(w, "having descriptors", len(files.GetFileDescriptorResponse().GetFileDescriptorProto()) > 0, true)
}

func TestHandlesAreBounded(t *testing.T) {
	w := onOneHost(t, 2)
	var names []string
	for range 128 {
		names = append(names, w.segment(64).Name())
		w.ok(w.add(to(names[len(names)-1])))
	}
	extra := to(w.segment(64).Name())
	w.fails(w.add(extra), codes.ResourceExhausted, "LIMIT")
	w.ok(w.add(to(names[0])))
	w.releaseSegment(names[0])
	w.ok(w.add(extra))
}

func TestStreamsAndReceivesAreBounded(t *testing.T) {
	w := onOneHost(t, 2)
	stream, _ := w.listening()
	for range 63 {
		w.ok(errOf(w.create(1)))
	}
	w.fails(errOf(w.create(1)), codes.ResourceExhausted, "LIMIT")
	for _, request := range slices.Repeat([]*pb.ListenRequest{receive(&pb.ListenRequest_Receive{})}, 258) {
		_ = stream.Send(request) // Recv has the reason
	}
	w.fails(errOf(stream.Recv()), codes.ResourceExhausted, "LIMIT")
	w.ok(errOf(w.create(1)))
}

func TestExportedBytesAreBoundedAcrossConnections(t *testing.T) {
	w := onOneHost(t, 3)
	other := newWorld(t, fabrictest.Shared().Node(3), fabrictest.Shared().Node(3))
	stream, err := w.create(n3ExportBytes)
	w.ok(err)
	w.fails(errOf(other.create(1)), codes.ResourceExhausted, "LIMIT")
	finish(w, stream)
	stream, err = other.create(n3ExportBytes)
	w.ok(err)
	finish(w, stream)
}

func TestEverythingEndsWithTheConnection(t *testing.T) {
	t.Parallel()
	node := fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	descriptors := func() int {
		entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", node.Pid()))
		if err != nil {
			t.Fatal(err)
		}
		return len(entries)
	}
	before := descriptors()
	for range 5 {
		w := newWorld(t, node, node)
		_, name := w.export("held")
		imported, err := w.library.Import(w.ctx, name, nil)
		w.ok(err)
		stream, channel := w.listening()
		w.ok(stream.Send(receive(&pb.ListenRequest_Receive{})))
		w.ok(w.add(to(w.segment(64).Name())))
		endpoint, err := w.library.Listen(w.ctx, wefttest.UniqueName(), nil)
		w.ok(err)
		w.ok(errOf(w.api.Send(w.ctx, &pb.SendRequest{Target: to(endpoint.Name()), Message: &pb.Message{}})))
		w.ok(errOf(w.api.Get(w.ctx, &pb.GetRequest{Target: &pb.Target{Name: "n1/never", Wait: true}})))

		w.ok(w.conn.Close())
		fabrictest.Eventually(t, "the import and the channel to end", func() bool { return imported.Err() != nil && channel.Err() != nil })
		w.ok(errOf(endpoint.Recv(w.ctx, weft.Match{})))
		fabrictest.Eventually(t, "the name to be free", func() bool { return errOf(w.library.Export(w.ctx, "held", 64)) == nil })
		w.ok(w.library.Close())
	}
	fabrictest.Eventually(t, "the agent to close what it opened", func() bool { return descriptors() <= before })
}

func TestAnAgentRestartIsNotHidden(t *testing.T) {
	t.Parallel()
	node := fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	w := newWorld(t, node, node, grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	exporting, _ := w.export("held")
	listening, _ := w.listening()
	name := w.segment(64).Name()
	imported, err := w.api.Import(w.ctx, &pb.ImportRequest{Target: to(name)})
	w.ok(err)

	node.Terminate(t) // which open streams must not delay
	if errOf(exporting.Recv()) == nil || errOf(listening.Recv()) == nil {
		t.Fatal("a stream has outlived its agent")
	}
	node.Restart(t)
	w.fails(w.add(&pb.Target{Name: name, Handle: imported.GetHandle()}), codes.FailedPrecondition, "STALE")
	w.ok(w.add(&pb.Target{Name: name, Wait: true}))
	w.export("held")
}
