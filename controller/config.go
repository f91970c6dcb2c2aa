package controller

import (
	"log/slog"
	"time"

	"github.com/weftfabric/weft/internal/pki"
)

// Defaults for the zero values in [Config].
const (
	DefaultDownAfter    = 3 * time.Second
	DefaultGrace        = 10 * time.Second
	DefaultEventHistory = 10_000
)

// Config is what a controller needs to run.
type Config struct {
	// Listen is the host:port of the gRPC API. Port 0 picks a free one.
	Listen string
	// Credentials must have the controller role. They name the fabric.
	Credentials *pki.Credentials
	// EtcdEndpoints are the client URLs of an etcd cluster. With none, the
	// controller embeds an etcd that listens on no socket.
	EtcdEndpoints []string
	// DataDir holds the embedded etcd's data.
	DataDir string
	// MetricsListen is the host:port that serves /metrics over plain HTTP. If it
	// is empty, nothing does.
	MetricsListen string

	// DownAfter is how long a node may be silent before it is marked down, if no
	// peer has a session with it. It is at least 1.5 s.
	DownAfter time.Duration
	// Grace is how long agents have to come back after an outage of a controller
	// or of etcd.
	Grace time.Duration
	// EventHistory is about how many events are kept.
	EventHistory int

	// Log defaults to slog.Default().
	Log *slog.Logger
	// Ready, if set, is called with the API's address once it serves.
	Ready func(addr string)
}
