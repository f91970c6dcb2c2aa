//go:build dist

// Package dist_test gets Weft as a stranger does, and uses it outside the checkout.
package dist_test

import (
	"bytes"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weftfabric/weft/internal/dev/child"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/must"
)

var (
	version  = flag.String("version", "", "the Makefile's VERSION")
	archives = flag.String("archives", "", "the folder that make dist filled")
	arches   = flag.String("arches", "", "the architectures that it packed, with spaces between")
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

// shell is an empty folder, and the environment of the commands that run in it.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// newShell makes the folder TMPDIR too, so that "weft dev" and its clients meet there.
func newShell(t *testing.T) shell {
	dir := fabrictest.TempDir(t)
	return shell{t: t, dir: dir, env: append(child.Environ(), "TMPDIR="+dir)}
}

func (s shell) with(variables ...string) shell {
	s.env = slices.Concat(s.env, variables)
	return s
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s shell) write(name string, data []byte) {
	s.t.Helper()
	if err := os.WriteFile(s.path(name), data, 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s shell) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// run returns the trimmed output of a command that must succeed.
func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := s.command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", cmd, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// withDev calls use while "weft dev" runs with no flags.
func (s shell) withDev(weft string, use func()) {
	s.t.Helper()
	if _, err := os.Stat(local.SystemSocket); err == nil {
		s.t.Fatalf("clients would attach to %s: run this on a host with no agent", local.SystemSocket)
	}
	dev := fabrictest.Spawn(s.t, s.command(weft, "dev"))
	dev.Stdout.Expect(s.t, "ready")
	use()
	dev.Signal(syscall.SIGTERM)
	dev.Succeed(s.t)
}

// moveFile exports a file on n1 and gets it on n2.
func (s shell) moveFile(weft string) {
	s.t.Helper()
	sent := make([]byte, 3<<20+1)
	must.Get(rand.Read(sent))
	s.write("sent", sent)
	exporter := fabrictest.Spawn(s.t, s.command(weft, "segment", "export", "file", "--file", "sent"))
	exporter.Stdout.Expect(s.t, "ready")
	s.run(weft, "segment", "get", "n1/file", "got", "--agent", fmt.Sprintf("%s/weft-%d/n2/agent.sock", s.dir, os.Getuid()))
	if got := must.Get(os.ReadFile(s.path("got"))); !bytes.Equal(got, sent) {
		s.t.Errorf("n2 got %d bytes that differ from the %d of n1", len(got), len(sent))
	}
}
