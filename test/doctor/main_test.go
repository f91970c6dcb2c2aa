// Package doctor breaks real set-ups, and holds "weft doctor" to naming the cause.
package doctor

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/doctor"
	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 2}})
}

// patient is a wait that a loaded machine does not use up. A later --timeout wins.
var patient = []string{"doctor", "-o", "json", "--timeout", "1m"}

// operator is the command with a node's socket, its controller and an admin's credentials.
func operator(t *testing.T, node *fabrictest.Node, args ...string) *exec.Cmd {
	return node.Command(t, slices.Concat(patient, args)...)
}

// application is the command with nothing but a socket.
func application(t *testing.T, socket string, args ...string) *exec.Cmd {
	return fabrictest.Command(t, slices.Concat(patient, []string{"--agent", socket}, args)...)
}

type report map[string]doctor.Finding

// examine runs the command, and checks what holds for every report.
func examine(t *testing.T, cmd *exec.Cmd) report {
	t.Helper()
	process := fabrictest.Spawn(t, cmd)
	code := process.ExitCode(t)
	var findings []doctor.Finding
	if err := json.Unmarshal([]byte(process.Stdout.String()), &findings); err != nil {
		t.Fatalf("%v; standard error has %q", err, process.Stderr)
	}
	r, wantCode := report{}, 0
	for _, f := range findings {
		r[f.Check] = f
		bad := f.Result == doctor.Failed || f.Result == doctor.Warning
		if f.Summary == "" || bad != (f.Remedy != "") || bad != (f.Cause != "") {
			t.Errorf("a finding lacks a part, or has one too many: %+v", f)
		}
		if f.Result == doctor.Failed {
			wantCode = 1
		}
	}
	if code != wantCode || strings.Count(process.Stderr.String(), "\n") != wantCode {
		t.Errorf("exit status %d and standard error %q, after %+v", code, process.Stderr, findings)
	}
	return r
}

// has requires a finding, with the words in its summary or remedy.
func (r report) has(t *testing.T, check string, result doctor.Result, cause string, words ...string) {
	t.Helper()
	f := r[check]
	t.Logf("%s: %s; %s", check, f.Summary, f.Remedy)
	if f.Result != result || f.Cause != cause {
		t.Fatalf("want %s to be %s with cause %q, got %+v", check, result, cause, r)
	}
	for _, word := range words {
		if !strings.Contains(f.Summary+"\n"+f.Remedy, word) {
			t.Errorf("%+v does not say %q", f, word)
		}
	}
}

// blames is has for a failure, and requires that no other check fails.
func (r report) blames(t *testing.T, check, cause string, words ...string) {
	t.Helper()
	r.has(t, check, doctor.Failed, cause, words...)
	for name, f := range r {
		if name != check && f.Result == doctor.Failed {
			t.Errorf("an innocent check fails too: %+v", f)
		}
	}
}

func (r report) passes(t *testing.T, checks ...string) {
	t.Helper()
	for _, check := range checks {
		r.has(t, check, doctor.OK, "")
	}
}

func TestHealthyFabricPasses(t *testing.T) {
	t.Parallel()
	r := examine(t, operator(t, fabrictest.Shared().Node(1)))
	r.passes(t, "socket", "descriptors", "memory", "quotas", "certificate", "clock", "controller", "nodes")
	r.has(t, "rdma", doctor.Skipped, "", "links.rdma is off")
}

func TestApplicationNeedsOnlyTheSocket(t *testing.T) {
	t.Parallel()
	r := examine(t, application(t, fabrictest.Shared().Node(2).Socket))
	r.passes(t, "socket", "quotas", "nodes")
	for _, check := range []string{"certificate", "clock", "controller"} {
		r.has(t, check, doctor.Skipped, "")
	}
}

func TestOperatorNeedsNoAgent(t *testing.T) {
	t.Parallel()
	r := report{}
	for _, f := range doctor.Run(t.Context(), doctor.Options{
		Socket: fabrictest.TempDir(t) + "/agent.sock", AgentOptional: true, Timeout: fabrictest.Timeout,
		Controllers: fabrictest.Shared().ControllerAddresses(), Credentials: loader(fabrictest.Shared().Dir.AdminCredentials()),
	}) {
		r[f.Check] = f
	}
	r.has(t, "socket", doctor.Skipped, "")
	r.passes(t, "certificate", "controller", "clock", "nodes")
}

func TestTextHasTheRemedyUnderTheCause(t *testing.T) {
	t.Parallel()
	process := fabrictest.Spawn(t, application(t, fabrictest.TempDir(t)+"/\x1b[2J", "-o", "text"))
	process.Stdout.Expect(t, "failed   socket ")
	process.Stdout.Expect(t, strings.Repeat(" ", 24)+"remedy: start weft agent")
	if process.ExitCode(t); !strings.Contains(process.Stdout.String(), `/\x1b[2J does not exist`) {
		t.Errorf("the path is not escaped in %q", process.Stdout)
	}
}
