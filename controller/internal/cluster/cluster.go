// Package cluster asks a Kubernetes API server about tokens and nodes.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// audience is the one that an agent's token must be made for.
const audience = "weft"

const (
	// nodeNameKey is where a review names the node of the pod that holds the token.
	nodeNameKey = "authentication.kubernetes.io/node-name"

	// callTimeout leaves a join time to answer before its agent gives up.
	callTimeout = 5 * time.Second
	listTimeout = time.Minute
	// Strangers can cause reviews, so the calls of one replica are bounded.
	callsPerSecond = 100
	callBurst      = 200
)

// ErrBadToken marks a token that the API server has judged, and found wanting.
var ErrBadToken = errors.New("the cluster does not accept the token for the audience " + audience)

// Client is safe for concurrent use.
type Client struct{ api *rest.RESTClient }

// New does not connect yet.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	if err := errors.Join(authenticationv1.AddToScheme(scheme), metav1.AddMetaToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.NegotiatedSerializer = &authenticationv1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.Burst = "weft-controller", callsPerSecond, callBurst
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("reach the Kubernetes API: %w", err)
	}
	return &Client{api}, nil
}

// Bearer is whom a token speaks for.
type Bearer struct {
	// User is system:serviceaccount:NAMESPACE:NAME for a service account.
	User string
	// Node is empty if the token is bound to none.
	Node string
}

// Review checks a token. Any error but [ErrBadToken] says nothing of it.
func (c *Client) Review(ctx context.Context, token string) (Bearer, error) {
	if token == "" {
		return Bearer{}, fmt.Errorf("%w: it is empty", ErrBadToken)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}}}
	var review authenticationv1.TokenReview
	if err := c.api.Post().AbsPath("/apis/authentication.k8s.io/v1/tokenreviews").Body(request).Do(ctx).Into(&review); err != nil {
		return Bearer{}, fmt.Errorf("create a TokenReview: %w", err)
	}
	// An authenticator that knows nothing of audiences passes a token, and names none.
	if !review.Status.Authenticated || !slices.Contains(review.Status.Audiences, audience) {
		return Bearer{}, fmt.Errorf("%w (%.200q)", ErrBadToken, review.Status.Error)
	}
	bearer := Bearer{User: review.Status.User.Username}
	if nodes := review.Status.User.Extra[nodeNameKey]; len(nodes) == 1 {
		bearer.Node = nodes[0]
	}
	return bearer, nil
}

// Nodes returns the names of the nodes from the API server's cache, which may lag.
func (c *Client) Nodes(ctx context.Context) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var list metav1.PartialObjectMetadataList
	err := c.api.Get().AbsPath("/api/v1/nodes").Param("resourceVersion", "0").
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").Do(ctx).Into(&list)
	if err != nil {
		return nil, fmt.Errorf("list the cluster's nodes: %w", err)
	}
	names := make(map[string]bool, len(list.Items))
	for i := range list.Items {
		names[list.Items[i].Name] = true
	}
	return names, nil
}

// Gone reports whether the API server itself says that there is no such node now.
func (c *Client) Gone(ctx context.Context, node string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := c.api.Get().AbsPath("/api/v1/nodes", node).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Error()
	switch {
	case err == nil:
		return false, nil
	case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err): // not a proxy's 404
		return true, nil
	default:
		return false, fmt.Errorf("get node %s from the cluster: %w", node, err)
	}
}
