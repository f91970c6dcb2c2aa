package membership_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/state"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func start(t *testing.T, dir string) (*membership.Membership, *state.Folder) {
	t.Helper()
	folder, err := state.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = folder.Close() })
	m, err := membership.New(membership.Agent{Labels: map[string]string{"zone": "a", "rack": "1"}, Disk: folder})
	if err != nil {
		t.Fatal(err)
	}
	return m, folder
}

func TestAConfigurationOutlastsARestart(t *testing.T) {
	t.Parallel()
	dir, removal := t.TempDir(), time.Unix(1e9, 0)
	m, folder := start(t, dir)
	changed := m.Changed()
	err := m.Use(&weftv1.NodeConfig{
		Revision: 3, Cookie: "c", Removed: []string{"gone"}, Disabled: []string{"off"}, Labels: map[string]string{"zone": "b"},
		RemovedAt: map[string]*timestamppb.Timestamp{"back": timestamppb.New(removal)},
	})
	if err != nil {
		t.Fatal(err)
	}
	<-changed
	_ = folder.Close()

	m, _ = start(t, dir)
	if m.Admit("gone") == nil || m.Admit("off") == nil || m.Admit("other") != nil {
		t.Errorf("it admits with %v, %v and %v", m.Admit("gone"), m.Admit("off"), m.Admit("other"))
	}
	if m.AdmitIssued("back", removal) == nil || m.AdmitIssued("back", removal.Add(time.Second)) != nil {
		t.Error("only a certificate from after the removal is to be admitted")
	}
	if labels := m.Labels(); labels["zone"] != "b" || labels["rack"] != "1" {
		t.Errorf("the labels are %v", labels)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if m.Await(ended, 3) != nil || !errors.Is(m.Await(ended, 4), context.Canceled) {
		t.Error("revision 3 is to be enabled, and 4 is not")
	}
}

func TestStageRefusesWhatTheAgentCannotHonour(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	m, _ := start(t, dir)
	config := &weftv1.NodeConfig{Revision: 1, Removed: []string{"gone"}, Links: &weftv1.LinkSettings{RequireEncryption: true}}
	if err := m.Stage(config); err != nil || m.Admit("gone") != nil {
		t.Errorf("a stage failed with %v, or changed something", err)
	}
	if m.Stage(&weftv1.NodeConfig{Links: &weftv1.LinkSettings{Rdma: "prefer"}}) != nil {
		t.Error("it needs a device to prefer RDMA")
	}
	if m.Stage(&weftv1.NodeConfig{Links: &weftv1.LinkSettings{Rdma: "require"}}) == nil {
		t.Error("it accepts require with no device")
	}
	later := &weftv1.LinkSettings{}
	later.ProtoReflect().SetUnknown([]byte{15 << 3, 1})
	if m.Stage(&weftv1.NodeConfig{Links: later}) == nil {
		t.Error("it accepts a setting that it does not know")
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if m.Stage(config) == nil {
		t.Error("it accepts what it cannot store")
	}
	if m.Use(config) == nil || m.Admit("gone") == nil {
		t.Error("what cannot be stored must be reported, and take effect all the same")
	}
}
