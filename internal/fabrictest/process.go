package fabrictest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/dev/child"
)

// Command returns "weft args..." with none of this process's WEFT_* variables.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append(child.Environ(), quickExit)
	return cmd
}

// Command returns "weft args..." pointed at this node and its controller.
func (n *Node) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, args...)
	cmd.Env = append(cmd.Env, "WEFT_AGENT="+n.Socket,
		"WEFT_CONTROLLER="+strings.Join(n.fabric.ControllerAddresses(), ","), "WEFT_CREDENTIALS="+n.fabric.Dir.AdminCredentials())
	return cmd
}

// Run runs "weft args..." on this node and returns its standard output. The
// test fails unless it exits 0.
func (n *Node) Run(t testing.TB, args ...string) string {
	t.Helper()
	return Spawn(t, n.Command(t, args...)).Succeed(t)
}

// Start starts "weft args..." on this node.
func (n *Node) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return Spawn(t, n.Command(t, args...))
}

// StartRole starts the test binary as one of Suite.Roles, with WEFT_AGENT
// naming this node.
func (n *Node) StartRole(t testing.TB, role string, args ...string) *Process {
	t.Helper()
	return Spawn(t, n.RoleCommand(t, role, args...))
}

// RoleCommand returns the command that StartRole runs.
func (n *Node) RoleCommand(t testing.TB, role string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, args...)
	cmd.Env = append(n.Command(t).Env, roleVariable+"="+role)
	return cmd
}

// Process is a command or a role. It is killed when the test ends.
type Process struct {
	*child.Process
	// Each of these is nil if the command came with a stream of its own.
	Stdin          io.WriteCloser
	Stdout, Stderr *Output

	name string
}

// Spawn starts cmd, with pipes for the streams that it does not have.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{name: filepath.Base(cmd.Path) + " " + strings.Join(cmd.Args[1:], " ")}
	var err error
	if cmd.Stdin == nil {
		if p.Stdin, err = cmd.StdinPipe(); err != nil {
			t.Fatal(err)
		}
	}
	if cmd.Stdout == nil {
		p.Stdout = &Output{process: p}
		cmd.Stdout = p.Stdout
	}
	if cmd.Stderr == nil {
		p.Stderr = &Output{process: p}
		cmd.Stderr = p.Stderr
	}
	if p.Process, err = child.Start(cmd); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		if report := crashReport(p.Stderr.String()); report != "" {
			t.Errorf("%s: %s", p.name, report)
		}
	})
	return p
}

// ExitCode waits for the process to end. It returns -1 if a signal ended it.
func (p *Process) ExitCode(t testing.TB) int {
	t.Helper()
	select {
	case <-p.Done():
	case <-time.After(Timeout):
		t.Fatalf("%s did not end; its standard error: %s", p.name, p.Stderr)
	}
	err := p.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		t.Fatalf("%s: %v", p.name, err)
	}
	return 0
}

// Succeed waits for the process to exit 0, and returns its standard output.
func (p *Process) Succeed(t testing.TB) string {
	t.Helper()
	if code := p.ExitCode(t); code != 0 {
		t.Fatalf("%s exited %d: %s", p.name, code, p.Stderr)
	}
	return p.Stdout.String()
}

// Freeze sends SIGSTOP and returns once the process is frozen. SIGCONT undoes it.
func (p *Process) Freeze(t testing.TB) {
	t.Helper()
	freeze(t, p.Process)
}

func freeze(t testing.TB, p *child.Process) {
	t.Helper()
	p.Signal(unix.SIGSTOP)
	// The kernel reports a stop only once every thread has stopped.
	var info unix.Siginfo
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, p.Pid(), &info, unix.WSTOPPED|unix.WNOWAIT, nil)
	}
	if err != nil {
		t.Fatalf("process %d did not stop: %v", p.Pid(), err)
	}
}

// Output collects one of a process's streams.
type Output struct {
	process *Process

	mu   sync.Mutex
	data []byte
	read int // how much of data Line has returned
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, p...)
	return len(p), nil
}

// String returns everything written so far.
func (o *Output) String() string {
	if o == nil {
		return ""
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.data)
}

// Line waits for the next line and returns it without its newline.
func (o *Output) Line(t testing.TB) (line string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("a line from %s", o.process.name), func() (ok bool) {
		t.Helper()
		ended := false
		select {
		case <-o.process.Done():
			ended = true
		default:
		}
		if line, ok = o.next(); !ok && ended {
			t.Fatalf("%s ended (%v) with no further line; its standard error: %s", o.process.name, o.process.Wait(), o.process.Stderr)
		}
		return ok
	})
	return line
}

// Expect fails the test unless the next line starts with prefix.
func (o *Output) Expect(t testing.TB, prefix string) {
	t.Helper()
	if line := o.Line(t); !strings.HasPrefix(line, prefix) {
		t.Fatalf("%s printed %q, want %q", o.process.name, line, prefix)
	}
}

func (o *Output) next() (string, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	line, _, ok := bytes.Cut(o.data[o.read:], []byte("\n"))
	if !ok {
		return "", false
	}
	o.read += len(line) + 1
	return string(line), true
}

// crashReport returns the part of a process's log from its first panic or data
// race on, or "".
func crashReport(log string) string {
	for _, mark := range []string{"\nWARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if i := strings.Index("\n"+log, mark); i >= 0 {
			return log[i:]
		}
	}
	return ""
}
