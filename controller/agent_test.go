package controller_test

import (
	"context"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	publish     = weftv1.EventType_EVENT_TYPE_PUBLISH
	unpublish   = weftv1.EventType_EVENT_TYPE_UNPUBLISH
	connect     = weftv1.EventType_EVENT_TYPE_CONNECT
	disconnect  = weftv1.EventType_EVENT_TYPE_DISCONNECT
	sessionUp   = weftv1.EventType_EVENT_TYPE_SESSION_UP
	sessionDown = weftv1.EventType_EVENT_TYPE_SESSION_DOWN
	nodeUp      = weftv1.EventType_EVENT_TYPE_NODE_UP
	nodeDown    = weftv1.EventType_EVENT_TYPE_NODE_DOWN
	gap         = weftv1.EventType_EVENT_TYPE_GAP
)

// agent speaks the stream protocol one message at a time.
type agent struct {
	t        *testing.T
	leave    context.CancelFunc
	silent   atomic.Bool
	inbox    chan *weftv1.AttachResponse
	ended    chan error
	welcome  *weftv1.Welcome
	sequence uint64

	mu     sync.Mutex
	stream weftv1.ControlService_AttachClient
}

func hello(incarnation uint64) *weftv1.Hello {
	return &weftv1.Hello{Version: weftv1.ControlVersion_CONTROL_VERSION_1, Incarnation: incarnation, Addresses: []string{"127.0.0.1:1"}}
}

func open(t *testing.T, c *ct.Controller, node string, h *weftv1.Hello) *agent {
	t.Helper()
	ctx, leave := context.WithCancel(t.Context())
	a := &agent{t: t, leave: leave, inbox: make(chan *weftv1.AttachResponse, 1024), ended: make(chan error, 1)}
	a.stream = must.Get(weftv1.NewControlServiceClient(c.Dial(pki.RoleNode, node)).Attach(ctx))
	a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Hello{Hello: h}})
	go func() {
		for {
			response, err := a.stream.Recv()
			if err != nil {
				a.ended <- err
				return
			}
			if response.GetHeartbeat() == nil {
				a.inbox <- response
			}
		}
	}()
	go func() {
		for ; ctx.Err() == nil && !a.silent.Load(); time.Sleep(100 * time.Millisecond) {
			a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Heartbeat{Heartbeat: &weftv1.Heartbeat{}}})
		}
	}()
	return a
}

func attach(t *testing.T, c *ct.Controller, node string, h *weftv1.Hello) *agent {
	t.Helper()
	a := open(t, c, node, h)
	a.welcome = next(a, (*weftv1.AttachResponse).GetWelcome)
	a.sequence = a.welcome.GetAckedSequence()
	return a
}

func (a *agent) send(request *weftv1.AttachRequest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.stream.Send(request) // Recv reports the failure.
}

// next skips messages up to the first of one kind.
func next[M any](a *agent, body func(*weftv1.AttachResponse) *M) *M {
	a.t.Helper()
	for {
		if m := body(ct.Receive(a.t, a.inbox)); m != nil {
			return m
		}
	}
}

// report numbers events, sends them and waits until they are stored.
func (a *agent) report(events ...*weftv1.Event) {
	a.t.Helper()
	for _, event := range events {
		a.sequence++
		event.Sequence = a.sequence
	}
	a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Events{Events: &weftv1.EventBatch{Events: events}}})
	equal(a.t, next(a, (*weftv1.AttachResponse).GetAck).GetSequence(), a.sequence)
}

func (a *agent) state(chunk *weftv1.StateChunk) {
	a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_State{State: chunk}})
}

func (a *agent) ask(peer string, last uint64) {
	a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_SessionRequest{SessionRequest: &weftv1.SessionRequest{Peer: peer, Floor: last, LastEpoch: last}}})
}

// grant waits for a grant above an epoch.
func (a *agent) grant(above uint64) *weftv1.SessionGrant {
	a.t.Helper()
	for {
		if grant := next(a, (*weftv1.AttachResponse).GetGrant); grant.GetEpoch() > above {
			return grant
		}
	}
}

// establish starts a session with peer and reports it up.
func (a *agent) establish(peer string) *weftv1.SessionReport {
	a.t.Helper()
	a.ask(peer, 0)
	grant := a.grant(0)
	session := &weftv1.SessionReport{Peer: peer, PeerIncarnation: grant.GetPeer().GetIncarnation(), Epoch: grant.GetEpoch()}
	a.report(&weftv1.Event{Type: sessionUp, Session: session})
	return session
}

func (a *agent) endsWith(code codes.Code) {
	a.t.Helper()
	hasCode(a.t, ct.Receive(a.t, a.ended), code)
}

func about(kind weftv1.EventType, name string) *weftv1.Event {
	return &weftv1.Event{Type: kind, Entry: ct.Segment(name)}
}

func types(events []*weftv1.Event) (kinds []weftv1.EventType) {
	for _, event := range events {
		kinds = append(kinds, event.GetType())
	}
	return kinds
}

func node(t *testing.T, api weftv1.FabricServiceClient, name string) *weftv1.Node {
	t.Helper()
	for _, n := range must.Get(api.ListNodes(t.Context(), &weftv1.ListNodesRequest{})).GetNodes() {
		if n.GetName() == name {
			return n
		}
	}
	t.Fatalf("node %s is not listed", name)
	return nil
}

func awaitDown(t *testing.T, api weftv1.FabricServiceClient, name string) {
	t.Helper()
	ct.Await(t, name+" is down", func() bool { return node(t, api, name).GetState() == weftv1.NodeState_NODE_STATE_DOWN })
}

// externalEtcd gives the controller an etcd on a Unix socket, and returns a client.
func externalEtcd(t *testing.T, c *ct.Controller) *clientv3.Client {
	t.Helper()
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.TickMs, config.ElectionMs = t.TempDir(), "fatal", 20, 100
	socket := url.URL{Scheme: "unix", Path: filepath.Join(config.Dir, "s")}
	config.ListenClientUrls, config.AdvertiseClientUrls, config.ListenPeerUrls = []url.URL{socket}, []url.URL{socket}, nil
	etcd := must.Get(embed.StartEtcd(config))
	t.Cleanup(etcd.Close)
	ct.Receive(t, etcd.Server.ReadyNotify())
	c.Config.EtcdEndpoints = []string{socket.String()}
	client := v3client.New(etcd.Server)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func hasCode(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
}
