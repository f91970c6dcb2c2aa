package controller

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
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

// audiences is by full method name. Join needs no certificate; any other method
// that is not listed admits nobody.
var audiences = map[string]audience{
	weftv1.ControlService_Attach_FullMethodName:      forAgents,
	weftv1.ControlService_LookupNode_FullMethodName:  forAgents,
	weftv1.ControlService_LookupName_FullMethodName:  forAgents,
	weftv1.ControlService_SelectNodes_FullMethodName: forAgents,
	weftv1.ControlService_JoinGroup_FullMethodName:   forAgents,

	weftv1.ProbeService_Probe_FullMethodName: forAgents,

	weftv1.InquiryService_Answer_FullMethodName:  forAgents,
	weftv1.InquiryService_Forward_FullMethodName: {pki.RoleController},

	weftv1.InspectService_InspectNode_FullMethodName:    forReaders,
	weftv1.InspectService_ListTraffic_FullMethodName:    forReaders,
	weftv1.InspectService_InspectSegment_FullMethodName: forReaders,

	weftv1.FabricService_GetNode_FullMethodName:      forReaders,
	weftv1.FabricService_ListNodes_FullMethodName:    forReaders,
	weftv1.FabricService_ListSessions_FullMethodName: forReaders,
	weftv1.FabricService_ListSegments_FullMethodName: forReaders,
	weftv1.FabricService_ListEvents_FullMethodName:   forReaders,
	weftv1.FabricService_WatchEvents_FullMethodName:  forReaders,

	weftv1.StatusService_GetStatus_FullMethodName: forReaders,

	weftv1.ConfigService_GetConfig_FullMethodName:    forReaders,
	weftv1.ConfigService_ChangeConfig_FullMethodName: forAdmins,
	weftv1.ConfigService_EndSession_FullMethodName:   forAdmins,

	weftv1.SegmentService_RevokeSegment_FullMethodName: forAdmins,

	weftv1.IdentityService_Renew_FullMethodName:       forAgents,
	weftv1.IdentityService_ListTokens_FullMethodName:  forReaders,
	weftv1.IdentityService_CreateToken_FullMethodName: forAdmins,
	weftv1.IdentityService_RevokeToken_FullMethodName: forAdmins,

	weftv1.SignInService_CreateSignIn_FullMethodName: forReaders,
	weftv1.SignInService_ListSignIns_FullMethodName:  forReaders,
	weftv1.SignInService_RevokeSignIn_FullMethodName: forReaders,

	weftv1.DiagnosisService_ListPaths_FullMethodName: forReaders,
	weftv1.DiagnosisService_Sweep_FullMethodName:     forAdmins,

	healthv1.Health_Check_FullMethodName:                                   forEveryRole,
	healthv1.Health_List_FullMethodName:                                    forEveryRole,
	healthv1.Health_Watch_FullMethodName:                                   forEveryRole,
	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName:      forEveryRole,
	reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: forEveryRole,
}

const actionJoin = "node.join"

func (r *replica) authorize(ctx context.Context) (context.Context, error) {
	method, _ := grpc.Method(ctx)
	if method == weftv1.IdentityService_Join_FullMethodName {
		return ctx, nil
	}
	id, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	logging.AddFields(ctx, logging.Fields{"caller", id.String()})
	if err := r.permit(ctx, id, method); err != nil {
		r.audit(ctx, "call", method, err)
		return nil, err
	}
	return ctx, nil
}

func (r *replica) permit(ctx context.Context, id pki.Identity, method string) error {
	if !slices.Contains(audiences[method], id.Role) {
		return status.Errorf(codes.PermissionDenied, "%s may not call %s: use credentials with a role in %v", id, method, audiences[method])
	}
	if _, ok := callerSignIn(ctx); ok {
		return nil // identify has just checked it.
	}
	// An agent keeps its connection across renewals, so that it outlives the
	// certificate that it was made with. Nobody else's may.
	if id.Role != pki.RoleNode {
		return checkUnexpired(callerCertificate(ctx))
	}
	switch void, shutOut := r.standing(id.Name, callerCertificate(ctx)); {
	case void != nil:
		return void
	case method == weftv1.IdentityService_Renew_FullMethodName:
		return nil // A disabled node must be able to come back, however long that takes.
	case method == weftv1.ControlService_Attach_FullMethodName && shutOut != nil:
		r.audit(ctx, "call", method, shutOut)
		return nil // The stream refuses it, in step with the configuration.
	default:
		return shutOut
	}
}

// standing returns why a certificate no longer speaks for its node, and why the
// node may not be in the fabric.
func (r *replica) standing(node string, cert *x509.Certificate) (void, shutOut error) {
	r.store.Read(func(v *store.View) {
		if why := whyVoid(v, node, cert); why != "" {
			void = excluded(v, why)
		}
		shutOut = admits(v, node)
	})
	return void, shutOut
}

// reauthorize checks a node's standing again at each message. Otherwise a stream
// that was opened before a removal or a replacement would still speak for it.
func (r *replica) reauthorize(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	id, err := caller(stream.Context())
	if err != nil {
		return err
	}
	if id.Role != pki.RoleNode {
		return handler(service, stream)
	}
	cert := callerCertificate(stream.Context())
	return handler(service, checkedStream{stream, func() error {
		void, shutOut := r.standing(id.Name, cert)
		if void == nil && info.FullMethod == weftv1.ControlService_Attach_FullMethodName {
			return nil // As in permit.
		}
		refusal := cmp.Or(shutOut, void)
		if refusal != nil {
			r.audit(stream.Context(), "call", info.FullMethod, refusal)
		}
		return refusal
	}})
}

// checkedStream passes a message on only if check then passes.
type checkedStream struct {
	grpc.ServerStream
	check func() error
}

func (s checkedStream) RecvMsg(message any) error {
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return s.check()
}

func checkUnexpired(cert *x509.Certificate) error {
	if time.Now().After(cert.NotAfter) {
		return status.Errorf(codes.Unauthenticated, "the certificate expired at %s: get a new one", cert.NotAfter.Format(time.RFC3339))
	}
	return nil
}

func caller(ctx context.Context) (pki.Identity, error) {
	if held, ok := callerSignIn(ctx); ok {
		return held.identity, nil
	}
	id, err := pki.PeerIdentity(callerTLS(ctx))
	if err != nil {
		return id, status.Error(codes.Unauthenticated, err.Error())
	}
	return id, nil
}

// callerCertificate is for a call whose [caller] is known, and not by a token.
func callerCertificate(ctx context.Context) *x509.Certificate {
	return callerTLS(ctx).PeerCertificates[0]
}

func callerTLS(ctx context.Context) tls.ConnectionState {
	var info credentials.TLSInfo
	if p, ok := peer.FromContext(ctx); ok {
		info, _ = p.AuthInfo.(credentials.TLSInfo)
	}
	return info.State
}
