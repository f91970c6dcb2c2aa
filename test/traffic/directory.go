package traffic

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// AwaitListed waits until every replica lists what the load has and nothing else:
// its names, and its sessions with their epochs.
func (l *Load) AwaitListed(f *fabrictest.Fabric) {
	l.t.Helper()
	deadline := time.Now().Add(fabrictest.Timeout)
	for _, controller := range f.Controllers {
		replica, err := admin.Dial([]string{controller.Address()}, f.Dir.AdminCredentials())
		if err != nil {
			l.t.Fatal(err)
		}
		defer replica.Close()
		for {
			difference := cmp.Diff(l.holdings(), l.listed(replica))
			if difference == "" {
				break
			}
			if time.Now().After(deadline) {
				l.t.Fatalf("%s is wrong (-real +listed):\n%s", controller.Name(), difference)
			}
			time.Sleep(connectPause)
		}
	}
}

func entryRow(kind weftv1.EntryKind, address string) string { return fmt.Sprint(kind, " ", address) }

func sessionRow(state weftv1.SessionState, a, b string, epoch uint64) string {
	return fmt.Sprint(state, " ", a, " ", b, " in epoch ", epoch)
}

var kinds = []weftv1.EntryKind{weftv1.EntryKind_ENTRY_KIND_SEGMENT, weftv1.EntryKind_ENTRY_KIND_ENDPOINT}

func (l *Load) holdings() (rows []string) {
	for flow, p := range l.Flows() {
		for _, kind := range kinds {
			rows = append(rows, entryRow(kind, flow.To.Address()))
		}
		if a, b := flow.From.Node.Name(), flow.To.Node.Name(); a != b {
			rows = append(rows, sessionRow(weftv1.SessionState_SESSION_STATE_UP, min(a, b), max(a, b), p.Epoch))
		}
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}

func (l *Load) listed(replica *admin.Client) (rows []string) {
	for _, kind := range kinds {
		entries, err := replica.Entries(l.t.Context(), kind)
		if err != nil {
			return []string{err.Error()}
		}
		for _, e := range entries {
			rows = append(rows, entryRow(kind, e.GetNode()+"/"+e.GetName()))
		}
	}
	sessions, err := replica.Sessions(l.t.Context())
	if err != nil {
		return []string{err.Error()}
	}
	for _, s := range sessions {
		if s.GetState() != weftv1.SessionState_SESSION_STATE_DOWN {
			rows = append(rows, sessionRow(s.GetState(), s.GetNodeA(), s.GetNodeB(), s.GetEpoch()))
		}
	}
	slices.Sort(rows)
	return rows
}
