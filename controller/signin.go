package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/controller/internal/web"
	"github.com/weftfabric/weft/internal/apierror"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	defaultSignInTTL = 12 * time.Hour
	// maxSignInsEach is by name and role, so that one operator cannot lock out another.
	maxSignInsEach = 1000
	// A token is weftsi1.ID.SECRET.
	signInPrefix   = "weftsi1."
	signInIDLength = 10
)

// signIns are by id.
var signIns = store.JSONTable[signIn]("signins") //nolint:misspell // Not "signings".

var (
	errNoSignIn  = status.Error(codes.Unauthenticated, "no token or certificate was shown: `weft dashboard` prints a link that signs in, and with --bearer a token")
	errBadSignIn = status.Error(codes.Unauthenticated, "the sign-in is unknown, revoked or expired: get another from `weft dashboard`")
)

// signIn is what is kept of a bearer token.
type signIn struct {
	ID         string    `json:"id"`
	SecretHash []byte    `json:"secret_hash"`
	Name       string    `json:"name"`
	Role       pki.Role  `json:"role"`
	Created    time.Time `json:"created"`
	Expires    time.Time `json:"expires"`
}

func (s signIn) expired() bool { return time.Now().After(s.Expires) }

func (s signIn) message(id string) *weftv1.SignIn {
	return &weftv1.SignIn{Id: id, Name: s.Name, Role: string(s.Role), Created: timestamppb.New(s.Created), Expires: timestamppb.New(s.Expires)}
}

// findSignIn reads only the view, so a wrong guess costs etcd nothing.
func (r *replica) findSignIn(token string) (held signIn, _ error) {
	if token == "" {
		return held, errNoSignIn
	}
	id, _, _ := strings.Cut(strings.TrimPrefix(token, signInPrefix), ".")
	r.store.Read(func(v *store.View) { held, _ = signIns.Get(v, id) })
	if subtle.ConstantTimeCompare(held.SecretHash, hashSecret(token)) != 1 || held.expired() {
		return signIn{}, errBadSignIn
	}
	return held, nil
}

type signInService struct {
	weftv1.UnimplementedSignInServiceServer
	*replica
}

func (s signInService) CreateSignIn(ctx context.Context, request *weftv1.CreateSignInRequest) (_ *weftv1.CreateSignInResponse, err error) {
	defer s.auditFailure(ctx, "signin.create", request.GetRole(), &err)
	record, err := grantSignIn(ctx, request)
	if err != nil {
		return nil, err
	}
	if who, _ := caller(ctx); who.Role == pki.RoleViewer && !s.guard.signIns.allow(who.Name, time.Now()) {
		return nil, status.Errorf(codes.ResourceExhausted, "%s may sign in %d times at once, and then once a minute: use a token more than once, or wait", auditName(who), signInBurst)
	}
	token := signInPrefix + record.ID + "." + strings.ToLower(rand.Text())
	record.SecretHash = hashSecret(token)
	event := auditEvent(ctx, "signin.create", record.ID, nil)
	event.Reason = "as " + string(record.Role) + " until " + record.Expires.UTC().Format(time.RFC3339)
	err = s.commit(ctx, func(tx *store.Txn) error {
		held := 0
		for _, other := range signIns.All(tx.View()) {
			if other.Name == record.Name && other.Role == record.Role {
				held++
			}
		}
		if held >= maxSignInsEach {
			return status.Errorf(codes.ResourceExhausted, "%s/%s has %d sign-ins already: use a token more than once, or revoke some", record.Role, record.Name, held)
		}
		signIns.Put(tx, record.ID, record)
		tx.Record(event)
		return nil
	})
	if err != nil {
		return nil, err
	}
	response := &weftv1.CreateSignInResponse{SignIn: record.message(record.ID), Token: token}
	if base := s.dashboardURL(ctx); base != "" {
		response.Link = web.Link(base, token)
	}
	return response, nil
}

// grantSignIn gives no more than the caller's certificate does, and for no longer.
func grantSignIn(ctx context.Context, request *weftv1.CreateSignInRequest) (signIn, error) {
	if _, byToken := callerSignIn(ctx); byToken {
		return signIn{}, status.Error(codes.PermissionDenied, "a token cannot make another: show a certificate, as `weft dashboard` does")
	}
	who, err := caller(ctx)
	if err != nil {
		return signIn{}, err
	}
	role := cmp.Or(pki.Role(request.GetRole()), who.Role)
	if role != who.Role && role != pki.RoleViewer {
		return signIn{}, status.Errorf(codes.PermissionDenied, "%s may not sign in as %s: ask for viewer, or use an admin's credentials", who, role)
	}
	now := time.Now()
	ttl := min(cmp.Or(request.GetTtl().AsDuration(), defaultSignInTTL), callerCertificate(ctx).NotAfter.Sub(now))
	return signIn{ID: strings.ToLower(rand.Text()[:signInIDLength]), Name: who.Name, Role: role, Created: now, Expires: now.Add(ttl)}, nil
}

func (s signInService) ListSignIns(_ context.Context, request *weftv1.ListSignInsRequest) (*weftv1.ListSignInsResponse, error) {
	response := &weftv1.ListSignInsResponse{}
	s.store.Read(func(v *store.View) {
		response.SignIns, response.NextPageToken = listPage(request.GetPageSize(), unexpired(v, signIns, request.GetPageToken(), signIn.message))
	})
	return response, nil
}

func (s signInService) RevokeSignIn(ctx context.Context, request *weftv1.RevokeSignInRequest) (_ *weftv1.RevokeSignInResponse, err error) {
	id := request.GetId()
	defer s.auditFailure(ctx, "signin.revoke", id, &err)
	who, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	return &weftv1.RevokeSignInResponse{}, s.commit(ctx, func(tx *store.Txn) error {
		held, ok := signIns.Read(tx, id)
		if !ok {
			return apierror.NotFound(apierror.SignIn, id, "there is no sign-in "+id+": see `weft dashboard list`")
		}
		if who.Role != pki.RoleAdmin && (held.Name != who.Name || held.Role != who.Role) {
			return status.Errorf(codes.PermissionDenied, "sign-in %s is %s/%s's: use an admin's credentials", id, held.Role, held.Name)
		}
		signIns.Remove(tx, id)
		tx.Record(auditEvent(ctx, "signin.revoke", id, nil))
		return nil
	})
}

func (r *replica) sweepSignIns(term *store.Term) error {
	return r.store.Update(term, func(tx *store.Txn) error {
		signIns.RemoveSome(tx, func(_ string, held signIn) bool { return held.expired() })
		return nil
	})
}
