package controller

import (
	"bytes"
	"context"
	"crypto/x509"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A joinVerifier checks one kind of join credential. Its errors are gRPC statuses,
// which a stranger reads.
type joinVerifier interface {
	verify(ctx context.Context, r *replica, credential, node string) (joinPass, error)
}

var joinVerifiers = map[weftv1.JoinKind]joinVerifier{
	weftv1.JoinKind_JOIN_KIND_TOKEN:           tokenVerifier{},
	weftv1.JoinKind_JOIN_KIND_SERVICE_ACCOUNT: accountVerifier{},
}

// A joinPass is what a good credential allows.
type joinPass struct {
	// holder names the credential in the audit trail.
	holder string
	// named is whether it was made for this node, and so may take over its name.
	named bool
	// inCluster is whether the node is to leave when it leaves Kubernetes.
	inCluster bool
	made      time.Time
	// spend runs in the join's transaction, and may still refuse.
	spend func(*store.Txn) error
}

// enrolment says which key holds a name. It is stored with the join, so that two
// joins cannot both get a name that has yet to attach.
type enrolment struct {
	Key    []byte    `json:"key"` // a pki.Pin
	Joined time.Time `json:"joined"`
	Holder string    `json:"holder"`
	// InCluster is as in joinPass.
	InCluster bool `json:"in_cluster,omitempty"`
	// Left says that nobody has held the name since Joined, when its node left Kubernetes.
	Left bool `json:"left,omitempty"`
}

// enrolments are by node.
var enrolments = store.JSONTable[enrolment]("enrolments")

// identityService gives nodes their certificates.
type identityService struct {
	weftv1.UnimplementedIdentityServiceServer
	*replica
}

func (s identityService) Join(ctx context.Context, request *weftv1.JoinRequest) (response *weftv1.JoinResponse, err error) {
	node := request.GetNode()
	defer s.auditFailure(ctx, actionJoin, node, &err)
	verifier := joinVerifiers[request.GetKind()]
	if verifier == nil {
		return nil, status.Errorf(codes.InvalidArgument, "this controller takes no credential of kind %v: use a token", request.GetKind())
	}
	if s.store.Term() == nil {
		return nil, errNoEtcd
	}
	pass, err := verifier.verify(ctx, s.replica, request.GetCredential(), node)
	if err != nil {
		return nil, err
	}
	key, err := pki.ParseRequest(request.GetCertificateRequest())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	event := auditEvent(ctx, actionJoin, node, nil)
	event.Audit.Actor, event.Reason = pass.holder, "from "+event.GetAudit().GetActor()
	var joined time.Time
	err = s.commit(ctx, func(tx *store.Txn) (err error) {
		joined, err = enrol(tx, node, key.Pin, pass, event)
		return err
	})
	if err != nil {
		return nil, err
	}
	chain, err := authority.SignNode(node, key, joined, s.config.certificateLifetime())
	return &weftv1.JoinResponse{Chain: chain, Roots: s.config.Credentials.Roots()}, err
}

// enrol gives a name to a key, and returns since when the key has had it.
func enrol(tx *store.Txn, name string, key pki.Pin, pass joinPass, event *weftv1.Event) (time.Time, error) {
	if err := admits(tx.View(), name); err != nil {
		return time.Time{}, err
	}
	// A removal dates from its staging, so it would not void a certificate of now.
	if readPolicy(tx).next.Admit(name) != nil {
		return time.Time{}, errDeparting
	}
	removed := removedAt(tx.View(), name)
	if !pass.made.After(removed) {
		return time.Time{}, status.Errorf(codes.PermissionDenied, "%s is older than the removal of node %s: make another with `weft token create`", pass.holder, name)
	}
	node, _ := tx.Node(name)
	held, _ := enrolments.Read(tx, name)
	enrolled := held.Joined.After(removed) && !held.Left
	switch sameKey := enrolled && bytes.Equal(held.Key, key[:]); {
	case sameKey && held.Holder == pass.holder:
		return held.Joined, nil
	case sameKey:
	case (enrolled || node.Incarnation != 0) && !pass.named:
		return time.Time{}, status.Errorf(codes.AlreadyExists, "there is a node %s already: pick another name, or replace it with a token from `weft token create --node %s`", name, name)
	default:
		// The time must follow what it supersedes, whichever replica's clock gave that.
		held.Key, held.Joined = key[:], latest(time.Now(), pass.made, held.Joined.Add(1))
	}
	if err := pass.spend(tx); err != nil {
		return time.Time{}, err
	}
	held.Holder, held.InCluster, held.Left = pass.holder, pass.inCluster, false
	enrolments.Put(tx, name, held)
	tx.Record(event)
	return held.Joined, nil
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (s identityService) Renew(ctx context.Context, request *weftv1.RenewRequest) (response *weftv1.RenewResponse, err error) {
	id, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	defer s.auditFailure(ctx, "node.renew", id.Name, &err)
	if s.store.Term() == nil {
		return nil, errNoEtcd
	}
	cert := callerCertificate(ctx)
	key, err := pki.ParseRequest(request.GetCertificateRequest())
	switch {
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	case !pki.Renewable(cert):
		return nil, status.Error(codes.FailedPrecondition, "the certificate did not come of a join: get the next from whoever issued it")
	case key.Pin != pki.PinOf(cert):
		return nil, status.Error(codes.InvalidArgument, "a renewal keeps the node's key: join again to change it")
	}
	if err := checkUnexpired(cert); err != nil {
		return nil, err
	}
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	chain, err := authority.SignNode(id.Name, key, pki.Issued(cert), s.config.certificateLifetime())
	return &weftv1.RenewResponse{Chain: chain, Roots: s.config.Credentials.Roots()}, err
}

// whyVoid says why a certificate no longer speaks for its node, or nothing.
func whyVoid(v *store.View, name string, cert *x509.Certificate) string {
	issued := pki.Issued(cert)
	if removed := removedAt(v, name); !issued.After(removed) {
		return "the certificate of node " + name + " is from before its removal at " + removed.UTC().Format(time.RFC3339) +
			": once `weft node add` has let the name back in, restart the agent with a new token or certificate"
	}
	if held, _ := enrolments.Get(v, name); issued.Before(held.Joined) {
		if held.Left {
			return departure(name) + ": its agent joins again once it is back"
		}
		return "another agent has joined as node " + name + " since this certificate was issued: stop this one, or give it another name"
	}
	return ""
}

// commit is Update with a gRPC status for an error.
func (r *replica) commit(ctx context.Context, change func(*store.Txn) error) error {
	err := r.store.Update(ctx, change)
	if _, isStatus := status.FromError(err); !isStatus {
		r.config.Log.Warn("a change was not stored", "error", err)
		return errNoEtcd
	}
	return err
}

// auditFailure is deferred by a method that audits its success in its transaction.
func (r *replica) auditFailure(ctx context.Context, action, target string, err *error) {
	if *err != nil {
		r.audit(ctx, action, target, *err)
	}
}
