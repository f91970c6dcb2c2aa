package rdma

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/device"
)

// The tests of links run on a model of a device, and with the tag rdma on a
// real one. Each build has its own testHardware.

const patience = 30 * time.Second

func succeed(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func fabricOn(tb testing.TB, h hardware, o Options) *Fabric {
	tb.Helper()
	f, err := openOn(h, o)
	succeed(tb, err)
	tb.Cleanup(func() { succeed(tb, f.Close()) })
	return f
}

func testFabric(tb testing.TB) *Fabric { return fabricOn(tb, testHardware(), Options{}) }

func offerFirst(tb testing.TB, f *Fabric) *Pending {
	tb.Helper()
	ports, err := f.Ports()
	succeed(tb, err)
	p, err := f.Offer(ports[0])
	succeed(tb, err)
	return p
}

// linkPair connects two ends on one port. The fabric closes them.
func linkPair(tb testing.TB, f *Fabric) (a, b *conn) {
	tb.Helper()
	p, q := offerFirst(tb, f), offerFirst(tb, f)
	_, err := p.Connect(q.Params())
	succeed(tb, err)
	_, err = q.Connect(p.Params())
	succeed(tb, err)
	return p.conn, q.conn
}

var errNotWoken = errors.New("the link did not wake its user")

func sleepOn(l link.Link, when link.Interest) error {
	woken := make(chan struct{})
	if err := l.Notify(when, func() { close(woken) }); err != nil {
		return err
	}
	select {
	case <-woken:
		return nil
	case <-time.After(patience):
		return errNotWoken
	}
}

func writeAll(l link.Link, data []byte) error {
	for len(data) > 0 {
		n, err := l.Write([][]byte{data})
		if err == nil && n == 0 {
			err = sleepOn(l, link.Writable)
		}
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// readUpTo returns limit bytes, or fewer with the link's error.
func readUpTo(l link.Link, limit int) ([]byte, error) {
	data := make([]byte, limit)
	for at := 0; at < limit; {
		n, err := l.Read([][]byte{data[at:]})
		if err == nil && n == 0 {
			err = sleepOn(l, link.Readable)
		}
		if err != nil {
			return data[:at], err
		}
		at += n
	}
	return data, nil
}

// failureOf reads until the link fails.
func failureOf(l link.Link) error {
	for {
		if _, err := readUpTo(l, ringBytes); err != nil {
			return err
		}
	}
}

func carry(tb testing.TB, from, to link.Link, data []byte) {
	tb.Helper()
	written := make(chan error, 1)
	go func() { written <- writeAll(from, data) }()
	got, err := readUpTo(to, len(data))
	succeed(tb, errors.Join(err, <-written))
	if !bytes.Equal(got, data) {
		tb.Fatal("the bytes changed on the way")
	}
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func registered(tb testing.TB, l link.OneSided, n int, access link.Access) ([]byte, link.Region) {
	tb.Helper()
	memory, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	succeed(tb, err)
	r, err := l.Register(memory, access)
	succeed(tb, err)
	tb.Cleanup(func() { succeed(tb, errors.Join(r.Close(), unix.Munmap(memory))) })
	return memory, r
}

// perform runs ops to their completions, whose order it checks.
func perform(tb testing.TB, l link.OneSided, ops ...link.Op) []link.Completion {
	tb.Helper()
	for i := range ops {
		ops[i].ID = uint64(i)
	}
	done := make([]link.Completion, len(ops))
	for posted, polled := 0, 0; polled < len(ops); {
		if posted < len(ops) {
			n, err := l.Post(ops[posted:])
			succeed(tb, err)
			posted += n
		}
		n, err := l.Poll(done[polled:])
		succeed(tb, err)
		if polled += n; n == 0 {
			succeed(tb, sleepOn(l, link.Readable))
		}
	}
	for i, c := range done {
		if c.ID != uint64(i) {
			tb.Fatalf("completion %d is of operation %d", i, c.ID)
		}
	}
	return done
}

func performWell(tb testing.TB, l link.OneSided, ops ...link.Op) []link.Completion {
	tb.Helper()
	done := perform(tb, l, ops...)
	for _, c := range done {
		succeed(tb, c.Err)
	}
	return done
}

func transfer(verb link.Verb, local link.Region, offset int, remote link.Region, at, length int) link.Op {
	there := remote.Remote()
	there.Addr += uint64(at)
	return link.Op{Verb: verb, Local: local, Offset: offset, Length: length, Remote: there}
}

// claimsCoherence is hardware whose devices say that they have coherent atomics.
type claimsCoherence struct{ hardware }

func (h claimsCoherence) devices() ([]device.Device, error) {
	devices, err := h.hardware.devices()
	for i := range devices {
		devices[i].Limits.Atomics = device.GlobalAtomics
	}
	return devices, err
}

// awaitPorts follows the fabric's notifications until it has n ports.
func awaitPorts(tb testing.TB, f *Fabric, n int) {
	tb.Helper()
	for {
		changed := f.Changed()
		ports, err := f.Ports()
		if len(ports) == n && (err == nil) == (n > 0) {
			return
		}
		select {
		case <-changed:
		case <-time.After(patience):
			tb.Fatalf("the ports are still %v: %v", ports, err)
		}
	}
}
