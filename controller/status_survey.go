package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// recent is how long something that happened once stays a problem.
	recent = 5 * time.Minute
	// stuckAfter is well past the time-outs of a change's phases and of a dial.
	stuckAfter = 30 * time.Second
	// unstableLosses is how often a node must recently have lost its link to a peer.
	unstableLosses = 3
)

// survey is what one look at the whole view found.
type survey struct {
	counts   *weftv1.FabricCounts
	rollout  *weftv1.Rollout
	problems []*weftv1.Problem
	omitted  uint32
}

// surveyor takes a survey.
type surveyor struct {
	view   *store.View
	policy policy
	now    time.Time
	counts *weftv1.FabricCounts
	// up has the nodes that are up. What fails for the sake of any other node is
	// not a problem of its own.
	up map[string]bool
	troubles
}

func surveyFabric(v *store.View, inStep bool, now time.Time) *survey {
	s := surveyor{view: v, policy: policyOf(v), now: now, counts: &weftv1.FabricCounts{}, up: map[string]bool{}, troubles: troubles{}}
	if !inStep {
		s.add(etcdLost, trouble{summary: func() string { return "This controller is out of step with etcd, so what it shows may be old" }})
	}
	for range v.Replicas() {
		s.counts.Controllers++
	}
	found := &survey{counts: s.counts, rollout: rolloutOf(s.policy)}
	s.nodes()
	s.sessions()
	s.paths()
	s.directory()
	s.history()
	s.change(found.rollout)
	found.problems, found.omitted = s.problems()
	return found
}

func (s *surveyor) nodes() {
	for name, node := range s.view.Nodes() {
		switch nodeState(s.policy.enabled, node) {
		case weftv1.NodeState_NODE_STATE_DISABLED:
			s.counts.NodesDisabled++
		case weftv1.NodeState_NODE_STATE_DOWN:
			s.counts.NodesDown++
			s.add(nodeDown, trouble{node: name, since: node.Since, summary: func() string { return s.describeDown(node) }})
		default:
			s.counts.NodesUp++
			if s.up[name] = true; !s.view.Connected(node) {
				s.add(nodeDetached, trouble{node: name, summary: func() string {
					return "Node " + name + " has no stream to a controller: " + whyAbsent(s.view, node)
				}})
			}
		}
	}
	for _, member := range s.policy.enabled.Config().GetMembers() {
		if _, joined := s.view.Node(member.GetName()); !joined && !member.GetDisabled() {
			s.add(nodeNeverJoined, trouble{node: member.GetName(), summary: func() string {
				return "Node " + member.GetName() + " is in the configuration, but its agent has never joined"
			}})
		}
	}
}

func (s *surveyor) describeDown(node store.Node) string {
	var peers []string
	for peer, session := range s.view.Sessions(node.Name) {
		if session.Live() {
			peers = append(peers, peer)
		}
	}
	summary := "Node " + node.Name + " is down: " + whyAbsent(s.view, node)
	if slices.Sort(peers); len(peers) > 0 {
		summary += ". Its sessions with " + nameSome(peers) + " are unreachable"
	}
	return summary
}

func (s *surveyor) sessions() {
	stuck, relayed, fallen := pairFaults{}, pairFaults{}, pairFaults{}
	for name := range s.up {
		for peer, session := range s.view.Sessions(name) {
			if name > peer || !session.Live() || !s.up[peer] {
				continue
			}
			if !session.Sides[0].Up && !session.Sides[1].Up {
				if s.now.Sub(session.Since) > stuckAfter {
					stuck.add(name, peer, session.Since, "neither agent has reported a link")
				}
				continue
			}
			s.counts.SessionsUp++
			switch route := session.Route; {
			case route.Kind == weftv1.RouteKind_ROUTE_KIND_RDMA:
				s.counts.SessionsRdma++
			case route.Kind == weftv1.RouteKind_ROUTE_KIND_RELAY:
				s.counts.SessionsRelayed++
				relayed.add(name, peer, time.Time{}, route.Via)
			case route.Reason != "":
				fallen.add(name, peer, time.Time{}, route.Reason)
			}
		}
	}
	s.blame(sessionStuck, stuck, "Node %s was granted a session with %s, but %s")
	s.blame(sessionRelayed, relayed, "Node %s reaches %s through a relay, %s")
	s.blame(rdmaFallback, fallen, "Node %s reaches %s without RDMA: %s")
}

func (s *surveyor) paths() {
	cut, impaired := pairFaults{}, pairFaults{}
	for name := range s.view.Nodes() {
		for _, path := range findingsOf(s.view, name).GetPaths() {
			if path.GetUp() {
				s.counts.PathsUp++
				continue
			}
			s.counts.PathsDown++
			to, way := path.GetTo(), path.GetAddress()
			if !s.up[name] || !s.up[to] || path.GetVia() != "" && !s.up[path.GetVia()] {
				continue
			}
			if path.GetVia() != "" {
				way = "via " + path.GetVia()
			}
			faults := cut
			if s.reaches(name, to) || s.reaches(to, name) {
				faults = impaired
			}
			var since time.Time
			if path.GetSince() != nil {
				since = path.GetSince().AsTime()
			}
			faults.add(name, to, since, "from "+name+" to "+to+" ("+way+"): "+strings.TrimPrefix(path.GetError(), way+": "))
		}
	}
	s.blame(peerUnreachable, cut, "No path works between %s and %s; %s")
	s.blame(pathDown, impaired, "A path between %s and %s is down, but another works; %s")
}

func (s *surveyor) reaches(from, to string) bool {
	return slices.ContainsFunc(findingsOf(s.view, from).GetPaths(), func(path *weftv1.PathStatus) bool { return path.GetUp() && path.GetTo() == to })
}

func (s *surveyor) directory() {
	census := s.view.Census()
	s.counts.Segments, s.counts.Endpoints, s.counts.SegmentBytes = uint32(census.Segments), uint32(census.Endpoints), census.SegmentBytes
	unfinished := func(entry *weftv1.Entry, why string) {
		s.add(revocationPending, trouble{node: entry.GetNode(), key: revocationKey(entry), summary: func() string {
			return fmt.Sprintf("Segment %s/%s on %s is being revoked, but %s", entry.GetNamespace(), entry.GetName(), entry.GetNode(), why)
		}})
	}
	for entry := range s.view.PendingRevocations() {
		unfinished(entry, "its owner has not moved the memory, which a process on that host may still have mapped")
	}
	for _, order := range revocations.All(s.view) {
		if revocationOf(s.view, order) == weftv1.Revocation_REVOCATION_REQUESTED {
			unfinished(order, "its agent has not confirmed that, and may still serve it")
		}
	}
}

// recurrence is recent events that say the same.
type recurrence struct {
	count  uint64
	first  time.Time
	latest *weftv1.Event
}

// recurrences is by node, and by what the events are about.
type recurrences map[[2]string]recurrence

func (rs recurrences) add(event *weftv1.Event, about string, repeats uint64) {
	key := [2]string{event.GetNode(), about}
	rs[key] = recurrence{count: rs[key].count + 1 + repeats, first: cmp.Or(rs[key].first, event.GetTime().AsTime()), latest: event}
}

func (s *surveyor) history() {
	refusals, losses := recurrences{}, recurrences{}
	events, _ := s.view.EventsAfter(store.Cursor{}) // That cursor is never gone.
	for _, event := range events {
		refused, lost := event.GetAudit().GetAction() == "quota.take", event.GetTrap().GetKind() == weftv1.TrapKind_TRAP_KIND_LINK_LOST
		switch {
		case !refused && !lost, s.now.Sub(event.GetTime().AsTime()) > recent, !s.up[event.GetNode()]:
		case refused:
			refusals.add(event, nameClient(event.GetClient()), event.GetAudit().GetRepeats())
		case s.up[event.GetTrap().GetPeer()]:
			losses.add(event, event.GetTrap().GetPeer(), uint64(event.GetTrap().GetRepeats()))
		}
	}
	for key, r := range refusals {
		s.add(quotaRefused, trouble{node: key[0], key: key[1], since: r.first, summary: func() string {
			return fmt.Sprintf("A quota on %s has refused %s %s: %s", key[0], key[1], times(r.count), r.latest.GetReason())
		}})
	}
	unstable := pairFaults{}
	for key, r := range losses {
		if r.count >= unstableLosses {
			unstable.add(key[0], key[1], r.first, times(r.count)+"; most recently, "+r.latest.GetReason())
		}
	}
	s.blame(linkUnstable, unstable, "Node %s keeps losing its link to %s: %s")
}

func nameClient(p *weftv1.Principal) string {
	name := fmt.Sprintf("uid %d", p.GetUid())
	if p.GetServiceAccount() != "" {
		name = "service account " + p.GetServiceAccount()
	}
	return name + " (namespace " + p.GetNamespace() + ", node " + p.GetNode() + ")"
}

func times(n uint64) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

func (s *surveyor) change(rollout *weftv1.Rollout) {
	c := s.policy.change
	add := func(kind *problemKind, what string) {
		s.add(kind, trouble{since: c.Began, summary: func() string { return fmt.Sprintf("Revision %d (%s) %s", rollout.GetRevision(), c.Cause, what) }})
	}
	switch age := s.now.Sub(c.Began); {
	case c.underWay() && age > stuckAfter:
		add(rolloutStuck, "is still in the phase "+strings.ToLower(strings.TrimPrefix(c.Phase.String(), "CONFIG_PHASE_")))
	case c.underWay() || age > recent:
	case c.Phase == phaseRolledBack:
		add(rolloutRolledBack, "was rolled back: "+rollout.GetReason())
	case rollout.GetLagging() > 0:
		add(rolloutLagging, fmt.Sprintf("is enabled, but %d of the agents did not confirm that in time", rollout.GetLagging()))
	}
}
