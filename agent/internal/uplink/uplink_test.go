package uplink_test

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/uplink"
	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// agent is the least that a Handler can be.
type agent struct {
	*uplink.Uplink
	welcomes chan *weftv1.Node
	grants   chan *weftv1.SessionGrant
	refusals chan error

	mu      sync.Mutex
	entries []*weftv1.Entry
	floor   uint64
}

func (a *agent) Floor() uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.floor
}

func (a *agent) State() ([]*weftv1.Entry, []*weftv1.SessionReport) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.entries), nil
}

func (a *agent) Grant(grant *weftv1.SessionGrant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if grant.GetEpoch() > a.floor {
		a.floor = grant.GetEpoch()
		a.grants <- grant
	}
}

func (a *agent) Welcome(self *weftv1.Node)  { a.welcomes <- self }
func (a *agent) Refuse(_ string, err error) { a.refusals <- err }
func (a *agent) End(*weftv1.SessionEnd)     {}
func (a *agent) Peer(*weftv1.Node)          {}
func (a *agent) Revoke(*weftv1.Entry)       {}

func (a *agent) publish(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for range n {
		entry := ct.Segment(fmt.Sprint("s", len(a.entries)))
		a.entries = append(a.entries, entry)
		a.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_PUBLISH, Entry: entry})
	}
}

func start(t *testing.T, c *ct.Controller, node string, config uplink.Config) *agent {
	t.Helper()
	a := &agent{welcomes: make(chan *weftv1.Node, 64), grants: make(chan *weftv1.SessionGrant, 64), refusals: make(chan error, 64)}
	config.Controllers = append(config.Controllers, c.Config.Listen)
	config.Credentials, config.Incarnation, config.Handler, config.Log = c.Issue(pki.RoleNode, node), 1, a, c.Config.Log
	var err error
	if config.Membership, err = membership.New(membership.Agent{}); err != nil {
		t.Fatal(err)
	}
	if a.Uplink, err = uplink.New(config); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := a.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	ct.Receive(t, a.welcomes)
	return a
}

func awaitDirectory(t *testing.T, c *ct.Controller, n int) {
	t.Helper()
	ct.Await(t, fmt.Sprint("the directory has ", n), func() bool { return len(c.Directory()) == n })
}

func hasFault(t *testing.T, err error, code fault.Code, node string) {
	t.Helper()
	if !fault.Has(err, code) || fault.From(err).Node != node {
		t.Errorf("got %v, want code %d at node %q", err, code, node)
	}
}

// accounted checks that the history accounts for each of n events once and in
// order, and returns how many of them gaps stand for.
func accounted(t *testing.T, c *ct.Controller, n uint64) (lost uint64) {
	t.Helper()
	var events []*weftv1.Event
	ct.Await(t, "the last event is stored", func() bool {
		events = slices.DeleteFunc(c.Events(), func(e *weftv1.Event) bool { return e.GetSequence() == 0 })
		return len(events) > 0 && events[len(events)-1].GetSequence() == n
	})
	var last uint64
	for _, event := range events {
		if event.GetSequence() != last+max(1, event.GetLost()) {
			t.Fatalf("%v follows number %d", event, last)
		}
		last, lost = event.GetSequence(), lost+event.GetLost()
	}
	return lost
}

func TestEventsOfAnOutageArriveOnce(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a := start(t, c, "n1", uplink.Config{})
	a.publish(300)
	c.Stop()
	a.publish(300)
	if lost := accounted(t, c.Start(), 600); lost != 0 {
		t.Errorf("%d events were lost", lost)
	}
	awaitDirectory(t, c, 600)
}

func TestAFullBacklogLeavesAGapAndARightDirectory(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a := start(t, c, "n1", uplink.Config{Backlog: 10})
	c.Stop()
	a.publish(200)
	if lost := accounted(t, c.Start(), 200); lost != 190 {
		t.Errorf("%d events were lost, want 190", lost)
	}
	awaitDirectory(t, c, 200)

	// The backlog can overflow on a live stream too.
	a.publish(500)
	accounted(t, c, 700)
	awaitDirectory(t, c, 700)
}

func TestEpochsRiseAndTheDirectoryReturnsWithAnEmptyEtcd(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a, b := start(t, c, "n1", uplink.Config{}), start(t, c, "n2", uplink.Config{})
	session := func() uint64 {
		// With no floor in the request, only the hellos can raise the epoch.
		if err := a.RequestSession("n2", 0, 0); err != nil {
			t.Fatal(err)
		}
		ct.Receive(t, a.grants)
		return ct.Receive(t, b.grants).GetEpoch()
	}
	a.publish(3)
	before := session()
	c.Stop()
	c.Config.DataDir = t.TempDir()
	c.Start()
	ct.Receive(t, a.welcomes)
	ct.Receive(t, b.welcomes)
	if after := session(); after <= before {
		t.Errorf("epoch %d follows %d", after, before)
	}
	awaitDirectory(t, c, 3)
}

func TestItMovesToAControllerThatAnswers(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	spare := c.Replica()
	c.Stop()
	spare.Start().Stop()
	a := start(t, c.Start(), "n1", uplink.Config{Controllers: []string{spare.Config.Listen}})
	c.Stop()
	a.publish(1)
	awaitDirectory(t, spare.Start(), 1)
}

func TestLookUpsAndRequestsFailWithTypedErrors(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a := start(t, c, "n1", uplink.Config{Addresses: []string{"[::1]:7"}, Labels: map[string]string{"zone": "a"}})
	a.publish(1)
	awaitDirectory(t, c, 1)
	const segment = weftv1.EntryKind_ENTRY_KIND_SEGMENT
	if node, err := a.LookupNode(t.Context(), "n1"); err != nil || node.GetLabels()["zone"] != "a" || node.GetAddresses()[0] != "[::1]:7" {
		t.Errorf("got %v, %v", node, err)
	}
	for name, want := range map[string][]string{"s0": {"n1"}, "other": nil} {
		if nodes, err := a.LookupName(t.Context(), segment, "default", name); err != nil || !slices.Equal(nodes, want) {
			t.Errorf("%s: got %v, %v", name, nodes, err)
		}
	}
	_, err := a.LookupNode(t.Context(), "n9")
	hasFault(t, err, fault.UnknownNode, "n9")
	_, err = a.LookupName(t.Context(), segment, "default", "a/b")
	hasFault(t, err, fault.Invalid, "")
	hasFault(t, a.RequestSession("a/b", 0, 0), fault.Invalid, "")
	hasFault(t, cmp.Or(a.RequestSession("n9", 0, 0), ct.Receive(t, a.refusals)), fault.UnknownNode, "n9")

	c.Stop()
	asked := a.RequestSession("n2", 0, 0)
	_, err = a.LookupNode(t.Context(), "n1")
	hasFault(t, err, fault.Unreachable, "")
	hasFault(t, cmp.Or(asked, ct.Receive(t, a.refusals)), fault.Unreachable, "n2")
}
