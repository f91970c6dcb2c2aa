//go:build rdma

package rdma

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
)

// These tests need root in a guest of test/lab/rdma-vm.

func testHardware() hardware { return libibverbs{} }

// resourcesOf describes this process's descriptors, pinned memory and mappings of devices.
func resourcesOf(t *testing.T, _ hardware) string {
	files, err := os.ReadDir("/proc/self/fd")
	succeed(t, err)
	status, err := os.ReadFile("/proc/self/status")
	succeed(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	succeed(t, err)
	return fmt.Sprintf("%d descriptors, %s, %d queues", len(files), regexp.MustCompile(`VmPin:.*`).Find(status), strings.Count(string(maps), "uverbs"))
}

func administer(commands ...string) error {
	for _, command := range commands {
		words := strings.Fields(command)
		if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", command, err, out)
		}
	}
	return nil
}

const addSpare = "rdma link add spare type rxe netdev spare0"

// spareFabric uses a device that only this test has.
func spareFabric(t *testing.T) *Fabric {
	succeed(t, administer("ip link add spare0 type dummy", "ip addr add 198.51.100.77/32 dev spare0", "ip link set spare0 up", addSpare))
	t.Cleanup(func() { succeed(t, administer("rdma link delete spare", "ip link delete spare0")) })
	f := fabricOn(t, testHardware(), Options{Device: "spare"})
	awaitPorts(t, f, 1)
	return f
}

func TestDeviceRemovedInMidTransferAndFoundAgain(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := resourcesOf(t, nil)
	f := spareFabric(t)
	a, b := linkPair(t, f)
	idle, _ := linkPair(t, f)
	_, local := registered(t, a, 1<<20, link.LocalWrite)
	_, remote := registered(t, b, 1<<20, readWrite)
	ops := []link.Op{transfer(link.Write, local, 0, remote, 0, 1<<20), transfer(link.Read, local, 0, remote, 0, 1<<20)}
	performWell(t, a, ops...)

	removed := make(chan error, 1)
	go func() { removed <- administer("rdma link delete spare") }()
	start, done, inFlight := time.Now(), make([]link.Completion, 4), 0
	var failure error
	for failure == nil && time.Since(start) < patience {
		if inFlight < len(ops) {
			posted, _ := a.Post(ops) // Poll reports the failure too
			inFlight += posted
		}
		succeed(t, sleepOn(a, link.Readable))
		var polled int
		polled, failure = a.Poll(done)
		inFlight -= polled
	}
	t.Logf("after %v: %v", time.Since(start), failure)
	if !fault.Has(failure, fault.Unreachable) || inFlight != 0 {
		t.Fatalf("%d operations never completed; the link failed with %v", inFlight, failure)
	}
	if err := failureOf(idle); !strings.Contains(err.Error(), "removed") {
		t.Errorf("the idle link failed with %v", err)
	}
	succeed(t, errors.Join(<-removed, a.Close(), b.Close(), idle.Close()))
	awaitPorts(t, f, 0)

	succeed(t, administer(addSpare))
	awaitPorts(t, f, 1)
	a, b = linkPair(t, f)
	carry(t, a, b, noise(1, 1000))
	succeed(t, f.Close())
	if after := resourcesOf(t, nil); after != before {
		t.Fatalf("held %s before, and %s after", before, after)
	}
}

func TestPortDownFailsIdleLinks(t *testing.T) {
	f := spareFabric(t)
	a, _ := linkPair(t, f)
	succeed(t, administer("ip link set spare0 down"))
	if err := failureOf(a); !fault.Has(err, fault.Unreachable) || !strings.Contains(err.Error(), "port down") {
		t.Fatal(err)
	}
	awaitPorts(t, f, 0)
	succeed(t, administer("ip link set spare0 up"))
	awaitPorts(t, f, 1)
	a, b := linkPair(t, f)
	carry(t, a, b, noise(1, 1000))
}

// BenchmarkTransfer is the twin of ib_write_bw and ib_read_bw with -s 1048576 -t 8.
func BenchmarkTransfer(b *testing.B) {
	const size, depth = 1 << 20, 8
	for name, verb := range map[string]link.Verb{"write": link.Write, "read": link.Read} {
		b.Run(name, func(b *testing.B) {
			near, far := linkPair(b, testFabric(b))
			_, local := registered(b, near, size, link.LocalWrite)
			_, remote := registered(b, far, size, readWrite)
			ops, done := []link.Op{transfer(verb, local, 0, remote, 0, size)}, make([]link.Completion, depth)
			b.SetBytes(size)
			b.ResetTimer()
			for posted, polled := 0, 0; polled < b.N; {
				if posted < min(b.N, polled+depth) {
					n, err := near.Post(ops)
					succeed(b, err)
					posted += n
					continue
				}
				succeed(b, sleepOn(near, link.Readable))
				n, err := near.Poll(done)
				succeed(b, err)
				for _, c := range done[:n] {
					succeed(b, c.Err)
				}
				polled += n
			}
			b.StopTimer()
		})
	}
}
