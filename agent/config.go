// Package agent is the daemon that runs on every node. It serves the local
// socket, keeps the stream to the controller, and carries sessions to other
// nodes. It is not API: run it with "weft agent".
package agent

import (
	"context"
	"log/slog"
	"net"

	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// Config says how to run an agent.
type Config struct {
	// Node is this node's name. It must be the one in the certificate; empty
	// means that one or, for a first join, the host's name.
	Node string
	// Labels describe this node to access rules and selectors.
	Labels map[string]string
	// Socket is the path of the Unix socket that applications attach to.
	Socket string
	// StateDir holds what outlives a restart. One agent uses it at a time.
	StateDir string
	// CredentialsDir holds ca.crt, tls.crt and tls.key. If it is empty, the agent
	// gets its own from a controller, keeps them in StateDir and renews them.
	CredentialsDir string
	// TokenFile holds the join token with which it gets them.
	TokenFile string
	// ServiceAccountTokenFile holds a Kubernetes token to join with instead, and
	// ControllerCAFile the roots by which the agent then knows a controller.
	ServiceAccountTokenFile, ControllerCAFile string
	// Controllers are the host:port addresses of the controller's replicas.
	Controllers []string
	// Listen is the host:port on which other agents open links. Port 0 picks a
	// free one.
	Listen string
	// Advertise lists the addresses at which other agents reach Listen, each a
	// host or a host:port. Empty means Listen itself or, if that is a wildcard,
	// the addresses of this host's interfaces.
	Advertise []string
	// Plaintext lets a link go on unencrypted after its authenticated handshake,
	// if the agent at the other end allows that too.
	Plaintext bool
	// RDMA overrides the choice of ports. The fabric's configuration decides
	// whether RDMA is used at all.
	RDMA rdma.Options
	// BusyPoll spends a CPU on polling in place of sleeping.
	BusyPoll bool
	// Quotas bound what each client may hold of the agent.
	Quotas quota.Config
	// Gateway, if set, serves a connection to Socket that speaks gRPC, until that
	// or ctx ends. dial attaches to this agent with the identity of conn's peer;
	// the gateway closes what it has dialled before it returns.
	Gateway func(ctx context.Context, conn net.Conn, dial local.Dialer)
	// KubeletDir, if set, is the kubelet's root folder, and makes the agent the CSI
	// driver named CSIDriver.
	KubeletDir, CSIDriver string
	// HealthListen is the host:port that serves /livez and /readyz over plain HTTP.
	// If it is empty, nothing does.
	HealthListen string
	// MetricsListen is the same for /metrics.
	MetricsListen string
	// Log receives the agent's log. Nil means slog.Default().
	Log *slog.Logger
	// Ready, if set, is called with the link listener's address once the local
	// socket serves. A controller need not be reachable by then, unless the
	// node has to join.
	Ready func(addr string)
}
