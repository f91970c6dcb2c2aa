package controller_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/apierror"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
)

func reasonOf(t *testing.T, err error) string {
	t.Helper()
	var reasons []string
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == apierror.Domain {
			reasons = append(reasons, info.GetReason())
		}
	}
	if len(reasons) != 1 {
		t.Fatalf("%v has the reasons %q", err, reasons)
	}
	return reasons[0]
}

// sketch gives an error's code, reason and other standard details.
func sketch(t *testing.T, err error) string {
	t.Helper()
	words := []string{status.Code(err).String(), reasonOf(t, err)}
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *errdetails.BadRequest:
			for _, violation := range detail.GetFieldViolations() {
				words = append(words, "field="+violation.GetField())
			}
		case *errdetails.ResourceInfo:
			words = append(words, detail.GetResourceType()+"="+detail.GetResourceName())
		case *errdetails.RetryInfo:
			words = append(words, "retry")
		}
	}
	return strings.Join(words, " ")
}

// invoke calls any method with a request in JSON, and reads one response.
func invoke(t *testing.T, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, body string) error {
	t.Helper()
	request := dynamicpb.NewMessage(method.Input())
	equal(t, protojson.Unmarshal([]byte(body), request), nil)
	stream := must.Get(conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())))
	_ = stream.SendMsg(request) // RecvMsg reports the failure.
	return stream.RecvMsg(dynamicpb.NewMessage(method.Output()))
}

func TestErrorsCarryTheStandardDetails(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	attach(t, c, "gone", hello(1)).leave()
	attach(t, c, "n1", hello(1))
	awaitDown(t, c.API(), "gone")
	admin := c.Dial(pki.RoleAdmin, "admin")
	const invalid = "InvalidArgument INVALID_ARGUMENT field="
	for _, test := range [][3]string{
		{"FabricService.GetNode", `{"name":"n9"}`, "NotFound NODE_NOT_FOUND node=n9"},
		{"FabricService.GetNode", `{}`, invalid + "name"},
		{"FabricService.ListNodes", `{"pageSize":-1,"state":9}`, invalid + "page_size field=state"},
		{"FabricService.ListSessions", `{"node":"a/b"}`, invalid + "node"},
		{"FabricService.ListSegments", `{"kind":9}`, invalid + "kind"},
		{"FabricService.ListEvents", `{"types":[1,0]}`, invalid + "types[1]"},
		{"FabricService.ListEvents", `{"pageToken":"soon"}`, invalid + "page_token"},
		{"FabricService.ListEvents", `{"pageToken":"99999999-x"}`, "OutOfRange CURSOR_GONE"},
		{"FabricService.WatchEvents", `{"node":"a/b"}`, invalid + "node"},
		{"FabricService.WatchEvents", `{"cursor":"soon"}`, invalid + "cursor"},
		{"FabricService.WatchEvents", `{"cursor":"99999999-x"}`, "OutOfRange CURSOR_GONE"},
		{"ConfigService.GetConfig", `{"previous":true}`, "NotFound REVISION_NOT_FOUND revision=previous"},
		{"ConfigService.ChangeConfig", `{}`, invalid + "change"},
		{"ConfigService.ChangeConfig", `{"rollback":{}}`, "NotFound REVISION_NOT_FOUND revision=previous"},
		{"ConfigService.ChangeConfig", `{"disableNode":"n9"}`, "NotFound NODE_NOT_FOUND node=n9"},
		{"ConfigService.ChangeConfig", `{"apply":{"revision":7,"join":"listed"}}`, "Aborted STALE_REVISION"},
		{"ConfigService.ChangeConfig", `{"apply":{"links":{"rdma":"yes"}}}`, "InvalidArgument INVALID_CONFIGURATION field=apply.links.rdma"},
		{"ConfigService.ChangeConfig", `{"addNode":{"name":"a/b"}}`, "InvalidArgument INVALID_CONFIGURATION field=add_node"},
		{"ConfigService.EndSession", `{"nodeA":"n1","nodeB":"n2"}`, "NotFound SESSION_NOT_FOUND session=n1/n2"},
		{"DiagnosisService.ListPaths", `{"pageSize":-1}`, invalid + "page_size"},
		{"IdentityService.CreateToken", `{}`, invalid + "ttl"},
		{"IdentityService.RevokeToken", `{"id":"aaaaaaaaaa"}`, "NotFound TOKEN_NOT_FOUND token=aaaaaaaaaa"},
		{"SignInService.RevokeSignIn", `{"id":"aaaaaaaaaa"}`, "NotFound SIGN_IN_NOT_FOUND sign_in=aaaaaaaaaa"},
		{"InspectService.InspectNode", `{"node":"n9"}`, "NotFound NODE_NOT_FOUND node=n9"},
		{"InspectService.InspectNode", `{"node":"gone"}`, "Unavailable NODE_DOWN"},
		{"InspectService.InspectSegment", `{"node":"n9","namespace":"default","name":"s"}`, "NotFound NODE_NOT_FOUND node=n9"},
		{"SegmentService.RevokeSegment", `{"node":"n9","namespace":"default","name":"s","id":1}`, "NotFound NODE_NOT_FOUND node=n9"},
		{"SegmentService.RevokeSegment", `{"node":"n1","namespace":"default","name":"s","id":1}`, "NotFound SEGMENT_NOT_FOUND segment=n1/default/s"},
		{"SegmentService.RevokeSegment", `{"node":"gone","namespace":"default","name":"s","id":1}`, "Unavailable REVOCATION_UNCONFIRMED"},
	} {
		method := must.Get(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName("weft.v1." + test[0]))).(protoreflect.MethodDescriptor)
		if got := sketch(t, invoke(t, admin, method, test[1])); got != test[2] {
			t.Errorf("%s %s: got %q, want %q", test[0], test[1], got, test[2])
		}
	}

	equal(t, sketch(t, apierror.Complete(status.Error(codes.Unavailable, "no etcd"))), "Unavailable UNAVAILABLE retry")

	// Whatever a node may not call tells it so in the same way.
	agent := c.Dial(pki.RoleNode, "n1")
	for _, name := range []protoreflect.FullName{"StatusService", "FabricService", "ConfigService", "DiagnosisService", "InspectService", "SegmentService", "SignInService"} {
		methods := must.Get(protoregistry.GlobalFiles.FindDescriptorByName("weft.v1." + name)).(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			equal(t, sketch(t, invoke(t, agent, methods.Get(i), "{}")), "PermissionDenied PERMISSION_DENIED")
		}
	}
}
