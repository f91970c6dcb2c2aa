//go:build rdma

package rdma_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The tests add and remove devices, so none of them is parallel. Each leaves the
// guest with only rxe0.

const (
	overRDMA = weftv1.RouteKind_ROUTE_KIND_RDMA
	// packetBytes is the most that one RDMA packet carries.
	packetBytes = 4096
)

// change runs a command that alters the guest's devices.
func change(t *testing.T, line string) {
	t.Helper()
	if os.Getenv("RDMA_LAB_GUEST") == "" {
		t.Fatal("this test changes the host's devices: run it with make test-rdma")
	}
	words := strings.Fields(line)
	fabrictest.Spawn(t, exec.Command(words[0], words[1:]...)).Succeed(t)
}

// device is a Soft-RoCE device on an interface that leads nowhere, so its queue
// pairs reach only each other.
type device struct {
	t               *testing.T
	name, netdevice string
}

func firstDevice(t *testing.T) device {
	d := device{t, "rxe0", "dummy0"}
	t.Cleanup(func() {
		if !d.exists() {
			d.add()
		}
	})
	return d
}

// newDevice comes before the fabric that uses it, so that it is removed after that.
func newDevice(t *testing.T, name string, addresses ...string) device {
	d := device{t, name, name + "net"}
	change(t, "ip link add "+d.netdevice+" mtu 4200 up type dummy")
	for _, address := range addresses {
		change(t, "ip address add "+address+" dev "+d.netdevice)
	}
	d.add()
	t.Cleanup(func() {
		if d.exists() {
			d.remove()
		}
		change(t, "ip link delete "+d.netdevice)
	})
	return d
}

func (d device) add() { change(d.t, "rdma link add "+d.name+" type rxe netdev "+d.netdevice) }

// remove returns only once every process has let go of the device.
func (d device) remove() { change(d.t, "rdma link delete "+d.name) }

func (d device) exists() bool {
	_, err := os.Stat("/sys/class/infiniband/" + d.name)
	return err == nil
}

// packets returns how many the device has received.
func (d device) packets() int64 {
	return counter(d.t, "/sys/class/infiniband/"+d.name+"/ports/1/hw_counters/rcvd_pkts")
}

// tcpBytes returns how many have crossed the loopback interface, which all of the
// fabric's TCP does and none of its RDMA.
func tcpBytes(t *testing.T) int64 { return counter(t, "/sys/class/net/lo/statistics/rx_bytes") }

func counter(t *testing.T, path string) int64 {
	t.Helper()
	text, err := os.ReadFile(path)
	must.OK(t, err)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	must.OK(t, err)
	return n
}

// carries fails the test unless the device has received enough packets for so many
// bytes by the end of work, and TCP has carried less than a quarter as many.
func (d device) carries(bytes int64, work func()) {
	d.t.Helper()
	packets, tcp := d.packets(), tcpBytes(d.t)
	work()
	// The kernel refreshes its counters only every few milliseconds.
	fabrictest.Eventually(d.t, d.name+" to count the packets", func() bool { return d.packets()-packets >= bytes/packetBytes })
	packets, tcp = d.packets()-packets, tcpBytes(d.t)-tcp
	d.t.Logf("%s received %d packets, and TCP carried %d bytes", d.name, packets, tcp)
	if tcp >= bytes/4 {
		d.t.Errorf("TCP carried %d bytes while RDMA was to carry %d", tcp, bytes)
	}
}

func (f fabric) awaitRoute(kind weftv1.RouteKind, address string) *weftv1.Session {
	f.t.Helper()
	return f.awaitSession("the route "+kind.String()+" "+address, func(s *weftv1.Session) bool {
		return s.GetRoute().GetKind() == kind && strings.Contains(s.GetRoute().GetAddress(), address)
	})
}
