package controller

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/controller/internal/web"
	"github.com/weftfabric/weft/internal/pki"
)

// viaGateway is the AuthInfo of the REST gateway's own connection.
type viaGateway struct{}

func (viaGateway) AuthType() string { return "gateway" }

// signedIn is the AuthInfo of a caller that showed a good bearer token.
type signedIn struct {
	id       string
	identity pki.Identity
	expires  time.Time
}

func (signedIn) AuthType() string { return "sign-in" }

func callerSignIn(ctx context.Context) (held signedIn, ok bool) {
	if p, known := peer.FromContext(ctx); known {
		held, ok = p.AuthInfo.(signedIn)
	}
	return held, ok
}

// identify comes first for every call. For one from the gateway, it makes the HTTP
// client the peer, so that nothing after it need know how the call came.
func (r *replica) identify(ctx context.Context, info *tap.Info) (context.Context, error) {
	p, _ := peer.FromContext(ctx)
	if _, relayed := p.AuthInfo.(viaGateway); !relayed {
		return r.screenStrangers(ctx, info)
	}
	proof := web.ProofIn(info.Header)
	client := &peer.Peer{Addr: clientAddress(proof.Address)}
	ctx = peer.NewContext(ctx, client)
	var err error
	if client.AuthInfo, err = r.judge(proof); err != nil {
		r.audit(ctx, "call", "", err)
	}
	return ctx, err
}

func (r *replica) judge(proof web.Proof) (credentials.AuthInfo, error) {
	if len(proof.Certificate) > 0 {
		cert, err := x509.ParseCertificate(proof.Certificate)
		if err != nil {
			return nil, status.Error(codes.Unauthenticated, err.Error())
		}
		return credentials.TLSInfo{State: tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}}}, nil
	}
	held, err := r.findSignIn(proof.Token)
	if err != nil {
		return nil, err
	}
	identity := pki.Identity{Fabric: r.config.Credentials.Identity().Fabric, Role: held.Role, Name: held.Name}
	return signedIn{id: held.ID, identity: identity, expires: held.Expires}, nil
}

func clientAddress(hostPort string) net.Addr {
	address, _ := netip.ParseAddrPort(hostPort) // net/http wrote it.
	return net.TCPAddrFromAddrPort(address)
}

// endWithSignIn ends a stream when the token that opened it expires or is revoked.
func (r *replica) endWithSignIn(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	held, ok := callerSignIn(stream.Context())
	if !ok {
		return handler(service, stream)
	}
	ctx, cancel := context.WithDeadline(stream.Context(), held.expires)
	defer cancel()
	go func() {
		defer cancel()
		r.awaitRevocation(ctx, held.id)
	}()
	err := handler(service, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
	if ctx.Err() != nil && stream.Context().Err() == nil {
		return errBadSignIn
	}
	return err
}

func (r *replica) awaitRevocation(ctx context.Context, id string) {
	for {
		var stands bool
		var changed <-chan struct{}
		r.store.Read(func(v *store.View) {
			_, stands = signIns.Get(v, id)
			changed = signIns.Changed(v)
		})
		if !stands {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
