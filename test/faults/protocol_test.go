package faults

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

// refused requires that the next thing on the port is a failure or its end.
func refused(t *testing.T, what string, p *barePort, want fault.Code) {
	t.Helper()
	kind, body := p.receive()
	if got := fault.Parse(body); kind != wire.Failed && kind != ring.None || got.Code != want {
		t.Fatalf("%s: got kind %d and code %d (%v), want code %d", what, kind, got.Code, got, want)
	}
}

func add(width byte) []byte {
	return append(le.AppendUint64(le.AppendUint64(nil, 1), 0), byte(shm.Add), width)
}

func TestBadRequestsSentWithoutTheLibraryAreRefused(t *testing.T) {
	t.Parallel()
	user, owner, data := fabrictest.Shared().Node(1), fabrictest.Shared().Node(2), wefttest.Noise(9, 16)
	s := startServer(t, owner, "guarded", "rw:node=n1")
	b := attachBare(t, user)
	open := func() *barePort {
		_, fds := b.must(request("import", "n2", "guarded"))
		p := b.openPort(fds[0], fds[1])
		p.send(requestLane, wire.Get, 8, le.AppendUint64(nil, 8))
		if kind, got := p.receive(); kind != wire.Done || string(got) != string(wefttest.Noise(0, 16)[8:]) {
			t.Fatalf("an honest get gave kind %d and %q", kind, got)
		}
		return p
	}
	for _, c := range []struct {
		name   string
		kind   ring.Kind
		offset uint64
		body   []byte
		want   fault.Code
	}{
		{"a put past the end", wire.Put, segmentBytes, data, fault.OutOfRange},
		{"a put across the end", wire.Put, segmentBytes - 8, data, fault.OutOfRange},
		{"a put that wraps", wire.Put, math.MaxUint64 - 7, data, fault.OutOfRange},
		{"a put at a negative offset", wire.Put, 1 << 63, data, fault.OutOfRange},
		{"a get across the end", wire.Get, segmentBytes - 8, le.AppendUint64(nil, 16), fault.OutOfRange},
		{"a get that wraps", wire.Get, math.MaxUint64 - 7, le.AppendUint64(nil, 16), fault.OutOfRange},
		{"a get of a length that wraps", wire.Get, 8, le.AppendUint64(nil, math.MaxUint64), fault.Corrupt},
		{"an add past the end", wire.Atomic, segmentBytes, add(8), fault.OutOfRange},
		{"an add that wraps", wire.Atomic, math.MaxUint64 - 7, add(8), fault.OutOfRange},
		{"a misaligned add", wire.Atomic, 1, add(8), fault.Invalid},
		{"an add of no width", wire.Atomic, 0, add(0), fault.Invalid},
		{"an unknown operation", 200, 0, data, fault.Corrupt},
	} {
		p := open()
		p.send(requestLane, c.kind, c.offset, c.body)
		refused(t, c.name, p, c.want)
	}

	writer := open()
	s.do(t, "republish read:node=n1")
	writer.send(requestLane, wire.Put, 0, data)
	refused(t, "a put by a former writer", writer, fault.Permission)
	for kind, body := range map[ring.Kind][]byte{wire.Put: data, wire.Atomic: add(8)} {
		reader := open()
		reader.send(requestLane, kind, 0, body)
		refused(t, "a write by a reader", reader, fault.Permission)
	}
	reader := open()
	s.do(t, "unpublish")
	reader.send(requestLane, wire.Get, 0, le.AppendUint64(nil, 8))
	refused(t, "a get after unpublishing", reader, fault.Revoked)
	s.holds(t, wefttest.Noise(0, segmentBytes))
}

func TestADescriptorGivesNoMoreThanItsRight(t *testing.T) {
	t.Parallel()
	node := fabrictest.Shared().Node(1)
	s, b := startServer(t, node, "mapped", "rw:*"), attachBare(t, node)
	_, writer := b.must(request("import", "n1", "mapped"))
	s.do(t, "republish read:*")
	_, err := unix.Pwrite(writer[0], wefttest.Noise(9, 16), 0)
	must.OK(t, err) // into pages that are no longer the segment's

	reply, reader := b.must(request("import", "n1", "mapped"))
	if !reply.Grant.Mapped {
		t.Fatal("a reader got no descriptor")
	}
	for _, fd := range reader[:2] { // the memory and the status page
		if reopened, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", fd), os.O_RDWR, 0); err == nil {
			defer reopened.Close()
			fd = int(reopened.Fd())
		}
		_, writeErr := unix.Pwrite(fd, wefttest.Noise(9, 16), 0)
		_, mapErr := unix.Mmap(fd, 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED)
		punchErr := unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4096)
		if cutErr := unix.Ftruncate(fd, 0); writeErr == nil || mapErr == nil || punchErr == nil || cutErr == nil {
			t.Errorf("write: %v; map: %v; punch a hole: %v; truncate: %v", writeErr, mapErr, punchErr, cutErr)
		}
	}
	s.holds(t, wefttest.Noise(0, segmentBytes))
}

func TestACorruptRingEndsOnlyItsOwnChannel(t *testing.T) {
	eachPlace(t, func(t *testing.T, user, owner *fabrictest.Node, name string) {
		ctx, s, b := fabrictest.Context(t), startServer(t, owner, name), attachBare(t, user)
		bystander, err := wefttest.Attach(t, user).Dial(ctx, name, nil)
		must.OK(t, err)
		for what, spoil := range map[string]func(*barePort){
			"a length past the ring": func(p *barePort) {
				p.prepare(requestLane, wire.Datagram, 1<<24-1, 0, nil)
				p.publish(requestLane, 0)
			},
			"no kind":             func(p *barePort) { p.send(requestLane, ring.None, 0, nil) },
			"an unknown kind":     func(p *barePort) { p.send(controlLane, 200, 0, nil) },
			"a move to no ring":   func(p *barePort) { p.send(requestLane, 254, 64, nil) },
			"a short envelope":    func(p *barePort) { p.send(requestLane, wire.Message, 0, []byte{1}) },
			"a nonsense envelope": func(p *barePort) { p.send(requestLane, wire.Message, 0, wefttest.Noise(3, 200)) },
		} {
			p := b.dial(owner.Name(), name)
			spoil(p)
			refused(t, what, p, fault.Corrupt)
			must.OK(t, call(ctx, bystander))
		}
		b.dial(owner.Name(), name).send(requestLane, wire.Datagram, 0, whole(100))
		s.awaitReceived(t, 1)
	})
}

func TestMemoryThatCouldShrinkIsRefused(t *testing.T) {
	eachPlace(t, func(t *testing.T, user, owner *fabrictest.Node, name string) {
		s, b := startServer(t, owner, name), attachBare(t, user)
		memory := b.portMemory(0)
		b.write(request("dial", owner.Name(), name), memory)
		if reply, fds := b.read(); reply.Error == nil {
			refused(t, "a dial", b.openPort(fds[0], memory), fault.Corrupt)
		} else if reply.Error.Code != fault.Corrupt {
			t.Fatal(reply.Error)
		}
		b.dial(owner.Name(), name).send(requestLane, wire.Datagram, 0, whole(8))
		s.awaitReceived(t, 1)
	})
}

func TestACorruptFrameEndsOnlyItsOwnClient(t *testing.T) {
	t.Parallel()
	ctx, node := fabrictest.Context(t), fabrictest.Shared().Node(1)
	startServer(t, node, "bystander")
	client := wefttest.Attach(t, node)
	for what, data := range map[string][]byte{
		"a huge length": {0xff, 0xff, 0xff, 0xff},
		"no JSON":       frame("\x00\x01"),
		"a wrong type":  frame(`{"id":"one"}`),
		"nothing":       frame(""),
	} {
		b := attachBare(t, node)
		b.write(data)
		if reply, _ := b.read(); reply.Error == nil || reply.Error.Code != fault.Corrupt {
			t.Errorf("%s: got %v", what, reply.Error)
		}
		if _, err := b.conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: the connection gave %v, not its end", what, err)
		}
		channel, err := client.Dial(ctx, "n1/bystander", nil)
		must.OK(t, err)
		must.OK(t, call(ctx, channel))
	}
}
