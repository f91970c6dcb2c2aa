package port

import (
	"context"
	"encoding/binary"
	"os"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	small = Geometry{ring.MinCells, ring.MinCells, ring.MinCells}
	over  = fault.New(fault.Closed, "the test is over")
)

func pair(t testing.TB) (dialer, acceptor *Port) {
	dialer, acceptor, err := Pair(small)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dialer.Discard(over); acceptor.Discard(over) })
	return dialer, acceptor
}

func TestRecordsCrossResizesAndOutlastTheirWriter(t *testing.T) {
	const count = 20000
	dialer, acceptor := pair(t)
	followed := make(chan struct{}, count)
	go func() {
		tx := dialer.Tx(Requests)
		for i := range uint64(count) {
			if tx.Wait(nil, 0); i%1000 == 999 {
				if err := tx.Resize(ring.MinCells << (i / 1000 % 4)); err != nil {
					t.Error(err)
				}
				<-followed
			}
			tx.TryWrite(1, i, nil)
		}
		_ = dialer.socket.file.Close() // as its death would
	}()
	rx, next := acceptor.Rx(Requests), uint64(0)
	for rx.Wait(nil) {
		kind, tag, _ := rx.Peek()
		if kind == Resized {
			followed <- struct{}{}
			continue
		}
		if tag != next {
			t.Fatalf("got record %d, want %d", tag, next)
		}
		next++
		rx.Advance()
	}
	if next != count || !acceptor.Vanished() {
		t.Errorf("read %d records and then %v", next, acceptor.Err())
	}
}

// The port's own goroutine starts while it is being closed.
func TestARefusalReachesTheDialerOfANewPort(t *testing.T) {
	for range 500 {
		dialer, acceptor, err := Pair(small)
		if err != nil {
			t.Fatal(err)
		}
		acceptor.Notify(func() {
			if acceptor.Err() != nil {
				runtime.Gosched()
			}
		})
		acceptor.Discard(fault.New(fault.Refused, "no"))
		err = dialer.WaitAccepted(t.Context())
		if dialer.Discard(over); !fault.Has(err, fault.Refused) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestARefusalReachesADialerThatHasRung(t *testing.T) {
	dialer, acceptor := pair(t)
	dialer.socket.ring()
	acceptor.Close(fault.New(fault.Refused, "no"))
	if err := dialer.WaitAccepted(context.Background()); !fault.Has(err, fault.Refused) {
		t.Errorf("got %v", err)
	}
}

func TestSharedMemoryIsFoundAtOnce(t *testing.T) {
	dialer, acceptor := pair(t)
	region, file, err := shm.Create("test", 4096)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	region.Bytes()[7] = 42
	if err := dialer.Share(5, file); err != nil {
		t.Fatal(err)
	}
	if got := acceptor.Region(5); got == nil || got.Bytes()[7] != 42 || acceptor.Region(6) != nil {
		t.Error("the peer does not see what was shared")
	}
}

func TestACorruptRingEndsThePortOnBothSides(t *testing.T) {
	dialer, acceptor := pair(t)
	dialer.Tx(Requests).TryWrite(ring.Corrupt, 0, nil)
	if kind, _, _ := acceptor.Rx(Requests).Peek(); kind != ring.None {
		t.Fatalf("read kind %d", kind)
	}
	<-dialer.Done()
	if dialer.Err().Code != fault.Corrupt || acceptor.Err().Code != fault.Corrupt {
		t.Errorf("got %v and %v", dialer.Err(), acceptor.Err())
	}
}

func TestTetherLosesNoSignalWhileItsPeerDoesNotRead(t *testing.T) {
	const count = 5000 // far more packets than a socket holds
	a, b, err := SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	sender, _ := NewTether(a)
	receiver, _ := NewTether(b)
	for range count {
		sender.Signal(1)
	}
	var total uint64
	reason := receiver.Run(func(n uint64) {
		if total += n; total >= count {
			go sender.Close(over)
		}
	})
	if total != count || reason.Code != fault.Closed {
		t.Errorf("got %d signals and %v", total, reason)
	}
}

func FuzzGeometry(f *testing.F) {
	f.Add([]byte("WEFT\x01\x00\x00\x00\x40\x00\x00\x00\x40\x00\x00\x00\x40\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, header []byte) {
		mem := make([]byte, small.Bytes())
		copy(mem, header)
		if g, err := readGeometry(mem); err == nil && g != small {
			t.Errorf("accepted %v in the memory of %v", g, small)
		}
	})
}

func FuzzPacket(f *testing.F) {
	f.Add(binary.LittleEndian.AppendUint32([]byte{packetRing, 0}, ring.MinCells), true)
	f.Add([]byte{packetShare, 1, 0, 0, 0}, false)
	f.Add(over.Append([]byte{packetClose}), false)
	f.Fuzz(func(t *testing.T, packet []byte, withFile bool) {
		dialer, acceptor := pair(t)
		var file *os.File
		if withFile {
			file, _ = shm.Allocate("test", int64(ring.Bytes(ring.MinCells)))
			defer file.Close()
		}
		_ = dialer.socket.trySend(packet, file)
		dialer.Close(over)
		<-acceptor.Done() // it neither crashes nor hangs
	})
}
