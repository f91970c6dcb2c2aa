package kubejoin

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// A mood is a way for the API server to answer.
type mood string

const (
	sound   mood = "sound"
	down    mood = "down"    // Every call fails.
	empty   mood = "empty"   // There are no nodes.
	lagging mood = "lagging" // The list has only the control plane's node.
	proxied mood = "proxied" // So too, and something else answers 404 for a node.
)

const controlPlane = "control-plane"

// apiServer stands in for Kubernetes. Its tokens are AUDIENCE|USER|NODE.
type apiServer struct {
	config *rest.Config

	mu    sync.Mutex
	mood  mood
	nodes map[string]bool
	lists int
}

func podToken(node string) string { return "weft|system:serviceaccount:weft-system:agent|" + node }

func newAPIServer(t *testing.T) *apiServer {
	a := &apiServer{mood: sound, nodes: map[string]bool{controlPlane: true}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /apis/authentication.k8s.io/v1/tokenreviews", review)
	routes.HandleFunc("GET /api/v1/nodes", a.list)
	routes.HandleFunc("GET /api/v1/nodes/{name}", a.get)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if r.URL.Path == "/api/v1/nodes" {
			a.lists++
		}
		if a.mood == down || r.Header.Get("Authorization") != "Bearer controller" {
			http.Error(w, "no", http.StatusInternalServerError)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	a.config = &rest.Config{Host: server.URL, BearerToken: "controller"}
	a.config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return a
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	must.Get(w.Write(must.Get(json.Marshal(body))))
}

func review(w http.ResponseWriter, r *http.Request) {
	var body authenticationv1.TokenReview
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// A token with no audience stands for one of an authenticator that ignores them.
	if parts := strings.Split(body.Spec.Token, "|"); len(parts) == 3 && (parts[0] == "" || slices.Contains(body.Spec.Audiences, parts[0])) {
		body.Status = authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: strings.Fields(parts[0])}
		body.Status.User = authenticationv1.UserInfo{Username: parts[1], Extra: map[string]authenticationv1.ExtraValue{
			"authentication.kubernetes.io/node-name": strings.Fields(parts[2]),
		}}
	}
	reply(w, http.StatusCreated, body)
}

func metadata(name string) metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}, ObjectMeta: metav1.ObjectMeta{Name: name},
	}
}

func (a *apiServer) list(w http.ResponseWriter, _ *http.Request) {
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
	for name, there := range a.nodes {
		if there && (a.mood == sound || a.mood != empty && name == controlPlane) {
			list.Items = append(list.Items, metadata(name))
		}
	}
	reply(w, http.StatusOK, list)
}

func (a *apiServer) get(w http.ResponseWriter, r *http.Request) {
	switch name := r.PathValue("name"); {
	case a.mood == proxied:
		http.NotFound(w, r)
	case a.nodes[name] && a.mood != empty:
		reply(w, http.StatusOK, metadata(name))
	default:
		failure := apierrors.NewNotFound(schema.GroupResource{Resource: "nodes"}, name).Status()
		failure.APIVersion, failure.Kind = "v1", "Status"
		reply(w, http.StatusNotFound, failure)
	}
}

func (a *apiServer) setNode(name string, there bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.nodes[name] = there
}

func (a *apiServer) setMood(m mood) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mood = m
}

// awaitPoll returns once the controller has acted on a list made after the call.
func (a *apiServer) awaitPoll(t *testing.T) {
	t.Helper()
	lists := func() int {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.lists
	}
	before := lists()
	fabrictest.Eventually(t, "the nodes to be listed", func() bool { return lists() >= before+2 })
}
