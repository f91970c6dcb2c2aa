package fabrictest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/dev/child"
)

// Options describe a fabric. The zero value is two nodes with TLS links.
type Options struct {
	Nodes     int
	Plaintext bool
	// Proxied puts a Proxy in front of every agent's link address.
	Proxied bool
	// AgentFlags are more flags of "weft agent", by node name.
	AgentFlags map[string][]string
}

// Fabric is a controller and agents n1 to nN. Nothing restarts a daemon but
// its Restart.
type Fabric struct {
	Dir        dev.Dir
	Controller *Daemon
	Nodes      []*Node
	// Admin is an operator's client of the controller.
	Admin *admin.Client
}

// Node is an agent.
type Node struct {
	*Daemon
	Socket string
	// Proxy carries the links that other agents open to this one. It is nil
	// without Options.Proxied.
	Proxy *Proxy

	fabric *Fabric
}

// Start returns a fabric that ends with the test. The test fails if a daemon
// panicked or raced, and a failed test prints the daemons' logs.
func Start(t testing.TB, o Options) *Fabric {
	t.Helper()
	f, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.Logs())
		}
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

// New returns a fabric once all its nodes are up. The caller closes it.
func New(o Options) (*Fabric, error) {
	binary, err := build()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "weft-")
	if err != nil {
		return nil, err
	}
	f := &Fabric{Dir: dev.Dir(dir)}
	if err := f.start(binary, o); err != nil {
		err = fmt.Errorf("%w\n%s", err, f.Logs())
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fabric) start(binary string, o Options) error {
	controller, err := dev.NewController(binary, f.Dir)
	if err != nil {
		return err
	}
	f.Controller = &Daemon{daemon: controller}
	if err := f.Controller.start(); err != nil {
		return err
	}
	if f.Admin, err = admin.Dial([]string{controller.Address}, f.Dir.AdminCredentials()); err != nil {
		return err
	}
	if o.Nodes == 0 {
		o.Nodes = 2
	}
	for k := 1; k <= o.Nodes; k++ {
		if err := f.addNode(binary, dev.NodeName(k), o); err != nil {
			return err
		}
	}
	return f.awaitUp()
}

func (f *Fabric) addNode(binary, name string, o Options) (err error) {
	n := &Node{Socket: f.Dir.Socket(name), fabric: f}
	flags := append([]string{"--plaintext=" + strconv.FormatBool(o.Plaintext)}, o.AgentFlags[name]...)
	if o.Proxied {
		if n.Proxy, err = newProxy(); err != nil {
			return err
		}
		flags = append(flags, "--advertise="+n.Proxy.listener.Addr().String())
	}
	agent, err := dev.NewAgent(binary, f.Dir, name, f.Controller.Address(), flags...)
	if err != nil {
		return err
	}
	n.Daemon = &Daemon{daemon: agent}
	f.Nodes = append(f.Nodes, n)
	if err := n.start(); err != nil {
		return err
	}
	if o.Proxied {
		n.Proxy.serve(agent.Address)
	}
	return nil
}

// Node returns the k'th node, counting from 1: Node(2) is n2.
func (f *Fabric) Node(k int) *Node { return f.Nodes[k-1] }

// AwaitUp waits until the controller has every running agent as up.
func (f *Fabric) AwaitUp(t testing.TB) {
	t.Helper()
	if err := f.awaitUp(); err != nil {
		t.Fatal(err)
	}
}

func (f *Fabric) awaitUp() error {
	var running []*dev.Daemon
	for _, n := range f.Nodes {
		if n.process != nil {
			running = append(running, n.daemon)
		}
	}
	return dev.AwaitUp(context.Background(), f.Admin, running...)
}

// Logs returns the end of each daemon's log.
func (f *Fabric) Logs() string {
	const tailBytes = 8 << 10
	var all strings.Builder
	for _, d := range f.daemons() {
		log := f.log(d)
		fmt.Fprintf(&all, "---- %s\n%s", d.Name(), log[max(0, len(log)-tailBytes):])
	}
	return all.String()
}

// Close stops the daemons and removes their state. It reports any that did not
// stop cleanly, or ever panicked or raced.
func (f *Fabric) Close() error {
	var errs []error
	if f.Admin != nil {
		errs = append(errs, f.Admin.Close())
	}
	for _, d := range f.daemons() {
		errs = append(errs, d.terminate())
		if report := crashReport(f.log(d)); report != "" {
			errs = append(errs, fmt.Errorf("%s: %s", d.Name(), report))
		}
	}
	for _, n := range f.Nodes {
		if n.Proxy != nil {
			n.Proxy.close()
		}
	}
	return errors.Join(append(errs, os.RemoveAll(string(f.Dir)))...)
}

// daemons lists the agents and then the controller.
func (f *Fabric) daemons() (all []*Daemon) {
	for _, n := range f.Nodes {
		all = append(all, n.Daemon)
	}
	if f.Controller != nil {
		all = append(all, f.Controller)
	}
	return all
}

func (f *Fabric) log(d *Daemon) string {
	text, _ := os.ReadFile(f.Dir.Log(d.Name())) // none if it never started
	return string(text)
}

// Daemon is the controller or an agent. One goroutine at a time may use it.
type Daemon struct {
	daemon  *dev.Daemon
	process *child.Process // nil after Kill or Terminate
}

// Name returns the node's name, or "controller".
func (d *Daemon) Name() string { return d.daemon.Name }

// Address returns where it listens, which a restart keeps.
func (d *Daemon) Address() string { return d.daemon.Address }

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
