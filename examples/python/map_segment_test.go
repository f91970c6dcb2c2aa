//go:build python

package python_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{}})
}

func export(t *testing.T, node int, name string, allow ...weft.Rule) (*weft.Client, *weft.Segment) {
	t.Helper()
	client := wefttest.Attach(t, fabrictest.Shared().Node(node))
	segment, err := client.Export(fabrictest.Context(t), name, 1<<20+1, allow...)
	must.OK(t, err)
	return client, segment
}

// script runs on n1.
type script struct {
	*fabrictest.Process
	t *testing.T
}

func start(t *testing.T, args ...string) script {
	t.Helper()
	return script{fabrictest.Spawn(t, exec.Command("python3", append([]string{"map_segment.py", "--repeat"}, args...)...)), t}
}

func (s script) again() script {
	_, err := fmt.Fprintln(s.Stdin)
	must.OK(s.t, err)
	return s
}

func (s script) sees(memory []byte) {
	s.t.Helper()
	if got, want := s.Stdout.Line(s.t), fmt.Sprintf("%d %x", len(memory), sha256.Sum256(memory)); got != want {
		s.t.Fatalf("the script printed %q, want %q", got, want)
	}
}

func (s script) fails(cause string) {
	s.t.Helper()
	if code, text := s.ExitCode(s.t), s.Stderr.String(); code != 1 || !strings.Contains(text, cause) || strings.Count(text, "\n") != 1 {
		s.t.Fatalf("the script exited %d with %q, want 1 and one line with %q", code, text, cause)
	}
}

func TestTheMappingIsLiveFollowsAMoveAndSeesRevocation(t *testing.T) {
	ctx := fabrictest.Context(t)
	client, segment := export(t, 1, "live", "read:*")
	s := start(t, segment.Name())
	s.sees(segment.Bytes())

	// With the agent stopped, nothing could bring the script a copy.
	node := fabrictest.Shared().Node(1)
	node.Stop(t)
	t.Cleanup(node.Resume)
	copy(segment.Bytes()[1<<19:], "changed")
	must.OK(t, segment.Signal())
	s.again().sees(segment.Bytes())
	node.Resume()

	next, err := client.Create(segment.Size(), nil)
	must.OK(t, err)
	copy(next.Bytes(), "moved")
	must.OK(t, segment.Rebind(ctx, next))
	s.again().sees(segment.Bytes())

	must.OK(t, segment.Unpublish(ctx))
	s.again().fails("has been revoked")
}

func TestAKilledExporterIsNoticed(t *testing.T) {
	exporter := fabrictest.Shared().Node(1).Start(t, "segment", "export", "doomed", "--size", "100")
	exporter.Stdout.Expect(t, "ready")
	s := start(t, "doomed")
	s.sees(make([]byte, 100))
	exporter.Kill()
	s.again().fails("has exited")
}

func TestRefusalsNameTheirCause(t *testing.T) {
	export(t, 2, "far")
	start(t, "n2/far").fails("cannot be mapped")
	export(t, 1, "private", weft.Rule(fmt.Sprint("rw:uid=", os.Getuid()+1)))
	start(t, "n1/private").fails("uid")
	start(t, "n1/absent").fails("absent")
	start(t, "--agent", fabrictest.TempDir(t)+"/none.sock", "x").fails("no agent answers")
}
