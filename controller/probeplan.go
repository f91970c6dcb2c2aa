package controller

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// sampleReach is how many nodes on either side of it in the ring each probes.
	sampleReach = 4
	// ringWitnesses is how many nodes probe a suspect, besides its sessions' peers.
	ringWitnesses = 3
	// maxSuspects is the protocol's bound on one agent's verdicts.
	maxSuspects = 64
)

// A probePlan says who probes whom. It never changes. Plans share the targets
// that are the same, so that comparing pointers is enough.
type probePlan struct {
	// ring is the nodes that are up and enabled, in order of name.
	ring []*weftv1.ProbeTarget
	// suspects is by name, and watching by witness, in order of name.
	suspects map[string]*weftv1.ProbeTarget
	watching map[string][]*weftv1.ProbeTarget
	sweep    uint64
}

func (p probePlan) find(node string) (int, bool) {
	return slices.BinarySearchFunc(p.ring, node, func(t *weftv1.ProbeTarget, name string) int { return strings.Compare(t.GetNode(), name) })
}

// of returns an incarnation's part, or nil if it is not in the ring. Samples are mutual,
// so each pair in one is probed in both directions.
func (p probePlan) of(node string, incarnation uint64) *weftv1.ProbeResponse {
	at, ok := p.find(node)
	if !ok || p.ring[at].GetIncarnation() != incarnation {
		return nil
	}
	part := &weftv1.ProbeResponse{Suspects: p.watching[node], Sweep: p.sweep}
	n := len(p.ring)
	for i := range min(2*sampleReach, n-1) {
		step := i/2 + 1
		if i%2 == 1 {
			step = n - step
		}
		part.Sample = append(part.Sample, p.ring[(at+step)%n])
	}
	return part
}

// planner holds a replica's latest plan. Its zero value has an empty one.
type planner struct {
	mu      sync.Mutex
	plan    probePlan
	changed chan struct{}
	// streams is the sum of the random stream ids of the ring's nodes. Whatever
	// changes a target, or who is in the ring, changes it.
	streams uint64
}

// latest returns the plan, and a channel that is closed when there is another.
func (p *planner) latest() (probePlan, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.plan, p.changed
}

// revise brings the plan up to date. Only tend calls it.
func (p *planner) revise(v *store.View, absent, suspects map[string]absence) {
	before, _ := p.latest()
	plan := probePlan{ring: before.ring}
	plan.sweep, _ = sweeps.Get(v, latestSweep)
	var streams uint64
	policy := policyOf(v)
	for name, node := range v.Nodes() {
		if probed(policy, name, node) {
			streams += node.Stream
		}
	}
	if streams != p.streams {
		p.streams, plan.ring = streams, ringOf(v, policy, before)
	}
	plan.watch(v, before, absent, suspects)
	if plan.sweep == before.sweep && slices.Equal(plan.ring, before.ring) && maps.EqualFunc(plan.watching, before.watching, slices.Equal) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed) // latest has made it
	p.plan, p.changed = plan, nil
}

// probed reports whether a node takes part in sweeps.
func probed(p policy, name string, node store.Node) bool { return !node.Down && p.admit(name) == nil }

func ringOf(v *store.View, p policy, before probePlan) (ring []*weftv1.ProbeTarget) {
	for _, name := range sortedFrom(v.Nodes(), "") {
		node, _ := v.Node(name)
		switch at, ok := before.find(name); {
		case !probed(p, name, node):
		case ok && before.ring[at].GetIncarnation() == node.Incarnation && slices.Equal(before.ring[at].GetAddresses(), node.Addresses):
			ring = append(ring, before.ring[at])
		default:
			ring = append(ring, &weftv1.ProbeTarget{Node: name, Incarnation: node.Incarnation, Addresses: node.Addresses})
		}
	}
	return ring
}

// watch gives each suspect its witnesses: the nodes that are present and either
// have a session with it or are next to it in the ring.
func (p *probePlan) watch(v *store.View, before probePlan, absent, suspects map[string]absence) {
	if len(suspects) == 0 {
		return
	}
	p.suspects, p.watching = map[string]*weftv1.ProbeTarget{}, map[string][]*weftv1.ProbeTarget{}
	present := probePlan{ring: slices.DeleteFunc(slices.Clone(p.ring), func(t *weftv1.ProbeTarget) bool {
		_, gone := absent[t.GetNode()]
		return gone
	})}
	for _, name := range slices.Sorted(maps.Keys(suspects)) {
		target := before.suspects[name]
		if node, _ := v.Node(name); target.GetAbsence() != suspects[name].stream {
			target = &weftv1.ProbeTarget{Node: name, Incarnation: node.Incarnation, Addresses: node.Addresses, Absence: suspects[name].stream}
		}
		p.suspects[name] = target
		witnesses := map[string]bool{}
		for peer, session := range v.Sessions(name) {
			if _, here := present.find(peer); here && session.Live() {
				witnesses[peer] = true
			}
		}
		next, _ := present.find(name)
		for i := range min(ringWitnesses, len(present.ring)) {
			witnesses[present.ring[(next+i)%len(present.ring)].GetNode()] = true
		}
		for witness := range witnesses {
			if len(p.watching[witness]) < maxSuspects {
				p.watching[witness] = append(p.watching[witness], target)
			}
		}
	}
}
