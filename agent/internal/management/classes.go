package management

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The classes. Ping answers with the request. Pairing takes a secret and the
// asker's RDMA address, and answers with the node's. management.proto has the
// others' bodies.
var (
	classPing        = Class{ID: 1, Version: 1}
	classInformation = Class{ID: 2, Version: 1}
	classCounters    = Class{ID: 3, Version: 1}
	classTrace       = Class{ID: 4, Version: 1}
	classPairing     = Class{ID: 5, Version: 1}
)

// maxCounterPages bounds the datagrams that one node's counters may take.
const maxCounterPages = 1024

func echo(_ context.Context, _ string, request []byte) ([]byte, error) { return request, nil }

func (s *Service) answerInformation(context.Context, string, []byte) ([]byte, error) {
	return proto.Marshal(s.agent.Information())
}

func (s *Service) answerCounters(_ context.Context, _ string, request []byte) ([]byte, error) {
	var query weftv1.CountersQuery
	if err := proto.Unmarshal(request, &query); err != nil {
		return nil, err
	}
	links, drops := s.agent.Links(), s.exchange.Drops()
	counters := &weftv1.Counters{Sessions: uint32(len(links)), Clients: uint32(s.agent.Clients()), Drops: s.agent.Drops()}
	counters.Drops["late_answer"], counters.Drops["malformed_datagram"] = drops.Late, drops.Malformed
	counters.Drops["unbound_request"], counters.Drops["busy_request"] = drops.Unbound, drops.Busy
	counters.Drops["rejected_rdma_packet"] = s.pairings.rejected.Load()
	links = slices.DeleteFunc(links, func(l *weftv1.LinkCounters) bool { return l.GetPeer() < query.GetFirstPeer() })
	const nextPeerBytes = 260
	counters.Links = fitting(links, maxBodyBytes-proto.Size(counters)-nextPeerBytes)
	if n := len(counters.GetLinks()); n < len(links) {
		counters.NextPeer = links[n].GetPeer()
	}
	return proto.Marshal(counters)
}

// fitting returns the first items that, as a repeated field, fit in room bytes.
func fitting[M proto.Message](items []M, room int) []M {
	const tagAndLengthBytes = 3
	for i, item := range items {
		if room -= proto.Size(item) + tagAndLengthBytes; room < 0 {
			return items[:i]
		}
	}
	return items
}

// Ping returns the round-trip time to a node's agent, which may be this one,
// directly or else through a relay. It neither needs nor starts a session. The
// error is ctx's or a *fault.Error.
func (s *Service) Ping(ctx context.Context, node string) (time.Duration, error) {
	found, err := s.reach(ctx, node)
	return found.roundTrip, err
}

// Information asks a node's agent about itself.
func (s *Service) Information(ctx context.Context, node string) (*weftv1.NodeInformation, error) {
	found, err := s.reach(ctx, node)
	if err != nil {
		return nil, err
	}
	information := &weftv1.NodeInformation{}
	return information, ask(ctx, s.information, found.path, nil, information)
}

// Counters asks a node's agent for its counts, with those of every link.
func (s *Service) Counters(ctx context.Context, node string) (*weftv1.Counters, error) {
	found, err := s.reach(ctx, node)
	if err != nil {
		return nil, err
	}
	page := &weftv1.Counters{}
	var links []*weftv1.LinkCounters
	for range maxCounterPages {
		if err := ask(ctx, s.counters, found.path, &weftv1.CountersQuery{FirstPeer: page.GetNextPeer()}, page); err != nil {
			return nil, err
		}
		if links = append(links, page.GetLinks()...); page.GetNextPeer() == "" {
			page.Links = links
			return page, nil
		}
	}
	return nil, fault.New(fault.Limit, "its counters take over %d datagrams", maxCounterPages).At(node)
}

func ask(ctx context.Context, class *Binding, to Path, query, answer proto.Message) error {
	request, err := proto.Marshal(query)
	if err != nil {
		return fault.From(err)
	}
	body, _, err := class.Query(ctx, to, request)
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(body, answer); err != nil {
		return fault.New(fault.Corrupt, "its answer in %v is malformed: %v", class.class, err).At(to.Node)
	}
	return nil
}

// reach returns the first direct path on which a node answers or, with none, the
// first relayed one.
func (s *Service) reach(ctx context.Context, node string) (finding, error) {
	addresses, err := s.addresses(ctx, node)
	if err != nil && !fault.Has(err, fault.Unreachable) {
		return finding{}, err
	}
	var causes []string
	for _, paths := range [][]Path{directPaths(node, addresses), s.relayedPaths(node)} {
		found, failed := first(ctx, paths, s.probe)
		if found != nil {
			return *found, nil
		}
		for _, f := range failed {
			if !fault.Has(f.err, fault.Unreachable) && f.path.Via == "" {
				err = f.err
			}
			causes = append(causes, fmt.Sprintf("%v: %s", f.path, fault.From(f.err).Message))
		}
	}
	switch {
	case ctx.Err() != nil:
		return finding{}, ctx.Err()
	case err != nil:
		return finding{}, fault.From(err).At(node)
	}
	return finding{}, fault.New(fault.Unreachable, "no address answers (%s): check that its agent runs and that its advertised addresses are reachable",
		strings.Join(causes, "; ")).At(node)
}

// first tries all paths at once, and returns a success as soon as there is one.
func first(ctx context.Context, paths []Path, try func(context.Context, Path) finding) (success *finding, failures []finding) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan finding, len(paths))
	for _, path := range paths {
		go func() { results <- try(ctx, path) }()
	}
	for range paths {
		f := <-results
		if f.err == nil {
			return &f, nil
		}
		failures = append(failures, f)
	}
	return nil, failures
}
