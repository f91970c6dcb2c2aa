package management

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// pipeAgent is an Agent whose every path is a pipe to one Service.
type pipeAgent struct {
	fakeRDMA
	far    *Service
	relays []string
	links  []*weftv1.LinkCounters

	mu     sync.Mutex
	cut    map[Path]bool
	dials  []Path
	events []*weftv1.Event
}

func (a *pipeAgent) Dial(_ context.Context, to Path) (net.Conn, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.dials = append(a.dials, to); a.cut[to] || a.far == nil {
		return nil, fault.New(fault.Unreachable, "cut")
	}
	near, far := net.Pipe()
	go a.far.Serve("a", far)
	return near, nil
}

func (*pipeAgent) Lookup(_ context.Context, node string) ([]string, error) {
	return []string{node + ":1"}, nil
}
func (*pipeAgent) Addresses(string) []string { return nil }
func (a *pipeAgent) Relays() []string        { return a.relays }
func (*pipeAgent) Information() *weftv1.NodeInformation {
	return &weftv1.NodeInformation{Node: "a", Incarnation: 7}
}
func (a *pipeAgent) Links() []*weftv1.LinkCounters { return slices.Clone(a.links) }
func (*pipeAgent) Peers() []string                 { return nil }
func (*pipeAgent) Linked(node string) bool         { return node == "linked" }
func (*pipeAgent) Clients() int                    { return 3 }
func (*pipeAgent) Drops() map[string]uint64        { return map[string]uint64{} }

func (a *pipeAgent) Report(event *weftv1.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.events = append(a.events, event)
}

func start(t *testing.T, agent *pipeAgent) *Service {
	t.Helper()
	s, err := New(agent)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.stop)
	return s
}

func target(node string, addresses int) *weftv1.ProbeTarget {
	t := &weftv1.ProbeTarget{Node: node, Incarnation: 7, Absence: 1}
	for i := range addresses {
		t.Addresses = append(t.Addresses, fmt.Sprint(node, ":", i+1))
	}
	return t
}

func TestCountersOfManyLinksTakeSeveralDatagrams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		far := &pipeAgent{}
		for i := range 500 {
			far.links = append(far.links, &weftv1.LinkCounters{Peer: fmt.Sprintf("%0253d", i), BytesSent: uint64(i)})
		}
		s := start(t, &pipeAgent{far: start(t, far)})
		counters, err := s.Counters(t.Context(), "b")
		same := func(a, b *weftv1.LinkCounters) bool {
			return a.GetPeer() == b.GetPeer() && a.GetBytesSent() == b.GetBytesSent()
		}
		if err != nil || counters.GetSessions() != 500 || counters.GetClients() != 3 || !slices.EqualFunc(counters.GetLinks(), far.links, same) {
			t.Errorf("%d sessions, %d clients and %d links: %v", counters.GetSessions(), counters.GetClients(), len(counters.GetLinks()), err)
		}
		if information, err := s.Information(t.Context(), "b"); err != nil || information.GetIncarnation() != 7 {
			t.Errorf("the information is {%v}: %v", information, err)
		}
	})
}

func TestOnlyARelayProbesAThirdNodeOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		far := &pipeAgent{}
		_, err := start(t, &pipeAgent{far: start(t, far)}).probeFrom(t.Context(), toB, "c")
		if wantCode(t, err, fault.Refused); len(far.dials) > 0 {
			t.Errorf("it dialled %v", far.dials)
		}
	})
}

func TestASweepIsBoundedAndSparesTheRelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := &pipeAgent{far: start(t, &pipeAgent{}), relays: []string{"r"}}
		s, plan := start(t, agent), &weftv1.ProbeResponse{}
		for i := range 8 {
			plan.Sample = append(plan.Sample, target(fmt.Sprint("n", i), 32))
		}
		s.adopt(plan)
		s.sweep(t.Context())
		found, changed := s.findings.latest()
		relayed := slices.DeleteFunc(slices.Clone(agent.dials), func(p Path) bool { return p.Via == "" })
		if n := len(found.GetPaths()); n > maxPaths || n < maxPaths-8 || len(relayed) != relayedPeers {
			t.Errorf("%d paths, of which these are relayed: %v", n, relayed)
		}

		agent.dials = nil
		s.sweep(t.Context())
		select {
		case <-changed:
			t.Error("a sweep that found no change had news")
		default:
		}
		if len(agent.dials)+len(agent.events) > 0 {
			t.Errorf("it dialled %v and reported %v", agent.dials, agent.events)
		}
	})
}

func TestAWitnessHearsOnlyTheSuspectsOwnIncarnation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cut := map[Path]bool{{Node: "gone", Via: "r"}: true, {Node: "linked", Via: "r"}: true}
		s := start(t, &pipeAgent{far: start(t, &pipeAgent{}), relays: []string{"r"}, cut: cut})
		replaced := target("replaced", 1)
		replaced.Incarnation++
		hearings := s.hear(t.Context(), nil, []*weftv1.ProbeTarget{target("direct", 1), target("relayed", 0), target("linked", 0), target("gone", 0), replaced})
		synctest.Wait()
		var got []string
		found, _ := s.findings.latest()
		for _, v := range found.GetVerdicts() {
			got = append(got, fmt.Sprint(v.GetNode(), "=", v.GetHeard()))
		}
		if want := []string{"direct=true", "gone=false", "linked=true", "relayed=true", "replaced=false"}; !slices.Equal(got, want) {
			t.Errorf("the verdicts are %v, want %v", got, want)
		}
		s.hear(t.Context(), hearings, nil)
		if found, _ = s.findings.latest(); len(found.GetVerdicts()) > 0 {
			t.Errorf("with no suspects, the verdicts are %v", found.GetVerdicts())
		}
	})
}

func TestRepeatsOfATrapAreCountedAndReportedEverMoreRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, reports := time.Now(), make(chan string, 100)
		ts := newTraps(func(e *weftv1.Event) {
			reports <- fmt.Sprint(time.Since(began), " ", e.GetTrap().GetPeer(), " ", e.GetTrap().GetRepeats())
		})
		lose := func(peer string) { ts.raise(trap{weftv1.TrapKind_TRAP_KIND_LINK_LOST, Path{Node: peer}}, "reset") }
		lose("b")
		time.Sleep(time.Second / 2)
		lose("c")
		for range 20 {
			lose("b")
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour - time.Since(began))
		lose("b")
		ts.close()
		close(reports)
		var got []string
		for report := range reports {
			got = append(got, report)
		}
		if want := []string{"0s b 0", "500ms c 0", "5s b 5", "15s b 10", "35s b 5", "1h0m0s b 0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
