package controller

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	maxTokens       = 10_000
	tokenSweepEvery = time.Minute
)

// tokens are by id.
var tokens = store.JSONTable[joinToken]("tokens")

// A caller that lacks the secret learns nothing of which tokens there are.
var errBadToken = status.Error(codes.Unauthenticated, "the token is unknown, revoked or long expired: make another with `weft token create`")

// joinToken is what is kept of a token. Its secret is long and random, so a plain
// hash hides it.
type joinToken struct {
	SecretHash []byte    `json:"secret_hash"`
	Node       string    `json:"node,omitempty"`
	MaxUses    uint32    `json:"max_uses,omitempty"`
	Uses       uint32    `json:"uses,omitempty"`
	Created    time.Time `json:"created"`
	Expires    time.Time `json:"expires"`
	Creator    string    `json:"creator"`
}

func hashSecret(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func (t joinToken) expired() bool { return time.Now().After(t.Expires) }

func (t joinToken) message(id string) *weftv1.Token {
	return &weftv1.Token{
		Id: id, Node: t.Node, MaxUses: t.MaxUses, Uses: t.Uses,
		Created: timestamppb.New(t.Created), Expires: timestamppb.New(t.Expires), Creator: t.Creator,
	}
}

func (s identityService) CreateToken(ctx context.Context, request *weftv1.CreateTokenRequest) (response *weftv1.CreateTokenResponse, err error) {
	defer s.auditFailure(ctx, "token.create", request.GetNode(), &err)
	if _, err := s.authority(); err != nil {
		return nil, err
	}
	root, err := s.config.Credentials.RootPin()
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	token := pki.NewToken(s.config.Credentials.Identity().Fabric, root)
	event := auditEvent(ctx, "token.create", token.ID, nil)
	now := time.Now()
	record := joinToken{
		SecretHash: hashSecret(token.Secret), Node: request.GetNode(), MaxUses: request.GetMaxUses(),
		Created: now, Expires: now.Add(request.GetTtl().AsDuration()), Creator: event.GetAudit().GetActor(),
	}
	if record.Node != "" {
		event.Reason = "for node " + record.Node
	}
	err = s.commit(ctx, func(tx *store.Txn) error {
		if tokens.Len(tx.View()) >= maxTokens {
			return status.Errorf(codes.ResourceExhausted, "there are %d tokens already: revoke some", maxTokens)
		}
		tokens.Put(tx, token.ID, record)
		tx.Record(event)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &weftv1.CreateTokenResponse{Token: record.message(token.ID), Text: token.Text()}, nil
}

func (s identityService) ListTokens(_ context.Context, request *weftv1.ListTokensRequest) (*weftv1.ListTokensResponse, error) {
	response := &weftv1.ListTokensResponse{}
	s.store.Read(func(v *store.View) {
		response.Tokens, response.NextPageToken = listPage(request.GetPageSize(), unexpired(v, tokens, request.GetPageToken(), joinToken.message))
	})
	return response, nil
}

func (s identityService) RevokeToken(ctx context.Context, request *weftv1.RevokeTokenRequest) (response *weftv1.RevokeTokenResponse, err error) {
	id := request.GetId()
	defer s.auditFailure(ctx, "token.revoke", id, &err)
	return &weftv1.RevokeTokenResponse{}, s.commit(ctx, func(tx *store.Txn) error {
		if _, ok := tokens.Read(tx, id); !ok {
			return apierror.NotFound(apierror.Token, id, "there is no token "+id+": see `weft token list`")
		}
		tokens.Remove(tx, id)
		tx.Record(auditEvent(ctx, "token.revoke", id, nil))
		return nil
	})
}

// tokenVerifier is the [joinVerifier] of tokens. It reads only the view, so a
// wrong guess costs etcd nothing.
type tokenVerifier struct{}

func (tokenVerifier) verify(_ context.Context, r *replica, credential, node string) (joinPass, error) {
	token, err := pki.ParseToken(credential)
	if err != nil {
		return joinPass{}, status.Error(codes.Unauthenticated, err.Error())
	}
	var record joinToken
	r.store.Read(func(v *store.View) { record, _ = tokens.Get(v, token.ID) })
	switch {
	case subtle.ConstantTimeCompare(record.SecretHash, hashSecret(token.Secret)) != 1:
		return joinPass{}, errBadToken
	case record.expired():
		return joinPass{}, status.Errorf(codes.Unauthenticated, "token %s expired at %s: make another with `weft token create`", token.ID, record.Expires.Format(time.RFC3339))
	case record.Node != "" && record.Node != node:
		return joinPass{}, status.Errorf(codes.PermissionDenied, "token %s is for node %s, not %s: correct --node, or make another", token.ID, record.Node, node)
	}
	spend := func(tx *store.Txn) error {
		record, ok := tokens.Read(tx, token.ID)
		if !ok {
			return errBadToken
		}
		if record.MaxUses != 0 && record.Uses >= record.MaxUses {
			return status.Errorf(codes.PermissionDenied, "token %s is used up: make another with `weft token create`", token.ID)
		}
		record.Uses++
		tokens.Put(tx, token.ID, record)
		return nil
	}
	return joinPass{holder: "token/" + token.ID, named: record.Node != "", made: record.Created, spend: spend}, nil
}

// sweepTokens deletes expired tokens, a transaction's worth each time.
func (r *replica) sweepTokens(term *store.Term) error {
	return r.store.Update(term, func(tx *store.Txn) error {
		tokens.RemoveSome(tx, func(_ string, token joinToken) bool { return token.expired() })
		return nil
	})
}
