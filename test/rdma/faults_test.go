//go:build rdma

package rdma_test

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// gidIndex returns where the kernel lists a GID of the device.
func (d device) gidIndex(gid string) string {
	d.t.Helper()
	index := 0
	fabrictest.Eventually(d.t, d.name+" to have the GID "+gid, func() bool {
		index = (index + 1) % 8
		text, _ := os.ReadFile("/sys/class/infiniband/" + d.name + "/ports/1/gids/" + strconv.Itoa(index)) // an empty entry may not be read
		return strings.TrimSpace(string(text)) == gid
	})
	return strconv.Itoa(index)
}

func (f fabric) restartAgents(flags ...string) {
	for _, n := range f.Nodes {
		n.Terminate(f.t)
		n.AddFlags(flags...)
		n.Restart(f.t)
	}
	f.AwaitUp(f.t)
}

// goesTo requires that a new session works, over RDMA to an address that the log has.
func (f fabric) goesTo(address string) {
	f.t.Helper()
	segment, imported := f.share(4096)
	must.OK(f.t, imported.Put(fabrictest.Context(f.t), []byte(address), 0))
	f.awaitRoute(overRDMA, address)
	says(f.t, f.Node(1).Log(), address)
	must.OK(f.t, segment.Close())
}

func TestARoutableGIDIsChosenAndAFlagOverridesIt(t *testing.T) {
	// Every table begins with a link-local entry, and the first device has no other.
	newDevice(t, "local")
	six := newDevice(t, "six", "2001:db8::1/64")
	f := start(t, fabrictest.Options{RDMA: fabricconfig.RDMARequire})
	f.goesTo("192.0.2.1")
	f.restartAgents("--rdma-device=six")
	f.goesTo("2001:db8::1")
	change(t, "ip address add 2001:db8::2/64 nodad dev "+six.netdevice)
	f.restartAgents("--rdma-gid-index="+six.gidIndex("2001:0db8:0000:0000:0000:0000:0000:0002"), "--rdma-mtu=1024", "--rdma-port=1", "--rdma-pkey=0xffff")
	f.goesTo("2001:db8::2")
}

func TestLowLockedMemoryLimitIsNamed(t *testing.T) {
	f := start(t, fabrictest.Options{Place: func(name string) (place fabrictest.Place) {
		if name == "n2" { // Root is exempt from the limit only while it has the capability.
			place.Wrapper = []string{"prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"}
		}
		return place
	}})
	f.refusesRequire("node n2", "64 KiB", "ulimit -l")
	f.setPolicy(fabricconfig.RDMAPrefer)
	_, imported := f.share(4096)
	must.OK(t, imported.Put(fabrictest.Context(t), []byte("over TCP"), 0))
	f.awaitExcuse("64 KiB")
}

func TestLinkThatFailsAfterEachConnectBacksOff(t *testing.T) {
	d := firstDevice(t)
	f := start(t, fabrictest.Options{RDMA: fabricconfig.RDMAPrefer})
	p := f.pair()
	f.awaitRoute(overRDMA, "")
	// A link that lasts 5 s ends the doubling, and a slow guest may let one.
	for range 10 {
		d.remove()
		f.awaitRoute(overTCP, "")
		must.OK(t, p.imported.Put(fabrictest.Context(t), []byte("over TCP"), 0))
		asked, pause := time.Now(), f.pause()
		if pause > 2*time.Second { // The first two are of 1 s and 2 s.
			f.awaitExcuse("not over RDMA")
			return
		}
		d.add()
		p.requireSameSession(f.awaitRoute(overRDMA, ""))
		if waited := time.Since(asked); waited < pause {
			t.Fatalf("the session returned after %v of a pause of %v", waited, pause)
		}
	}
	t.Error("the pauses do not grow")
}

// pause returns how long n1 will stay away from RDMA, as its trace says.
func (f fabric) pause() time.Duration {
	_, rest, held := strings.Cut(f.Node(1).Run(f.t, "trace", "n2"), "avoids the path over RDMA for ")
	if !held {
		return 0
	}
	text, _, _ := strings.Cut(rest, " ")
	pause, err := time.ParseDuration(text)
	must.OK(f.t, err)
	return pause
}

func TestPortsThatDoNotReachEachOtherLeaveTCPAlone(t *testing.T) {
	newDevice(t, "rxe1", "198.51.100.1/24")
	f := start(t, fabrictest.Options{RDMA: fabricconfig.RDMAPrefer, AgentFlags: map[string][]string{"n1": {"--rdma-device=rxe0"}, "n2": {"--rdma-device=rxe1"}}})
	_, imported := f.share(4096)
	must.OK(t, imported.Put(fabrictest.Context(t), []byte("over TCP"), 0))
	f.awaitExcuse("not over RDMA")
	if log := f.Node(1).Log(); strings.Contains(log, "link=rdma") {
		t.Error("the session moved to a link that carries nothing")
	}
}

func TestRequireWithNoDeviceFails(t *testing.T) {
	d := firstDevice(t)
	f := start(t, fabrictest.Options{RDMA: fabricconfig.RDMARequire})
	_, imported := f.share(4096)
	d.remove()
	select {
	case <-imported.Done():
	case <-fabrictest.Context(t).Done():
		t.Fatal("the session goes on with no device")
	}
	_, err := f.attach(1).Import(fabrictest.Context(t), "n2/data", nil)
	if !errors.Is(err, weft.ErrUnreachable) {
		t.Fatalf("an import gave %v", err)
	}
	says(t, err.Error(), "over RDMA", "device", "allows no other path")
	if log := f.Node(1).Log(); strings.Contains(log, "link=tcp") {
		t.Error("the session fell back to TCP")
	}
	f.setPolicy(fabricconfig.RDMAOff)
	f.refusesRequire("device")
}
