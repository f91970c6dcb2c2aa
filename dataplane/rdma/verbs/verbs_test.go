//go:build rdma

package verbs

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

func TestEveryReliableOperationInOneBatch(t *testing.T) {
	l := newLab(t)
	srq := keep[*SRQ](l)(l.pd.NewSRQ(8))
	a, b := l.pair(qp.RC, srq)
	m, bytes := l.memory, l.memory.Bytes()
	copy(bytes, "a letter")
	binary.NativeEndian.PutUint64(bytes[400:], 40)
	l.posted(srq.PostReceive([]ReceiveRequest{{ID: 10, Local: m.Span(300, 50)}, {ID: 11}}))
	l.ok(srq.Arm(1))
	l.posted(a.PostSend([]SendRequest{
		{Op: OpWrite, Flags: Inline, Local: m.Span(0, 8), RemoteAddress: m.Address() + 100, RemoteKey: m.RemoteKey()},
		{ID: 1, Op: OpRead, Flags: Signaled, Local: m.Span(200, 8), RemoteAddress: m.Address() + 100, RemoteKey: m.RemoteKey()},
		{Op: OpSend, Flags: Fence, Local: m.Span(200, 8)},
		{Op: OpFetchAdd, Local: m.Span(408, 8), RemoteAddress: m.Address() + 400, RemoteKey: m.RemoteKey(), CompareOrAdd: 2},
		{Op: OpCompareSwap, Local: m.Span(416, 8), RemoteAddress: m.Address() + 400, RemoteKey: m.RemoteKey(), CompareOrAdd: 42, Swap: 7},
		{ID: 2, Op: OpWriteImmediate, Flags: Signaled, Immediate: 0x01020304},
	}))
	done := l.await(4)
	if c := done[10]; c.Kind != Received || c.Bytes != 8 || c.HasImmediate || c.QPN != b.Number() || string(bytes[300:308]) != "a letter" {
		t.Errorf("written, read and sent: %q, %+v", bytes[300:308], c)
	}
	if c := done[11]; c.Kind != ReceivedWrite || !c.HasImmediate || c.Immediate != 0x01020304 {
		t.Errorf("the immediate word: %+v", c)
	}
	if done[1].Kind != Read || done[2].Kind != Written || done[2].ID != 2 || done[2].Status != Success {
		t.Errorf("completions: %+v", done)
	}
	for offset, want := range map[int]uint64{400: 7, 408: 40, 416: 42} {
		if got := binary.NativeEndian.Uint64(bytes[offset:]); got != want {
			t.Errorf("the word at %d is %d, want %d", offset, got, want)
		}
	}
	l.awaitEvent(Event{Type: EventSRQLimit})
}

func TestLongBatchesKeepOrderAndAllocateNothing(t *testing.T) {
	l := newLab(t)
	a, b := l.pair(qp.RC, nil)
	const count = 150
	sends, receives, done := make([]SendRequest, count), make([]ReceiveRequest, count), make([]Completion, count)
	for i := range count {
		sends[i], receives[i] = SendRequest{Op: OpSendImmediate, Immediate: uint32(i)}, ReceiveRequest{ID: uint64(i)}
	}
	deadline := time.Now().Add(patience)
	allocations := testing.AllocsPerRun(1, func() {
		l.posted(b.PostReceive(receives))
		l.posted(a.PostSend(sends))
		for left := done; len(left) > 0 && time.Now().Before(deadline); {
			n, err := l.cq.Poll(left)
			l.ok(err)
			left = left[n:]
		}
	})
	for i, c := range done {
		if c.ID != uint64(i) || c.Immediate != uint32(i) || c.Kind != Received {
			t.Fatalf("completion %d is %+v", i, c)
		}
	}
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
	if n, err := b.PostReceive(make([]ReceiveRequest, 4*depth)); n < depth || n == 4*depth || !errors.Is(err, ErrQueueFull) {
		t.Errorf("a queue of %d took %d: %v", depth, n, err)
	}
}

func TestADeadKeyFailsBothEnds(t *testing.T) {
	l := newLab(t)
	a, b := l.pair(qp.RC, nil)
	dead := keep[*MR](l)(l.pd.Register(l.mapping(4096), allRights))
	l.ok(dead.Close())
	l.posted(a.PostSend([]SendRequest{{ID: 1, Op: OpRead, Local: l.memory.Span(0, 8), RemoteAddress: dead.Address(), RemoteKey: dead.RemoteKey()}}))
	if c := l.await(1)[1]; c.Status != RemoteAccessError {
		t.Errorf("the read ended with %v", c.Status)
	}
	for _, q := range []*QP{a, b} {
		for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
			if state, _ := q.State(); state == qp.Err {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("a queue pair stays in %v", state)
			}
		}
	}
	if err := a.Move(qp.Move{To: qp.RTS}); err == nil || !strings.Contains(err.Error(), "from ERR to RTS: there is no such move") {
		t.Errorf("leaving ERR: %v", err)
	}
}

func TestADatagramFollowsItsRoutingHeader(t *testing.T) {
	l := newLab(t)
	to := keep[*AH](l)(l.pd.NewAH(l.port.PathTo(l.port.GID.Value, l.port.LID)))
	a, b := l.pair(qp.UD, nil)
	copy(l.memory.Bytes(), "hello")
	l.posted(b.PostReceive([]ReceiveRequest{{ID: 1, Local: l.memory.Span(100, 100)}}))
	send := []SendRequest{{ID: 2, Op: OpSend, Flags: Signaled, Local: l.memory.Span(0, 5), RemoteQPN: b.Number(), QKey: testQKey}}
	if n, err := a.PostSend(send); n != 0 || !fault.Has(err, fault.Invalid) {
		t.Errorf("with no destination, %d were posted: %v", n, err)
	}
	send[0].To = to.Destination()
	l.posted(a.PostSend(send))
	c, got := l.await(2)[1], l.memory.Bytes()[100+RoutingHeaderBytes:][:5]
	if c.Bytes != RoutingHeaderBytes+5 || !c.Route || c.SourceQPN != a.Number() || string(got) != "hello" {
		t.Errorf("received %q as %+v", got, c)
	}
	if err := l.queuePair(qp.RC, nil).Attach([16]byte{0xff, 0x0e}, 0); !fault.Has(err, fault.Invalid) {
		t.Errorf("multicast on RC: %v", err)
	}
}

func TestWaitsEnd(t *testing.T) {
	l := newLab(t)
	l.channel.SetDeadline(time.Now().Add(time.Millisecond))
	if err := l.channel.Wait(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	l.channel.SetDeadline(time.Time{})
	other, ended := keep[*Context](l)(Open(l.port.Device)), make(chan error)
	go func() { ended <- l.channel.Wait() }()
	go func() { _, err := other.NextEvent(); ended <- err }()
	runtime.Gosched()
	l.channel.Interrupt()
	l.ok(other.Close())
	for range 2 {
		if err := <-ended; !errors.Is(err, ErrClosed) {
			t.Errorf("after closing: %v", err)
		}
	}
	if _, err := Open("absent"); !fault.Has(err, fault.NotFound) {
		t.Errorf("opening no device: %v", err)
	}
}

func TestALowLockedMemoryLimitIsNamed(t *testing.T) {
	l := newLab(t)
	var before unix.Rlimit
	l.ok(unix.Getrlimit(unix.RLIMIT_MEMLOCK, &before))
	l.ok(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: before.Max}))
	defer func() { l.ok(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &before)) }()

	// CAP_IPC_LOCK lifts the limit. This thread gives it up, and ends with the test.
	runtime.LockOSThread()
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	l.ok(unix.Capget(&header, &sets[0]))
	sets[0].Effective &^= 1 << unix.CAP_IPC_LOCK
	l.ok(unix.Capset(&header, &sets[0]))

	keep[*MR](l)(l.pd.Register(l.mapping(4096), allRights))
	_, err := l.pd.Register(l.mapping(1<<20), allRights)
	for _, want := range []string{"register 1.0 MiB", "RLIMIT_MEMLOCK", "64 KiB", "ulimit -l"} {
		if !fault.Has(err, fault.NoMemory) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say %q", err, want)
		}
	}
}
