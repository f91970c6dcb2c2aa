package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	critical = weftv1.Severity_SEVERITY_CRITICAL
	warning  = weftv1.Severity_SEVERITY_WARNING

	// maxProblemsOfKind keeps a flood of one kind from hiding the others.
	maxProblemsOfKind = 20
	maxSummaryBytes   = 1024
	// namedPeers is how many peers a summary names.
	namedPeers = 3
)

// problemKind is a row of the table in api-docs/README.md.
type problemKind struct {
	name     string
	severity weftv1.Severity
	// remedy has NODE and PEER for the names of the nodes.
	remedy string
}

var (
	etcdLost = &problemKind{"etcd-lost", critical,
		"Check etcd and this controller's log, or ask another replica. Sessions that are up go on meanwhile."}
	nodeDown = &problemKind{"node-down", critical,
		"Run `weft doctor` on NODE and start its agent. If it has gone for good, run `weft node remove NODE`."}
	peerUnreachable = &problemKind{"peer-unreachable", critical,
		"Run `weft trace` from each of NODE and PEER to the other. Check the firewall and the addresses that the agents advertise, or add a relay."}
	nodeDetached = &problemKind{"node-detached", warning,
		"Run `weft doctor` on NODE, and check its way to the controller. It starts no session until then."}
	nodeNeverJoined = &problemKind{"node-never-joined", warning,
		"Start the agent of NODE, or take it out of the configuration."}
	pathDown = &problemKind{"path-down", warning,
		"Run `weft trace` from each of NODE and PEER to the other, and check the network behind that path."}
	linkUnstable = &problemKind{"link-unstable", warning,
		"Check the network between NODE and PEER, and the load of both hosts."}
	sessionStuck = &problemKind{"session-stuck", warning,
		"Run `weft trace PEER` on NODE, and read both agents' logs."}
	sessionRelayed = &problemKind{"session-relayed", warning,
		"If they should have a direct path, run `weft trace PEER` on NODE. Sessions move to it once it works."}
	rdmaFallback = &problemKind{"rdma-fallback", warning,
		"Run `weft doctor` on NODE and on PEER. Sessions move to RDMA once it works."}
	rolloutStuck = &problemKind{"rollout-stuck", warning,
		"Check etcd and the controllers' logs. Other changes wait for this one."}
	rolloutRolledBack = &problemKind{"rollout-rolled-back", warning,
		"Correct the configuration or the nodes that refused it, and apply it again."}
	rolloutLagging = &problemKind{"rollout-lagging", warning,
		"Look for nodes that are overloaded or cut off. Each takes the revision as soon as it hears of it."}
	quotaRefused = &problemKind{"quota-refused", warning,
		"See what the client holds on the dashboard's page of NODE. Quotas are flags of that node's agent."}
	revocationPending = &problemKind{"revocation-pending", warning,
		"Check that the agent of NODE and the segment's owner both run, or end the owner."}
)

// trouble is a problem before it is put in words, which most of a flood never are.
type trouble struct {
	node string
	// peer is the first of the others that it concerns.
	peer   string
	others int
	since  time.Time
	// key orders the troubles of one node.
	key     string
	summary func() string
}

// troubles collects what a survey finds.
type troubles map[*problemKind][]trouble

func (ts troubles) add(kind *problemKind, t trouble) { ts[kind] = append(ts[kind], t) }

// problems returns the worst first, and how many it left out.
func (ts troubles) problems() (problems []*weftv1.Problem, omitted uint32) {
	kinds := slices.SortedFunc(maps.Keys(ts), func(a, b *problemKind) int {
		return cmp.Or(cmp.Compare(b.severity, a.severity), cmp.Compare(a.name, b.name))
	})
	for _, kind := range kinds {
		all := ts[kind]
		slices.SortFunc(all, func(a, b trouble) int {
			return cmp.Or(cmp.Compare(b.others, a.others), cmp.Compare(a.node, b.node), cmp.Compare(a.key, b.key))
		})
		shown := all[:min(len(all), maxProblemsOfKind)]
		omitted += uint32(len(all) - len(shown))
		for _, t := range shown {
			problems = append(problems, kind.problem(t))
		}
	}
	return problems, omitted
}

func (k *problemKind) problem(t trouble) *weftv1.Problem {
	summary := t.summary()
	problem := &weftv1.Problem{
		Severity: k.severity, Kind: k.name, Node: t.node,
		Summary: strings.ToValidUTF8(summary[:min(len(summary), maxSummaryBytes)], ""),
		Remedy:  strings.NewReplacer("NODE", t.node, "PEER", t.peer).Replace(k.remedy),
	}
	if t.others == 1 {
		problem.Peer = t.peer
	}
	if !t.since.IsZero() {
		problem.Since = timestamppb.New(t.since)
	}
	return problem
}

// pair is two nodes, in order of name.
type pair [2]string

// pairFault is what is wrong between two nodes.
type pairFault struct {
	since time.Time
	cause string
}

// pairFaults are faults of one kind.
type pairFaults map[pair]pairFault

// add keeps the earliest fault of a pair, whichever order they come in.
func (fs pairFaults) add(a, b string, since time.Time, cause string) {
	p := pair{min(a, b), max(a, b)}
	if old, ok := fs[p]; !ok || cmp.Or(since.Compare(old.since), cmp.Compare(cause, old.cause)) < 0 {
		fs[p] = pairFault{since, cause}
	}
}

// blame puts each fault down to the one of its nodes that has more of them, so a
// node that is cut off from a hundred is one trouble. The format of the summary
// takes the node, its peers and one cause.
func (ts troubles) blame(kind *problemKind, faults pairFaults, format string) {
	degree := map[string]int{}
	for p := range faults {
		degree[p[0]]++
		degree[p[1]]++
	}
	blamed := map[string][]string{}
	for p := range faults {
		node, peer := p[0], p[1]
		if degree[peer] > degree[node] {
			node, peer = peer, node
		}
		blamed[node] = append(blamed[node], peer)
	}
	for node, peers := range blamed {
		slices.Sort(peers)
		with := func(peer string) pairFault { return faults[pair{min(node, peer), max(node, peer)}] }
		since := with(slices.MinFunc(peers, func(a, b string) int { return with(a).since.Compare(with(b).since) })).since
		ts.add(kind, trouble{node: node, peer: peers[0], others: len(peers), since: since, summary: func() string {
			return fmt.Sprintf(format, node, nameSome(peers), with(peers[0]).cause)
		}})
	}
}

func nameSome(names []string) string {
	if len(names) <= namedPeers {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namedPeers], ", "), len(names)-namedPeers)
}
