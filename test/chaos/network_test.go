//go:build lab

package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/dev/child"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/test/traffic"
)

// isolatedVariable is set once the test binary is in a network namespace of its own.
const isolatedVariable = "CHAOS_ISOLATED"

// TestMain runs the binary again in an empty network namespace, which will hold
// the bridge. No namespace has a name: each lasts as long as its processes, which
// die with this one, so nothing is left however the test ends.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) != "" {
		fabrictest.Main(m, fabrictest.Suite{Roles: traffic.Roles})
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	process, err := child.Start(cmd)
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot make a network namespace (run as root):", err)
		os.Exit(1)
	}
	if process.Wait() != nil {
		os.Exit(1)
	}
}

// network is a bridge with a namespace for each daemon, and no route out.
type network struct {
	t     *testing.T
	hosts map[string]fabrictest.Place
}

func newNetwork(t *testing.T, names ...string) *network {
	n := &network{t: t, hosts: map[string]fabrictest.Place{}}
	n.run("", "link set lo up\nlink add hub type bridge\naddress add 10.77.0.254/24 dev hub\nlink set hub up", "ip", "-batch", "-")
	for k, name := range names {
		holder := exec.Command("cat")
		holder.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
		pid := fabrictest.Spawn(t, holder).Pid()
		host := fmt.Sprint("10.77.0.", k+1)
		n.hosts[name] = fabrictest.Place{Host: host, Wrapper: []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", pid)}}
		n.run("", fmt.Sprintf("link add %[1]s type veth peer name eth0 netns %[2]d\nlink set %[1]s master hub up", name, pid), "ip", "-batch", "-")
		n.run(name, fmt.Sprintf("link set lo up\naddress add %s/24 dev eth0\nlink set eth0 up", host), "ip", "-batch", "-")
	}
	return n
}

func (n *network) place(name string) fabrictest.Place { return n.hosts[name] }

// run runs a command on a host, or with no name beside the bridge.
func (n *network) run(host, input string, command ...string) string {
	line := append(append([]string{}, n.hosts[host].Wrapper...), command...)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Stdin = strings.NewReader(input + "\n")
	output, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%q with input %q: %v: %s", line, input, err, output)
	}
	return string(output)
}

// What a filter does with a packet.
const (
	drop  = "counter drop"
	reset = "meta l4proto tcp counter reject with tcp reset"
)

// direction is a set of ways between a host and its peers.
type direction int

const (
	inward direction = 1 << iota
	outward
)

// filter is a table of rules on one host.
type filter struct {
	network     *network
	host, table string
}

// filter acts on the packets between a host and its peers until it is removed.
func (n *network) filter(id int, host string, peers []string, ways direction, action string) filter {
	var addresses []string
	for _, peer := range peers {
		addresses = append(addresses, n.hosts[peer].Host)
	}
	f := filter{n, host, fmt.Sprint("fault", id)}
	const chain = "chain %[1]s { type filter hook %[1]s priority 0; ip %[2]s { %[3]s } %[4]s; }\n"
	var chains string
	if ways&inward != 0 {
		chains += fmt.Sprintf(chain, "input", "saddr", strings.Join(addresses, ", "), action)
	}
	if ways&outward != 0 {
		chains += fmt.Sprintf(chain, "output", "daddr", strings.Join(addresses, ", "), action)
	}
	n.run(host, fmt.Sprintf("table ip %s {\n%s}", f.table, chains), "nft", "-f", "-")
	return f
}

var counter = regexp.MustCompile(`counter packets (\d+)`)

// caught returns how many packets the filter has acted on.
func (f filter) caught() (packets int) {
	for _, match := range counter.FindAllStringSubmatch(f.network.run(f.host, "", "nft", "list", "table", "ip", f.table), -1) {
		count, _ := strconv.Atoi(match[1]) // digits
		packets += count
	}
	return packets
}

// remove returns how many packets the filter caught. It first waits a while for
// one, since other faults may have silenced the hosts.
func (f filter) remove() (packets int) {
	deadline := time.Now().Add(15 * time.Second)
	for packets = f.caught(); packets == 0 && time.Now().Before(deadline); packets = f.caught() {
		time.Sleep(250 * time.Millisecond)
	}
	f.network.run(f.host, "", "nft", "delete", "table", "ip", f.table)
	return packets
}
