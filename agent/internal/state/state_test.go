package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func open(t *testing.T, dir string) *Folder {
	t.Helper()
	f, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestRestartKeepsHighestEpochAndChangesIncarnation(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	first := open(t, dir)
	const highest = 1<<63 + 1
	for _, epoch := range []uint64{3, highest, 7} {
		if err := first.StoreEpoch(epoch); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "another agent") {
		t.Fatalf("second Open: %v", err)
	}
	_ = first.Close()
	second := open(t, dir)
	if got := second.HighestEpoch(); got != highest {
		t.Errorf("highest epoch %d, want %d", got, uint64(highest))
	}
	if second.Incarnation() == first.Incarnation() {
		t.Error("the incarnation was used again")
	}
}

func TestUnreadableRecordIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		``:                                  "damaged",
		`{}`:                                "damaged",
		`{"version":1,"highest_epoch":"x"}`: "damaged",
		`{"version":2,"highest_epoch":[]}`:  "version 2 and this agent reads version 1",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, recordName), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestFailedStoreDoesNotRaiseTheEpoch(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	f := open(t, dir)
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if err := f.StoreEpoch(5); err == nil || f.HighestEpoch() != 0 {
		t.Fatalf("got %v and epoch %d, want an error and 0", err, f.HighestEpoch())
	}
}
