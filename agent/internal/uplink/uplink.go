// Package uplink is the agent's end of the control plane: one stream to any
// controller, kept up for as long as the agent runs, and the look-ups.
package uplink

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"buf.build/go/protovalidate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// defaultBacklog is how many events are kept while no controller stores them.
const defaultBacklog = 16_384

const (
	retryFirst = 50 * time.Millisecond
	retryCap   = time.Second
	// patience is how long a look-up or a session request waits for a controller.
	patience = 2 * time.Second
)

// Handler is the agent as the uplink sees it. Its methods may call the
// Uplink. Floor and State may run alongside the others,
// which come one at a time, in order, and hold up the stream while they run.
type Handler interface {
	// Floor returns the highest epoch that the node has seen.
	Floor() uint64
	// State returns all that is published and every session that has not ended.
	// It must reflect every event already passed to Report.
	State() ([]*weftv1.Entry, []*weftv1.SessionReport)
	// Welcome gives the agent's own node, each time a controller admits it.
	Welcome(self *weftv1.Node)
	// Grant offers a session, asked for by either node. It may repeat.
	Grant(*weftv1.SessionGrant)
	// Refuse fails a RequestSession with a *fault.Error that names the peer.
	Refuse(peer string, err error)
	// End says that the pair's epochs up to one are over. It may repeat.
	End(*weftv1.SessionEnd)
	// Peer gives the present state of a node that the agent has a session with.
	Peer(*weftv1.Node)
	// Revoke carries out an admin's revocation, and reports an event that says so.
	// It may repeat.
	Revoke(segment *weftv1.Entry)
}

// Config describes the agent and where its controllers are.
type Config struct {
	// Controllers are host:port addresses of replicas; any one will do.
	Controllers []string
	// Credentials must have the node role. They name the node.
	Credentials *pki.Credentials
	// Incarnation is random and not zero.
	Incarnation uint64
	Labels      map[string]string
	// Addresses are where the agent accepts links, best first.
	Addresses []string
	Handler   Handler
	// Membership is required.
	Membership Membership
	// Backlog defaults to defaultBacklog.
	Backlog int
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Uplink is safe for concurrent use.
type Uplink struct {
	config Config
	conn   *line
	client weftv1.ControlServiceClient
	// wake tells the stream's sender that there may be work.
	wake chan struct{}
	// delivering makes calls of the Handler come one at a time.
	delivering sync.Mutex
	// joins counts the calls of JoinGroup that are under way.
	joins atomic.Int32
	// answer is to the latest step of a change, until it is sent.
	answer atomic.Pointer[weftv1.ConfigAnswer]

	mu       sync.Mutex
	backlog  backlog
	acked    uint64              // the last event that the controller has stored
	requests map[string]*request // by peer; unanswered
	attached bool
	// attachments counts the times that attached has been set.
	attachments uint64
}

// New checks the configuration. Nothing connects until Run or a look-up.
func New(config Config) (*Uplink, error) {
	if id := config.Credentials.Identity(); id.Role != pki.RoleNode {
		return nil, fmt.Errorf("the agent's credentials are those of %s: give it a node's", id)
	}
	if config.Backlog <= 0 {
		config.Backlog = defaultBacklog
	}
	if config.Log == nil {
		config.Log = slog.Default()
	}
	u := &Uplink{
		config:   config,
		wake:     make(chan struct{}, 1),
		backlog:  backlog{limit: config.Backlog},
		requests: map[string]*request{},
	}
	if err := protovalidate.Validate(u.hello(0)); err != nil {
		return nil, fmt.Errorf("no controller would admit this agent: %w", err)
	}
	u.conn = &line{dial: func() (*grpc.ClientConn, error) {
		return replicas.Dial(config.Controllers, config.Credentials.ClientTLS(pki.HasRole(pki.RoleController)))
	}}
	if err := u.conn.redial(); err != nil {
		return nil, err
	}
	u.client = weftv1.NewControlServiceClient(u.conn)
	return u, nil
}

func (u *Uplink) hello(floor uint64) *weftv1.Hello {
	return &weftv1.Hello{
		Version:     weftv1.ControlVersion_CONTROL_VERSION_1,
		Incarnation: u.config.Incarnation,
		Labels:      u.config.Labels,
		Addresses:   u.config.Addresses,
		Floor:       floor,
		Plaintext:   u.config.Membership.Plaintext(),
	}
}

// Run keeps a stream to a controller until ctx ends, then releases the Uplink.
// It is called once.
func (u *Uplink) Run(ctx context.Context) error {
	var expiry sync.WaitGroup
	expiry.Go(func() { u.expireRequests(ctx) })
	u.reattach(ctx)
	expiry.Wait()
	return u.conn.Close()
}

// Attached reports whether a controller has admitted the present stream.
func (u *Uplink) Attached() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.attached
}

// Report numbers an event, stamps it with the time and queues it. It takes
// ownership of the event, never blocks and never calls the Handler.
func (u *Uplink) Report(event *weftv1.Event) {
	event.Time = timestamppb.Now()
	u.mu.Lock()
	u.backlog.add(event)
	u.mu.Unlock()
	u.wakeSender()
}

func (u *Uplink) wakeSender() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}
