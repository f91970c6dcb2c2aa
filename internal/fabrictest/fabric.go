package fabrictest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/fabricconfig"
)

// NoNodes, as Options.Nodes, leaves every agent to AddNode.
const NoNodes = -1

// Options describe a fabric. The zero value is two nodes with TLS links.
type Options struct {
	Nodes     int
	Plaintext bool
	// RDMA, if set, is applied as links.rdma once the first nodes are up. Real
	// links need a program with RDMA built in: see BinaryVariable.
	RDMA fabricconfig.RDMAPolicy
	// Proxied puts a Proxy in front of every agent's link address.
	Proxied bool
	// AgentFlags are more flags of "weft agent", by node name.
	AgentFlags map[string][]string
	// Controllers is the number of replicas. Zero means one.
	Controllers int
	// ControllerFlags are more flags of every "weft controller".
	ControllerFlags []string
	// Dashboard makes each controller serve HTTP: see Daemon.URL and Fabric.SignIn.
	Dashboard bool
	// Etcd is the number of members of an external etcd. With none, a lone
	// controller embeds one, and several share an external one of one member.
	Etcd int
	// Place, if set, says where the daemon with a name runs.
	Place func(name string) Place
}

// Place is where a daemon runs. The zero value is this host's loopback.
type Place struct {
	// Host is the address that it listens on.
	Host string
	// Wrapper is a command that executes its arguments there, as nsenter does.
	Wrapper []string
}

// Fabric is controllers and agents n1 to nN. Nothing restarts a daemon but
// its Restart.
type Fabric struct {
	Dir dev.Dir
	// Controller is the first of Controllers.
	Controller  *Daemon
	Controllers []*Daemon
	// Etcd is empty if the controller embeds it.
	Etcd  []*Daemon
	Nodes []*Node
	// Admin is an operator's client of whichever controller answers.
	Admin *admin.Client

	binary  string
	options Options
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
	f := &Fabric{Dir: dev.Dir(dir), binary: binary, options: o}
	if err := f.start(); err != nil {
		err = fmt.Errorf("%w\n%s", err, f.Logs())
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fabric) start() (err error) {
	if err := f.startEtcd(); err != nil {
		return err
	}
	for k := 1; k <= max(1, f.options.Controllers); k++ {
		if err := f.addController(k); err != nil {
			return err
		}
	}
	if f.Admin, err = admin.Dial(f.ControllerAddresses(), f.Dir.AdminCredentials()); err != nil {
		return err
	}
	for range cmp.Or(f.options.Nodes, 2) {
		if _, err := f.addNode(); err != nil {
			return err
		}
	}
	if err := f.awaitUp(); err != nil || f.options.RDMA == "" {
		return err
	}
	return dev.SetRDMA(context.Background(), f.Admin, f.options.RDMA)
}

// place returns d as a Daemon that runs where Options.Place says.
func (f *Fabric) place(d *dev.Daemon) *Daemon {
	if f.options.Place != nil {
		place := f.options.Place(d.Name)
		d.Wrap(place.Wrapper...)
		d.Address = net.JoinHostPort(cmp.Or(place.Host, "127.0.0.1"), "0")
	}
	return &Daemon{daemon: d, dir: f.Dir}
}

func (f *Fabric) addController(k int) (err error) {
	var controller *dev.Daemon
	if k == 1 {
		controller, err = dev.NewController(f.binary, f.Dir)
	} else {
		controller, err = dev.NewReplica(f.binary, f.Dir, dev.Controller+strconv.Itoa(k))
	}
	if err != nil {
		return err
	}
	if len(f.Etcd) > 0 {
		controller.AddFlags("--etcd=" + strings.Join(f.EtcdEndpoints(), ","))
	}
	if f.options.Dashboard {
		controller.ServeDashboard()
	}
	controller.AddFlags(f.options.ControllerFlags...)
	f.Controllers = append(f.Controllers, f.place(controller))
	f.Controller = f.Controllers[0]
	return f.Controllers[k-1].start()
}

// ControllerAddresses returns each replica's host:port.
func (f *Fabric) ControllerAddresses() (addresses []string) {
	for _, c := range f.Controllers {
		addresses = append(addresses, c.Address())
	}
	return addresses
}

// AddNode starts the next node, with more flags of "weft agent". It returns once
// that serves, which may be before it has joined; see AwaitUp.
func (f *Fabric) AddNode(t testing.TB, flags ...string) *Node {
	t.Helper()
	n, err := f.addNode(flags...)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func (f *Fabric) addNode(more ...string) (n *Node, err error) {
	name := dev.NodeName(len(f.Nodes) + 1)
	n = &Node{Socket: f.Dir.Socket(name), fabric: f}
	flags := slices.Concat([]string{"--plaintext=" + strconv.FormatBool(f.options.Plaintext)}, f.options.AgentFlags[name], more)
	agent, err := dev.NewAgent(f.binary, f.Dir, name, strings.Join(f.ControllerAddresses(), ","), flags...)
	if err != nil {
		return nil, err
	}
	if f.options.Proxied {
		if n.Proxy, err = newProxy(); err != nil {
			return nil, err
		}
		agent.AddFlags("--advertise=" + n.Proxy.Address())
	}
	n.Daemon = f.place(agent)
	f.Nodes = append(f.Nodes, n)
	if err := n.start(); err != nil {
		return nil, err
	}
	if n.Proxy != nil {
		n.Proxy.serve(agent.Address)
	}
	return n, nil
}

// Between sets what becomes of the connections between two nodes, whichever of
// them dials. Their links to other nodes are untouched. It needs Options.Proxied.
func (f *Fabric) Between(a, b *Node, passage Passage) {
	a.Proxy.SetFrom(b.Daemon, passage)
	b.Proxy.SetFrom(a.Daemon, passage)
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
	for _, d := range f.Daemons() {
		log := d.Log()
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
	for _, d := range f.Daemons() {
		errs = append(errs, d.terminate())
		if report := crashReport(d.Log()); report != "" {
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

// Daemons lists the agents, then the controllers, then the etcd members.
func (f *Fabric) Daemons() (all []*Daemon) {
	for _, n := range f.Nodes {
		all = append(all, n.Daemon)
	}
	return slices.Concat(all, f.Controllers, f.Etcd)
}
