package controller

import (
	"log/slog"
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/pki"
)

// Defaults for the zero values in [Config].
const (
	DefaultDownAfter    = 2400 * time.Millisecond
	DefaultGrace        = 10 * time.Second
	DefaultEventHistory = 10_000

	DefaultCertificateLifetime = 30 * 24 * time.Hour
)

// Config is what a controller needs to run.
type Config struct {
	// Listen is the host:port of the gRPC API. Port 0 picks a free one.
	Listen string
	// Advertise is the host or host:port at which other replicas reach the API. It
	// defaults to Listen, with the host's name in place of a wildcard.
	Advertise string
	// Credentials must have the controller role. They name the fabric.
	Credentials *pki.Credentials
	// AuthorityDir holds the CA that signs the certificates of nodes that join. If
	// it is empty, none can join or renew.
	AuthorityDir string
	// CertificateLifetime is how long those certificates last.
	CertificateLifetime time.Duration
	// EtcdEndpoints are the client URLs of an etcd cluster. With none, the
	// controller embeds an etcd that listens on no socket.
	EtcdEndpoints []string
	// EtcdCA is a PEM file that verifies etcd. EtcdCert and EtcdKey are PEM files
	// that etcd verifies.
	EtcdCA, EtcdCert, EtcdKey string
	// EtcdUser logs in to etcd, with the password in the file.
	EtcdUser, EtcdPasswordFile string
	// DataDir holds the embedded etcd's data.
	DataDir string
	// HTTP is the listener of the dashboard and REST.
	HTTP HTTP
	// MetricsListen is the host:port that serves /metrics over plain HTTP. If it
	// is empty, nothing does.
	MetricsListen string
	// HealthListen is the same for /livez and /readyz.
	HealthListen string
	// Kubernetes is the cluster whose agents may join, if any.
	Kubernetes Kubernetes

	// DownAfter is how long a node may be silent before it is marked down, if no
	// peer reaches it. It is at least 1.5 s.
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

	// These are set beforehand only by tests.
	strain         *strain
	maxConnections int
}

func (c Config) etcd() store.External {
	return store.External{
		Endpoints: c.EtcdEndpoints, CAFile: c.EtcdCA, CertFile: c.EtcdCert, KeyFile: c.EtcdKey,
		User: c.EtcdUser, PasswordFile: c.EtcdPasswordFile,
	}
}
