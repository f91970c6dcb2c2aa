package management

import (
	"context"
	"errors"
	"hash/maphash"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxRemembered bounds the nodes whose addresses outlast the controller.
	maxRemembered = 1024
	// maxRelays bounds the relays that are tried for one node.
	maxRelays = 4
)

// Agent is the rest of the agent. Its errors are *fault.Errors.
type Agent interface {
	RDMA
	// Dial is a Dialer. The far end passes the connection to Service.Serve.
	Dial(ctx context.Context, to Path) (net.Conn, error)
	// Lookup asks the controller for a node's addresses.
	Lookup(ctx context.Context, node string) ([]string, error)
	// Addresses returns a node's addresses if the agent keeps them current.
	Addresses(node string) []string
	// Relays returns the nodes that may forward for this one, best first.
	Relays() []string
	Information() *weftv1.NodeInformation
	// Links returns the link of each session, in order of peer.
	Links() []*weftv1.LinkCounters
	// Peers returns the nodes that have a session with this one, in order.
	Peers() []string
	// Linked reports whether a link carries a session with the node now.
	Linked(node string) bool
	Clients() int
	Drops() map[string]uint64
	// Report queues an event for the controller, and never blocks.
	Report(*weftv1.Event)
}

// Service is an agent's use of management datagrams. It is safe for concurrent use.
type Service struct {
	agent    Agent
	node     string
	lines    *lines
	pairings *pairings
	exchange *Exchange
	traps    *traps
	findings *findings

	ping, information, counters, trace, pairing *Binding

	neighbours *neighbours
	announcer  announcer

	// sweepNow holds a token if a sweep is due before its time.
	sweepNow chan struct{}

	mu         sync.Mutex
	plan       *weftv1.ProbeResponse // the controller's latest
	remembered map[string][]string   // addresses by node
}

// New returns a Service that answers at once. The caller must Run it.
func New(agent Agent) (*Service, error) {
	s := &Service{
		agent: agent, node: agent.Information().GetNode(),
		lines:      &lines{dial: agent.Dial, byPath: map[Path]*line{}},
		traps:      newTraps(agent.Report),
		findings:   newFindings(),
		sweepNow:   make(chan struct{}, 1),
		remembered: map[string][]string{},
	}
	s.neighbours = &neighbours{self: s.node, seed: maphash.MakeSeed()}
	s.pairings = &pairings{devices: agent, introduce: s.introduce, announced: s.neighbours.hear}
	s.pairings.ctx, s.pairings.cancel = context.WithCancel(context.Background())
	s.exchange = newExchange(transports{s.lines, s.pairings})
	s.lines.receive, s.pairings.receive = s.exchange.Receive, s.exchange.Receive
	var errs [5]error
	s.ping, errs[0] = s.exchange.Bind(classPing, echo)
	s.information, errs[1] = s.exchange.Bind(classInformation, s.answerInformation)
	s.counters, errs[2] = s.exchange.Bind(classCounters, s.answerCounters)
	s.trace, errs[3] = s.exchange.Bind(classTrace, s.answerTrace)
	s.pairing, errs[4] = s.exchange.Bind(classPairing, s.pairings.grant)
	return s, errors.Join(errs[:]...)
}

// Run sweeps as the controller asks until ctx ends, and then fails every query.
func (s *Service) Run(ctx context.Context, controller weftv1.ProbeServiceClient) {
	var loops sync.WaitGroup
	loops.Go(func() { s.follow(ctx, controller) })
	loops.Go(func() { s.sweepOften(ctx) })
	loops.Wait()
	s.stop()
}

func (s *Service) stop() {
	for _, b := range []*Binding{s.ping, s.information, s.counters, s.trace, s.pairing} {
		b.Unbind()
	}
	s.pairings.close()
	s.lines.close()
	s.traps.close()
}

// Serve answers on a connection that a node has dialled, until it fails or idles.
func (s *Service) Serve(from string, conn net.Conn) {
	readLine(from, conn, 2*lineIdle, s.exchange.Receive)
}

// LinkLost raises a trap and brings the next sweep forward. It never blocks.
func (s *Service) LinkLost(peer, cause string) {
	s.traps.raise(trap{weftv1.TrapKind_TRAP_KIND_LINK_LOST, Path{Node: peer}}, cause)
	signal(s.sweepNow)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// addresses prefers what is current, and falls back on what was last known.
func (s *Service) addresses(ctx context.Context, node string) ([]string, error) {
	if err := names.Check("node", node); err != nil {
		return nil, err
	}
	if current := s.agent.Addresses(node); current != nil {
		s.remember(node, current)
		return current, nil
	}
	s.mu.Lock()
	last := s.remembered[node]
	s.mu.Unlock()
	if last != nil && !s.agent.Information().GetAttached() {
		return last, nil
	}
	found, err := s.agent.Lookup(ctx, node)
	switch {
	case err == nil:
		s.remember(node, found)
	case last != nil && fault.Has(err, fault.Unreachable):
		return last, nil
	}
	return found, err
}

func (s *Service) remember(node string, addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.remembered[node] == nil && len(s.remembered) >= maxRemembered {
		for other := range s.remembered {
			delete(s.remembered, other)
			break
		}
	}
	s.remembered[node] = addresses
}

func directPaths(node string, addresses []string) (paths []Path) {
	for _, address := range addresses {
		paths = append(paths, Path{Node: node, Address: address})
	}
	return paths
}

func (s *Service) relayedPaths(node string) (paths []Path) {
	for _, relay := range s.agent.Relays() {
		if relay != node && node != s.node && len(paths) < maxRelays {
			paths = append(paths, Path{Node: node, Via: relay})
		}
	}
	return paths
}

// A finding is the outcome of a ping over one path.
type finding struct {
	path      Path
	roundTrip time.Duration
	err       error
}

func (f finding) status() *weftv1.PathStatus {
	now := timestamppb.Now()
	status := &weftv1.PathStatus{To: f.path.Node, Address: f.path.Address, Via: f.path.Via, Up: f.err == nil, Since: now, Measured: now}
	if f.err == nil {
		status.RoundTrip = durationpb.New(f.roundTrip)
	} else {
		status.Error = brief(fault.From(f.err).Message)
	}
	return status
}

func (s *Service) probe(ctx context.Context, path Path) finding {
	if path.Address == rdmaAddress {
		return s.probeRDMA(ctx, path)
	}
	return s.pingOver(ctx, path)
}

func (s *Service) pingOver(ctx context.Context, path Path) finding {
	_, roundTrip, err := s.ping.Query(ctx, path, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fault.New(fault.Unreachable, "no answer in time").At(path.Node)
	}
	return finding{path, roundTrip, err}
}

// atOnce returns f of each item, in order. The calls run in parallel.
func atOnce[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { results[i] = f(item) })
	}
	calls.Wait()
	return results
}
