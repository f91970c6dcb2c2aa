package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft/agent/internal/enrol"
	"github.com/weftfabric/weft/agent/internal/host"
	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/peers"
	"github.com/weftfabric/weft/agent/internal/state"
	"github.com/weftfabric/weft/agent/internal/uplink"
	"github.com/weftfabric/weft/internal/health"
)

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	// A session's pump keeps a thread while it is busy. The rest needs another.
	// Setting the number also stops the runtime from lowering it if the agent is
	// later pinned to one CPU.
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	config.Log = cmp.Or(config.Log, slog.Default())
	log := config.Log
	var serving atomic.Bool
	stopProbes, err := health.Start(ctx, config.HealthListen, serving.Load, "the agent is starting, or has yet to join: see its log")
	if err != nil {
		return err
	}
	defer stopProbes()
	folder, err := state.Open(config.StateDir)
	if err != nil {
		return err
	}
	defer folder.Close()
	credentials, keepCredentials, err := identify(ctx, config)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	credentials.LogTo(log)
	node := credentials.Identity().Name
	if config.Node != "" && config.Node != node {
		return fmt.Errorf("the node is to be %q, but the certificate in %s is for %q: use that node's credentials", config.Node, cmp.Or(config.CredentialsDir, config.StateDir), node)
	}
	listener, addresses, err := listen(config.Listen, config.Advertise)
	if err != nil {
		return err
	}
	defer listener.Close()

	f := &fabric{state: folder, rdma: &rdmaDevices{options: config.RDMA}}
	f.rdma.options.Log, f.rdma.options.Addresses = log, literalAddresses(addresses)
	defer f.rdma.close()
	f.members, err = membership.New(membership.Agent{Labels: config.Labels, Plaintext: config.Plaintext, CheckRDMA: f.rdma.check, Disk: folder})
	if err != nil {
		return err
	}
	credentials.SetScreen(screenVoid(f.members))
	f.uplink, err = uplink.New(uplink.Config{
		Controllers: config.Controllers, Credentials: credentials, Incarnation: folder.Incarnation(),
		Labels: config.Labels, Addresses: addresses, Handler: f, Membership: f.members, Log: log,
	})
	if err != nil {
		return err
	}
	f.host, err = host.New(host.Config{Node: node, Socket: config.Socket, StateDir: config.StateDir, Fabric: f, Gateway: config.Gateway, Quotas: config.Quotas, Log: log})
	if err != nil {
		return err
	}
	f.Manager = peers.New(peers.Config{
		Credentials: credentials, State: folder, Listener: listener, Controller: f.uplink, Membership: f.members, Acceptor: f.host.Acceptor,
		Labels: f.Labels, RDMA: f.rdma, Plaintext: config.Plaintext, BusyPoll: config.BusyPoll, Log: log,
	})

	var loops []func(context.Context) error
	for _, build := range extraParts {
		loop, err := build(config, f)
		if err != nil {
			return err
		}
		if loop != nil {
			loops = append(loops, loop)
		}
	}

	parts, ctx := errgroup.WithContext(ctx)
	for _, loop := range loops {
		parts.Go(func() error { return loop(ctx) })
	}
	parts.Go(func() error {
		return keepCredentials(ctx, enrol.Agent{ShutOut: func() bool { return f.members.Admit(node) != nil }, Redial: f.uplink.Redial})
	})
	parts.Go(func() error { return f.uplink.Run(ctx) })
	parts.Go(func() error { return f.host.Run(ctx) })
	parts.Go(func() error { f.Run(ctx); return nil })
	serving.Store(true)
	if config.Ready != nil {
		config.Ready(listener.Addr().String())
	}
	return parts.Wait()
}
