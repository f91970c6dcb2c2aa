package identity

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	_ "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var (
	everyRole    = []pki.Role{pki.RoleNode, pki.RoleController, pki.RoleAdmin, pki.RoleViewer}
	agentsMethod = regexp.MustCompile(`^/weft\.v1\.(ControlService/|ProbeService/|InquiryService/Answer$|IdentityService/Renew$)`)
	readMethod   = regexp.MustCompile(`/(Get|Inspect|List|Watch)[A-Z]\w*$`)
)

// rightRoles is the rule, stated apart from the controller's table. A new method
// is taken to be for admins, unless its name says that it only reads.
func rightRoles(method string) []pki.Role {
	switch {
	case strings.HasPrefix(method, "/weft.v1.AgentService/"): // It is served on an agent's Unix socket.
		return nil
	case strings.HasPrefix(method, "/grpc."), method == weftv1.IdentityService_Join_FullMethodName:
		return everyRole
	case method == weftv1.InquiryService_Forward_FullMethodName:
		return []pki.Role{pki.RoleController}
	case agentsMethod.MatchString(method):
		return []pki.Role{pki.RoleNode}
	case readMethod.MatchString(method), strings.HasPrefix(method, "/weft.v1.SignInService/"):
		return []pki.Role{pki.RoleAdmin, pki.RoleViewer}
	default:
		return []pki.Role{pki.RoleAdmin}
	}
}

// everyMethod lists the RPCs of Weft's protos, and of whatever else the controller serves.
func everyMethod(t *testing.T, conn *grpc.ClientConn) (methods []string) {
	stream := must.Get(reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context()))
	must.OK(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	services := map[protoreflect.FullName]bool{}
	for _, service := range must.Get(stream.Recv()).GetListServicesResponse().GetService() {
		services[protoreflect.FullName(service.GetName())] = true
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("weft.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			services[file.Services().Get(i).FullName()] = true
		}
		return true
	})
	for name := range services {
		list := must.Get(protoregistry.GlobalFiles.FindDescriptorByName(name)).(protoreflect.ServiceDescriptor).Methods()
		for i := range list.Len() {
			methods = append(methods, fmt.Sprintf("/%s/%s", name, list.Get(i).Name()))
		}
	}
	return methods
}

// call sends an empty request, and returns the status of the first answer.
func call(t *testing.T, conn *grpc.ClientConn, method string) codes.Code {
	ctx, cancel := context.WithTimeout(t.Context(), fabrictest.Timeout)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err == nil {
		_ = stream.SendMsg(&emptypb.Empty{}) // RecvMsg gives the reason.
		_ = stream.CloseSend()
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	if status.Code(err) == codes.DeadlineExceeded {
		t.Errorf("%s never answers an empty request", method)
	}
	return status.Code(err)
}

func TestEveryRPCRefusesTheWrongCaller(t *testing.T) {
	l := newLab(t).start()
	members := map[pki.Role]*grpc.ClientConn{}
	plain := must.Get(grpc.NewClient(l.address, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer plain.Close()
	outsiders := map[string]*grpc.ClientConn{"no TLS": plain}
	for _, role := range everyRole {
		members[role] = l.dialAs(l.issue("a-"+string(role), role, "x"))
		for dir, authority := range map[string]*pki.Authority{
			"other-ca-" + string(role):     must.Get(pki.OpenAuthority(l.path("other-ca"), fabricName)),
			"other-fabric-" + string(role): must.Get(pki.OpenAuthority(l.path("ca"), "other")),
		} {
			must.OK(t, authority.Issue(l.path(dir), role, "x"))
			outsiders[dir] = l.dial(l.trusting(dir))
		}
	}

	methods := everyMethod(t, members[pki.RoleViewer])
	if !slices.Contains(methods, weftv1.ControlService_Attach_FullMethodName) {
		t.Fatalf("the list of methods is %v", methods)
	}
	for name, conn := range outsiders {
		for _, method := range methods {
			if code := call(t, conn, method); code != codes.Unavailable {
				t.Errorf("%s by %s: %v, want no connection", method, name, code)
			}
		}
	}
	for _, method := range methods {
		want := codes.Unauthenticated
		if method == weftv1.IdentityService_Join_FullMethodName {
			want = codes.InvalidArgument
		}
		if code := call(t, l.dial(l.trusting("")), method); code != want {
			t.Errorf("%s with no certificate: %v, want %v", method, code, want)
		}
		right := rightRoles(method)
		for role, conn := range members {
			switch code := call(t, conn, method); {
			case right == nil && code == codes.Unimplemented:
			case !slices.Contains(right, role) && code != codes.PermissionDenied:
				t.Errorf("%s by a %s: %v, want it denied", method, role, code)
			case slices.Contains(right, role) && slices.Contains([]codes.Code{codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented}, code):
				t.Errorf("%s by a %s: %v, want it let through", method, role, code)
			}
		}
	}
	t.Logf("%d RPCs", len(methods))
}

func TestRefusalsAreCountedAndJoinsLimited(t *testing.T) {
	l := newLab(t).start()
	stranger := weftv1.NewIdentityServiceClient(l.dial(l.trusting("")))
	for i, limited := 0, 0; limited < 200; i++ {
		request := &weftv1.JoinRequest{Kind: weftv1.JoinKind_JOIN_KIND_TOKEN, Credential: "guess", Node: fmt.Sprint("n", i)}
		if _, err := stranger.Join(t.Context(), request); status.Code(err) == codes.ResourceExhausted {
			limited++
		} else if err == nil || i > 5000 {
			t.Fatalf("join %d: %v", i, err)
		}
	}
	l.issue("viewer", pki.RoleViewer, "bob")
	l.exits(l.spawn("token", "create", "--controller", l.address, "--credentials", l.path("viewer")), "may not call")
	fabrictest.Eventually(t, "the viewer's refusal, which strangers must not crowd out", func() bool {
		return strings.Contains(l.run("events"), "call /weft.v1.IdentityService/CreateToken by viewer/bob: refused")
	})
	client := must.Get(admin.Dial([]string{l.address}, l.path("admin")))
	defer client.Close()
	if events := must.Get(client.Events(t.Context())); len(events) < 2 || len(events) > 34 {
		t.Errorf("the refusals left %d events", len(events))
	}
	contains(t, l.run("events"), "node.join n0 by 127.0.0.1: refused (not a join token")
}

func TestAnAgentCannotSpeakForAnother(t *testing.T) {
	l := newLab(t).start()
	stream := must.Get(weftv1.NewControlServiceClient(l.dialAs(l.issue("n1", pki.RoleNode, "n1"))).Attach(t.Context()))
	hello := &weftv1.Hello{Version: weftv1.ControlVersion_CONTROL_VERSION_1, Incarnation: 1, Addresses: []string{"127.0.0.1:1"}}
	must.OK(t, stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Hello{Hello: hello}}))
	must.OK(t, stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Events{Events: &weftv1.EventBatch{Events: []*weftv1.Event{{
		Type: weftv1.EventType_EVENT_TYPE_AUDIT, Sequence: 1, Node: "n2", Reason: "a\nb\x1b[2J\u202e",
		Audit: &weftv1.Audit{Actor: "admin/alice", Action: "claim", Outcome: weftv1.AuditOutcome_AUDIT_OUTCOME_DONE},
	}}}}}))
	var events string
	fabrictest.Eventually(t, "the event", func() bool { events = l.run("events"); return strings.Contains(events, "claim") })
	if !regexp.MustCompile(`n1 +audit +claim by node/n1: done`).MatchString(events) {
		t.Errorf("the event is not put down to n1:\n%s", events)
	}
	contains(t, events, `(a\nb\x1b[2J\u202e)`)
}
