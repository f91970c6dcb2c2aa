package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"

	"github.com/weftfabric/weft/controller/internal/cluster"
	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/health"
	"github.com/weftfabric/weft/internal/pki"
)

// replica is one running controller.
type replica struct {
	config  Config
	store   *store.Store
	cluster *cluster.Client // nil outside Kubernetes
	streams *streams
	joiners *joiners
	planner planner
	guard   guard
	// address is where the API listens.
	address   string
	inquiries inquiries
	// httpListener is nil if no dashboard is served.
	httpListener net.Listener
	// grouping makes changes to groups take turns; at once, all but one would
	// conflict and start again.
	grouping sync.Mutex
}

// observer is the replica's [store.Observer].
type observer struct {
	*streams
	*joiners
}

// Run serves until ctx ends, and then returns nil. While etcd cannot be reached
// it keeps trying; Ready is called only once it has been read.
func Run(ctx context.Context, config Config) error {
	config, err := config.complete()
	if err != nil {
		return err
	}
	kubernetes, err := config.openCluster()
	if err != nil {
		return err
	}
	var opened atomic.Pointer[store.Store]
	inStep := func() bool { s := opened.Load(); return s != nil && s.Term() != nil }
	stopProbes, err := health.Start(ctx, config.HealthListen, inStep, "the controller is not in step with etcd: see its log")
	if err != nil {
		return err
	}
	defer stopProbes()
	listener, err := listen(ctx, "the API", config.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	var metricsListener net.Listener
	if config.MetricsListen != "" {
		if metricsListener, err = listen(ctx, "metrics", config.MetricsListen); err != nil {
			return err
		}
		defer metricsListener.Close()
	}
	var httpListener net.Listener
	if config.HTTP.Listen != "" {
		if httpListener, err = listen(ctx, "the dashboard", config.HTTP.Listen); err != nil {
			return err
		}
		defer httpListener.Close()
	}
	client, release, err := openEtcd(ctx, config)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer release()

	r := &replica{config: config, cluster: kubernetes, streams: &streams{byID: map[uint64]*outbox{}}, joiners: &joiners{byTicket: map[ticket]*joiner{}}}
	r.store = store.New(client, config.Credentials.Identity().Fabric, observer{r.streams, r.joiners}, config.Log)
	r.address, r.httpListener = listener.Addr().String(), httpListener
	opened.Store(r.store)
	return r.serve(ctx, listener, metricsListener)
}

func (c Config) complete() (Config, error) {
	c.DownAfter = cmp.Or(c.DownAfter, DefaultDownAfter)
	c.Grace = cmp.Or(c.Grace, DefaultGrace)
	c.EventHistory = cmp.Or(c.EventHistory, DefaultEventHistory)
	c.Kubernetes.Poll = cmp.Or(c.Kubernetes.Poll, defaultClusterPoll)
	c.Log = cmp.Or(c.Log, slog.Default())
	c.strain = cmp.Or(c.strain, &strain{})
	c.maxConnections = cmp.Or(c.maxConnections, maxConnections)
	switch {
	case c.Credentials == nil:
		return c, errors.New("the controller has no credentials: give it a folder with ca.crt, tls.crt and tls.key")
	case c.Credentials.Identity().Role != pki.RoleController:
		return c, fmt.Errorf("the controller's credentials are those of %s: give it a controller's", c.Credentials.Identity())
	case c.Listen == "":
		return c, errors.New("the controller has no address to listen on: give one as host:port")
	case c.DownAfter < 3*heartbeatEvery:
		return c, fmt.Errorf("nodes would be marked down after %v, between two heartbeats: allow at least %v", c.DownAfter, 3*heartbeatEvery)
	case c.Grace < 0 || c.EventHistory < 0:
		return c, errors.New("the grace period or the length of the event history is negative: give a positive one")
	}
	return c, cmp.Or(c.HTTP.check(), c.checkAuthority())
}

// silence is the part of DownAfter after which a silent stream is closed.
func (c Config) silence() time.Duration { return c.DownAfter * 2 / 3 }

// linger is the rest: how long an agent has to open another stream.
func (c Config) linger() time.Duration { return c.DownAfter - c.silence() }

func listen(ctx context.Context, purpose, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve %s (pick a free host:port): %w", purpose, err)
	}
	return listener, nil
}

func openEtcd(ctx context.Context, config Config) (*clientv3.Client, func(), error) {
	if len(config.EtcdEndpoints) > 0 {
		return store.Dial(ctx, config.etcd(), config.Credentials.Identity().Fabric, config.Log)
	}
	return store.Embed(ctx, config.DataDir)
}

func (r *replica) serve(ctx context.Context, listener, metricsListener net.Listener) error {
	metrics := newMetrics(r)
	status := grpchealth.NewServer()
	server := newServer(r, metrics, status)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		r.store.Run(ctx)
		return nil
	})
	group.Go(func() error {
		r.config.strain.measure(ctx)
		return nil
	})
	if metricsListener != nil {
		group.Go(func() error { return metrics.serve(ctx, metricsListener) })
	}
	if r.store.AwaitTerm(ctx) == nil {
		return group.Wait()
	}
	group.Go(func() error {
		for ctx.Err() == nil {
			if term := r.store.AwaitTerm(ctx); term != nil {
				status.Resume()
				r.doDuties(term)
				status.Shutdown()
			}
		}
		// Streams never finish by themselves, and agents resend what was not
		// acknowledged, so there is nothing to drain.
		server.Stop()
		return nil
	})
	group.Go(func() error {
		if err := server.Serve(netutil.LimitListener(listener, r.config.maxConnections)); !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
		return nil
	})
	if r.httpListener != nil {
		r.serveHTTP(ctx, group, server)
	}
	r.config.Log.Info("controller ready", "address", listener.Addr().String(), "fabric", r.config.Credentials.Identity().Fabric)
	if r.config.Ready != nil {
		r.config.Ready(listener.Addr().String())
	}
	return group.Wait()
}
