package fabrictest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/dev/child"
)

// Daemon is a controller, an agent or an etcd member. One goroutine at a time may use it.
type Daemon struct {
	daemon  *dev.Daemon
	dir     dev.Dir
	process *child.Process // nil after Kill or Terminate
}

// Name returns a name such as "n1", "controller", "controller2" or "etcd1".
func (d *Daemon) Name() string { return d.daemon.Name }

// Address returns where it listens, which a restart keeps.
func (d *Daemon) Address() string { return d.daemon.Address }

// Move makes later runs listen at another address. Port 0 picks a free one.
func (d *Daemon) Move(address string) { d.daemon.Address = address }

// AddFlags passes more flags to later runs.
func (d *Daemon) AddFlags(flags ...string) { d.daemon.AddFlags(flags...) }

// StateDir returns the folder of what outlives a run.
func (d *Daemon) StateDir() string { return filepath.Join(string(d.dir), d.Name(), "state") }

// Credentials returns the folder of its certificate and key.
func (d *Daemon) Credentials() string { return filepath.Join(string(d.dir), d.Name(), "credentials") }

// Log returns what all its runs have logged.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.dir.Log(d.Name())) // none if it never started
	return string(text)
}

// Pid returns the id of its running process.
func (d *Daemon) Pid() int { return d.process.Pid() }

// Kill is kill -9. It returns once the process is gone.
func (d *Daemon) Kill() {
	if d.process != nil {
		d.process.Kill()
		d.process = nil
	}
}

// Terminate sends SIGTERM, and fails the test unless the daemon exits 0.
func (d *Daemon) Terminate(t testing.TB) {
	t.Helper()
	if err := d.terminate(); err != nil {
		t.Fatal(err)
	}
}

// Stop freezes the process with SIGSTOP, and returns once it is frozen.
func (d *Daemon) Stop(t testing.TB) {
	t.Helper()
	freeze(t, d.process)
}

// Resume undoes Stop.
func (d *Daemon) Resume() { d.process.Signal(syscall.SIGCONT) }

// Restart kills the daemon if it runs, and starts it with the same state and
// address. It returns once that serves; see also Fabric.AwaitUp.
func (d *Daemon) Restart(t testing.TB) {
	t.Helper()
	d.Kill()
	if err := d.start(); err != nil {
		t.Fatal(err)
	}
}

func (d *Daemon) start() (err error) {
	d.daemon.Env = []string{quickExit}
	d.process, err = d.daemon.Start(context.Background())
	return err
}

func (d *Daemon) terminate() error {
	process := d.process
	if d.process = nil; process == nil {
		return nil
	}
	if err := process.Stop(Timeout / 4); err != nil {
		return fmt.Errorf("%s did not stop cleanly: %w", d.Name(), err)
	}
	return nil
}
