package controller

import (
	"context"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// An audience is the roles that may call a method.
type audience []pki.Role

var (
	forAgents  = audience{pki.RoleNode}
	forReaders = audience{pki.RoleAdmin, pki.RoleViewer}
	// forAdmins is for every method that changes something for an operator.
	forAdmins    = audience{pki.RoleAdmin}
	forEveryRole = audience{pki.RoleNode, pki.RoleController, pki.RoleAdmin, pki.RoleViewer}
)

// audiences is by full method name. A method that is not listed admits nobody.
var audiences = map[string]audience{}

// allow opens methods to an audience. It is for init functions.
func allow(who audience, methods ...string) {
	for _, method := range methods {
		audiences[method] = who
	}
}

func init() {
	allow(forAgents,
		weftv1.ControlService_Attach_FullMethodName,
		weftv1.ControlService_LookupNode_FullMethodName,
		weftv1.ControlService_LookupName_FullMethodName,
		weftv1.ControlService_SelectNodes_FullMethodName,
		weftv1.ControlService_JoinGroup_FullMethodName)
	allow(forReaders,
		weftv1.FabricService_ListNodes_FullMethodName,
		weftv1.FabricService_ListSessions_FullMethodName,
		weftv1.FabricService_ListSegments_FullMethodName,
		weftv1.FabricService_ListEvents_FullMethodName,
		weftv1.FabricService_WatchEvents_FullMethodName)
	allow(forEveryRole,
		healthv1.Health_Check_FullMethodName,
		healthv1.Health_List_FullMethodName,
		healthv1.Health_Watch_FullMethodName,
		reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName,
		reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName)
}

func authorize(ctx context.Context) (context.Context, error) {
	id, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	logging.AddFields(ctx, logging.Fields{"caller", id.String()})
	method, _ := grpc.Method(ctx)
	if !slices.Contains(audiences[method], id.Role) {
		return nil, status.Errorf(codes.PermissionDenied, "%s may not call %s: use credentials with a role in %v", id, method, audiences[method])
	}
	return ctx, nil
}

func caller(ctx context.Context) (pki.Identity, error) {
	var info credentials.TLSInfo
	if p, ok := peer.FromContext(ctx); ok {
		info, _ = p.AuthInfo.(credentials.TLSInfo)
	}
	id, err := pki.PeerIdentity(info.State)
	if err != nil {
		return id, status.Error(codes.Unauthenticated, err.Error())
	}
	return id, nil
}
