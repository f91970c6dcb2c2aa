package controller_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// pager returns a page, the next token and the total, which is negative if the
// list has none.
type pager[M proto.Message] func(size int32, token string) ([]M, string, int32)

// checkPages compares a walk through pages of a drawn size with the filtered whole.
func checkPages[M proto.Message](t *rapid.T, whole []M, wanted func(M) bool, page pager[M]) {
	want := slices.DeleteFunc(slices.Clone(whole), func(item M) bool { return !wanted(item) })
	size := rapid.Int32Range(1, int32(len(whole))+1).Draw(t, "size")
	var got []M
	for token := ""; ; {
		items, next, total := page(size, token)
		if len(items) > int(size) || next != "" && len(items) < int(size) || total >= 0 && int(total) != len(want) {
			t.Fatalf("a page of %d with the token %q and a total of %d, not %d", len(items), next, total, len(want))
		}
		if got, token = append(got, items...), next; next == "" || len(got) > len(want) {
			break
		}
	}
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func TestPagesOfAFilterAreTheFilteredWhole(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.DownAfter = 10 * ct.Patience
	api, ctx := c.Start().API(), t.Context()
	names := []string{"a", "a-b", "a.b", "b", "ba"} // "-" and "." sort before the "/" of a token.
	var agents []*agent
	for i, name := range names {
		h := hello(1)
		h.Labels = map[string]string{"rack": fmt.Sprint(i % 2), "row": fmt.Sprint(i % 3)}
		a := attach(t, c, name, h)
		for j, entry := range names[:i] {
			event := about(publish, entry)
			event.Entry.Kind, event.Entry.Namespace = weftv1.EntryKind(1+j%2), names[(i+j)%2]
			a.report(event)
			a.report(&weftv1.Event{Type: sessionUp, Session: &weftv1.SessionReport{Peer: entry, PeerIncarnation: 1, Epoch: 1, Establishing: j == 1}})
		}
		agents = append(agents, a)
	}
	must.Get(weftv1.NewConfigServiceClient(c.Dial(pki.RoleAdmin, "admin")).EndSession(ctx, &weftv1.EndSessionRequest{NodeA: "a", NodeB: "b"}))
	nodes := must.Get(api.ListNodes(ctx, &weftv1.ListNodesRequest{})).GetNodes()
	sessions := must.Get(api.ListSessions(ctx, &weftv1.ListSessionsRequest{})).GetSessions()
	entries := must.Get(api.ListSegments(ctx, &weftv1.ListSegmentsRequest{})).GetEntries()
	events := c.Events()
	equal(t, []int{len(nodes), len(sessions), len(entries), len(events)}, []int{len(agents), 10, 10, 27})

	rapid.Check(t, func(t *rapid.T) {
		node, prefix := oneOf(t, "node", "", "", "a", "a-b", "b", "c"), oneOf(t, "prefix", "", "a", "a-", "b", "/")
		switch oneOf(t, "list", "nodes", "sessions", "segments", "events") {
		case "nodes":
			r := &weftv1.ListNodesRequest{
				NamePrefix: prefix, State: oneOf[weftv1.NodeState](t, "state", 0, 1, 2),
				Labels: oneOf(t, "labels", nil, map[string]string{"rack": "0"}, map[string]string{"rack": "0", "row": "1"}),
			}
			checkPages(t, nodes, func(n *weftv1.Node) bool {
				for key, value := range r.GetLabels() {
					if n.GetLabels()[key] != value {
						return false
					}
				}
				return strings.HasPrefix(n.GetName(), prefix) && (r.GetState() == 0 || r.GetState() == n.GetState())
			}, func(size int32, token string) ([]*weftv1.Node, string, int32) {
				r.PageSize, r.PageToken = size, token
				page := must.Get(api.ListNodes(ctx, r))
				return page.GetNodes(), page.GetNextPageToken(), page.GetTotalSize()
			})
		case "sessions":
			r := &weftv1.ListSessionsRequest{Node: node, State: oneOf[weftv1.SessionState](t, "state", 0, 1, 2, 3)}
			checkPages(t, sessions, func(s *weftv1.Session) bool {
				return slices.Contains([]string{"", s.GetNodeA(), s.GetNodeB()}, node) && (r.GetState() == 0 || r.GetState() == s.GetState())
			}, func(size int32, token string) ([]*weftv1.Session, string, int32) {
				r.PageSize, r.PageToken = size, token
				page := must.Get(api.ListSessions(ctx, r))
				return page.GetSessions(), page.GetNextPageToken(), page.GetTotalSize()
			})
		case "segments":
			r := &weftv1.ListSegmentsRequest{Node: node, NamePrefix: prefix, Namespace: oneOf(t, "namespace", "", "a"), Kind: oneOf[weftv1.EntryKind](t, "kind", 0, 1, 2)}
			checkPages(t, entries, func(e *weftv1.Entry) bool {
				return (node == "" || node == e.GetNode()) && strings.HasPrefix(e.GetName(), prefix) &&
					(r.GetNamespace() == "" || r.GetNamespace() == e.GetNamespace()) && (r.GetKind() == 0 || r.GetKind() == e.GetKind())
			}, func(size int32, token string) ([]*weftv1.Entry, string, int32) {
				r.PageSize, r.PageToken = size, token
				page := must.Get(api.ListSegments(ctx, r))
				return page.GetEntries(), page.GetNextPageToken(), page.GetTotalSize()
			})
		case "events":
			r := &weftv1.ListEventsRequest{
				Node: node, NewestFirst: rapid.Bool().Draw(t, "newest first"),
				Types: rapid.SliceOfN(rapid.SampledFrom([]weftv1.EventType{publish, sessionUp, nodeUp, gap}), 0, 2).Draw(t, "types"),
			}
			ordered := slices.Clone(events)
			if r.GetNewestFirst() {
				slices.Reverse(ordered)
			}
			checkPages(t, ordered, func(e *weftv1.Event) bool {
				named := append(strings.Fields(e.GetAudit().GetTarget()), "", e.GetNode(), e.GetSession().GetPeer())
				return slices.Contains(named, node) && (len(r.GetTypes()) == 0 || slices.Contains(r.GetTypes(), e.GetType()))
			}, func(size int32, token string) ([]*weftv1.Event, string, int32) {
				r.PageSize, r.PageToken = size, token
				page := must.Get(api.ListEvents(ctx, r))
				if page.GetNextPageToken() == "" || r.GetNewestFirst() {
					if end := events[len(events)-1].GetCursor(); page.GetCursor() != end {
						t.Fatalf("the cursor is %s, and the history ends at %s", page.GetCursor(), end)
					}
				}
				return page.GetEvents(), page.GetNextPageToken(), -1
			})
		}
	})
}

func TestAQuietFilteredWatchResumesAfterTheHistoryIsTrimmed(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.EventHistory = 5
	api := c.Start().API()
	a := attach(t, c, "n1", hello(1))
	first := must.Get(api.ListEvents(t.Context(), &weftv1.ListEventsRequest{NewestFirst: true})).GetCursor()
	request := &weftv1.WatchEventsRequest{Cursor: first, Types: []weftv1.EventType{unpublish}}
	watch := must.Get(api.WatchEvents(t.Context(), request))
	for i := range 20 {
		a.report(about(publish, fmt.Sprint("s", i)))
		passed := must.Get(watch.Recv())
		equal(t, len(passed.GetEvents()), 0)
		request.Cursor = passed.GetCursor()
	}
	ct.Await(t, "the history is trimmed", func() bool { return len(c.Events()) == 5 })
	a.report(about(unpublish, "s0"))
	equal(t, types(must.Get(must.Get(api.WatchEvents(t.Context(), request)).Recv()).GetEvents()), []weftv1.EventType{unpublish})

	// Going back, the history just ends where it was trimmed.
	equal(t, len(must.Get(api.ListEvents(t.Context(), &weftv1.ListEventsRequest{NewestFirst: true, PageToken: first})).GetEvents()), 0)
	_, err := api.ListEvents(t.Context(), &weftv1.ListEventsRequest{NewestFirst: true, PageToken: "99999999-x"})
	hasCode(t, err, codes.OutOfRange)
}
