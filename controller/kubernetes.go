package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/weftfabric/weft/controller/internal/cluster"
	"github.com/weftfabric/weft/controller/internal/store"
)

// Kubernetes lets the agents of a cluster join with service-account tokens.
type Kubernetes struct {
	// Agents is their service account, as NAMESPACE/NAME. If it is empty, none can.
	Agents string
	// API says how to reach the cluster. Nil means as the pod that this runs in.
	API *rest.Config
	// Poll is how often the cluster's nodes are listed. Zero means every 10 s.
	Poll time.Duration
}

// user is the agents' name in a TokenReview.
func (k Kubernetes) user() string {
	return "system:serviceaccount:" + strings.Replace(k.Agents, "/", ":", 1)
}

// openCluster returns nil if no agent is to join this way.
func (c Config) openCluster() (client *cluster.Client, err error) {
	k := c.Kubernetes
	namespace, account, _ := strings.Cut(k.Agents, "/")
	switch {
	case k.Agents == "":
		return client, nil
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(account)) > 0:
		return nil, fmt.Errorf("%q is not a service account: give --kubernetes-agents one as NAMESPACE/NAME", k.Agents)
	case c.AuthorityDir == "":
		return nil, errors.New("agents that join need certificates: give --ca along with --kubernetes-agents")
	case k.API == nil:
		if k.API, err = rest.InClusterConfig(); err != nil {
			return nil, fmt.Errorf("--kubernetes-agents works in a pod that has its service account's token mounted: %w", err)
		}
	}
	return cluster.New(k.API)
}

// accountVerifier is the [joinVerifier] of service-account tokens.
type accountVerifier struct{}

func (accountVerifier) verify(ctx context.Context, r *replica, credential, node string) (joinPass, error) {
	if r.cluster == nil {
		return joinPass{}, status.Error(codes.FailedPrecondition, "this controller takes no service-account tokens: start every replica with --kubernetes-agents")
	}
	bearer, err := r.cluster.Review(ctx, credential)
	switch {
	case errors.Is(err, cluster.ErrBadToken):
		return joinPass{}, status.Errorf(codes.Unauthenticated, "%v: give the agent a projected token with that audience", err)
	case err != nil:
		return joinPass{}, r.noCluster(err)
	case bearer.User != r.config.Kubernetes.user():
		return joinPass{}, status.Errorf(codes.PermissionDenied, "the token is that of %s: run the agent as the service account in the controller's --kubernetes-agents", bearer.User)
	case bearer.Node == "":
		return joinPass{}, status.Error(codes.PermissionDenied, "the token is bound to no node: use a pod's projected token, on Kubernetes 1.30 or later")
	case bearer.Node != node:
		return joinPass{}, status.Errorf(codes.PermissionDenied, "the token is bound to node %s, not %s: correct --node", bearer.Node, node)
	}
	// A pod, and so its token, outlives its node for a while.
	switch gone, err := r.cluster.Gone(ctx, node); {
	case err != nil:
		return joinPass{}, r.noCluster(err)
	case gone:
		return joinPass{}, status.Errorf(codes.PermissionDenied, "the cluster has no node %s: the agent can join once its kubelet has registered", node)
	}
	return joinPass{
		holder: "serviceaccount/" + r.config.Kubernetes.Agents, named: true, inCluster: true, made: time.Now(),
		spend: func(*store.Txn) error { return nil },
	}, nil
}

func (r *replica) noCluster(err error) error {
	r.config.Log.Warn("cannot check a join (the controller needs to create tokenreviews, and get and list nodes)", "error", err)
	return status.Error(codes.Unavailable, "the controller cannot ask the Kubernetes API: see its log")
}
