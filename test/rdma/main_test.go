// Package rdma_test runs real agents under each RDMA policy. The tests that need a
// device have the build tag rdma, and test/lab/test-rdma runs them in a guest.
package rdma_test

import (
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/traffic"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{Roles: traffic.Roles}) }

const overTCP = weftv1.RouteKind_ROUTE_KIND_TCP

// fabric has n1 and n2 as the ends of the session under test.
type fabric struct {
	*fabrictest.Fabric
	t *testing.T
}

// start leaves TCP unencrypted, which an emulated CPU is far faster at.
func start(t *testing.T, o fabrictest.Options) fabric {
	o.Plaintext = true
	return fabric{fabrictest.Start(t, o), t}
}

func (f fabric) setPolicy(policy fabricconfig.RDMAPolicy) {
	f.t.Helper()
	must.OK(f.t, dev.SetRDMA(f.t.Context(), f.Admin, policy))
}

// refusesRequire checks that "weft apply" fails, and says all the words.
func (f fabric) refusesRequire(words ...string) {
	f.t.Helper()
	cmd := f.Node(1).Command(f.t, "apply", "-f", "-")
	cmd.Stdin = strings.NewReader("links: {rdma: require}\n")
	apply := fabrictest.Spawn(f.t, cmd)
	if apply.ExitCode(f.t) == 0 {
		f.t.Fatal("links.rdma: require was applied")
	}
	says(f.t, apply.Stderr.String(), append(words, "rolled back", "links.rdma is require")...)
}

// awaitSession returns what the controller lists for n1 and n2, once that is as wanted.
func (f fabric) awaitSession(what string, wanted func(*weftv1.Session) bool) (found *weftv1.Session) {
	f.t.Helper()
	fabrictest.Eventually(f.t, what, func() bool {
		sessions, err := f.Admin.Sessions(fabrictest.Context(f.t))
		must.OK(f.t, err)
		for _, s := range sessions {
			if s.GetNodeA() == "n1" && s.GetNodeB() == "n2" {
				found = s
			}
		}
		return wanted(found)
	})
	return found
}

// awaitExcuse waits until the session is on TCP and its status says the words.
func (f fabric) awaitExcuse(words string) {
	f.t.Helper()
	f.awaitSession("a session on TCP because "+words, func(s *weftv1.Session) bool {
		return s.GetRoute().GetKind() == overTCP && strings.Contains(s.GetRoute().GetReason(), words)
	})
	says(f.t, f.Node(1).Run(f.t, "session", "list"), "tcp", "not over RDMA")
	says(f.t, f.Node(1).Run(f.t, "trace", "n2"), "path over RDMA")
}

func (f fabric) attach(k int) *weft.Client {
	return wefttest.Attach(f.t, f.Node(k))
}

// share publishes n2/data, and imports it on n1.
func (f fabric) share(size int64) (*weft.Segment, *weft.Import) {
	f.t.Helper()
	segment, err := f.attach(2).Export(fabrictest.Context(f.t), "data", size)
	must.OK(f.t, err)
	imported, err := f.attach(1).Import(fabrictest.Context(f.t), "n2/data", nil)
	must.OK(f.t, err)
	return segment, imported
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}
