package control

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func credentialsOf(t *testing.T, node *fabrictest.Node) *pki.Credentials {
	loaded, err := pki.Load(node.Credentials())
	must.OK(t, err)
	return loaded
}

// greet says hello to one node in the name of another, and returns the answer.
func greet(t *testing.T, from, to *fabrictest.Node, hello *weftv1.LinkHello) *weftv1.LinkHello {
	t.Helper()
	conn, err := tls.Dial("tcp", to.Address(), credentialsOf(t, from).ClientTLS(pki.HasRole(pki.RoleNode)))
	must.OK(t, err)
	defer conn.Close()
	must.OK(t, conn.SetDeadline(time.Now().Add(fabrictest.Timeout)))
	_, err = protodelim.MarshalTo(conn, hello)
	must.OK(t, err)
	answer := &weftv1.LinkHello{}
	must.OK(t, protodelim.UnmarshalFrom(bufio.NewReader(conn), answer))
	return answer
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not mention %q", text, part)
		}
	}
}

func TestAPeerOfAnotherVersion(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{})
	hello := &weftv1.LinkHello{MinVersion: 1, MaxVersion: 79, Purpose: weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT, SourceIncarnation: 1}
	hello.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 1000, protowire.BytesType), "a later field"))
	answer := greet(t, f.Node(2), f.Node(1), hello)
	if answer.GetRefusal() != weftv1.LinkRefusal_LINK_REFUSAL_UNSPECIFIED {
		t.Errorf("a newer peer that still speaks this version got %v", answer)
	}
	ours := fmt.Sprintf("%d to %d", answer.GetMinVersion(), answer.GetMaxVersion())

	hello.MinVersion = 77
	if answer := greet(t, f.Node(2), f.Node(1), hello); answer.GetRefusal() != weftv1.LinkRefusal_LINK_REFUSAL_VERSION || answer.GetMaxVersion() == 0 {
		t.Errorf("a peer with no version in common got %v", answer)
	}
	fabrictest.Eventually(t, "the agent to log both versions", func() bool {
		return strings.Contains(f.Node(1).Log(), "77 to 79") && strings.Contains(f.Node(1).Log(), ours)
	})

	// n2's address now leads to such a peer, and n2 is frozen so that it cannot dial.
	listener, err := tls.Listen("tcp", "127.0.0.1:0", credentialsOf(t, f.Node(2)).ServerTLS())
	must.OK(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if protodelim.UnmarshalFrom(bufio.NewReader(conn), &weftv1.LinkHello{}) == nil {
				_, _ = protodelim.MarshalTo(conn, &weftv1.LinkHello{MinVersion: 77, MaxVersion: 79, Refusal: weftv1.LinkRefusal_LINK_REFUSAL_VERSION})
			}
			conn.Close()
		}
	}()
	f.Node(2).AddFlags("--advertise=" + listener.Addr().String())
	client := wefttest.Attach(t, f.Node(1))
	fabrictest.Eventually(t, "an import to meet the peer before n2 is marked down", func() bool {
		f.Node(2).Restart(t)
		f.AwaitUp(t)
		f.Node(2).Stop(t)
		_, err = client.Import(t.Context(), "n2/any", nil)
		return errors.Is(err, weft.ErrVersion)
	})
	mentions(t, err.Error(), "n2", "77 to 79", ours)
}

func TestAClientOfAnotherVersion(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	hello := func(version int) *local.Reply {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: f.Node(1).Socket})
		must.OK(t, err)
		defer conn.Close()
		text := fmt.Sprintf(`{"id":1,"op":"hello","later":true,"hello":{"version":%d,"secret":"s","later":[1]}}`, version)
		_, err = conn.Write(append(binary.LittleEndian.AppendUint32([]byte("WEFT"), uint32(len(text))), text...))
		must.OK(t, err)
		reply, files, err := local.Read[local.Reply](conn)
		must.OK(t, err)
		port.CloseFiles(files)
		return reply
	}
	if reply := hello(local.Version); reply.Error != nil || reply.Hello.Identity.Node != "n1" {
		t.Errorf("a client with later fields got %+v", reply)
	}
	refusal := hello(77).Error
	if refusal == nil || refusal.Code != fault.Version {
		t.Fatalf("a client of version 77 got %v", refusal)
	}
	mentions(t, refusal.Message, "version 77", fmt.Sprint("version ", local.Version))
}

func TestAnAgentOfAnotherVersionAtTheController(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	config := credentialsOf(t, f.Node(1)).ClientTLS(pki.HasRole(pki.RoleController))
	conn, err := grpc.NewClient(f.Controller.Address(), grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	must.OK(t, err)
	defer conn.Close()
	stream, err := weftv1.NewControlServiceClient(conn).Attach(fabrictest.Context(t))
	must.OK(t, err)
	must.OK(t, stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Hello{Hello: &weftv1.Hello{Version: 77, Incarnation: 1}}}))
	if _, err = stream.Recv(); err == nil {
		t.Fatal("it was admitted")
	}
	mentions(t, err.Error(), "77", " 1")
}
