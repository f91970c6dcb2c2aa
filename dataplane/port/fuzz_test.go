package port

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

// packets splits a script at each 0xfe. It keeps to fewer than a socket holds.
func packets(script []byte) [][]byte { return bytes.SplitN(script, []byte{0xfe}, 32) }

func script(packets ...[]byte) []byte { return bytes.Join(packets, []byte{0xfe}) }

func FuzzTether(f *testing.F) {
	f.Add(script(signalPacket(5), signalPacket(3), signalPacket(1<<64-1), signalPacket(1)))
	f.Add(script([]byte{packetSignal}, []byte{99}, []byte{packetClose, 0}))
	f.Add(script(signalPacket(1), nil, over.Append([]byte{packetClose})))
	f.Fuzz(func(t *testing.T, script []byte) {
		a, b, err := SocketPair()
		if err != nil {
			t.Fatal(err)
		}
		hostile, _ := newSocket(a)
		tether, _ := NewTether(b)
		var highest, total uint64
		for _, packet := range packets(script) {
			if hostile.trySend(packet, nil) == nil && len(packet) == 9 && packet[0] == packetSignal {
				highest = max(highest, binary.LittleEndian.Uint64(packet[1:]))
			}
		}
		_ = a.Close()
		reason := tether.Run(func(n uint64) {
			if n > highest-total {
				t.Errorf("%d more signals after %d, of %d", n, total, highest)
			}
			total += n
		})
		if reason == nil || reason.Code == 0 {
			t.Errorf("the tether ended with %v", reason)
		}
	})
}

// FuzzLane has a peer send packets, with a ring of its own making attached to
// each, and scribble over its first ring too.
func FuzzLane(f *testing.F) {
	const cellsOffset = 512
	offer := binary.LittleEndian.AppendUint32([]byte{packetRing, byte(Requests)}, ring.MinCells)
	moved, record := []byte{0, 0, 0, 0x80, 0, 0, 0, byte(Resized)}, []byte{0, 0, 0, 0x80, 9, 0, 0, 1}
	f.Add(offer, moved, record)
	f.Add(script(offer, offer, offer), moved, moved)
	f.Add(script([]byte{packetShare, 1, 0, 0, 0}, []byte{packetUnshare, 1, 0, 0, 0}, []byte{packetAccept}, []byte{packetAccept}), record, record)
	f.Fuzz(func(t *testing.T, script, first, offered []byte) {
		dialer, acceptor := pair(t)
		region, file, err := shm.Create("test", int64(ring.Bytes(ring.MinCells)))
		if err != nil {
			t.Fatal(err)
		}
		defer region.Release()
		defer file.Close()
		copy(region.Bytes()[cellsOffset:], offered)
		copy(dialer.memory.Bytes()[headerBytes+cellsOffset:], first)
		sent := packets(script)
		for _, packet := range sent {
			_ = dialer.socket.trySend(packet, file)
		}
		dialer.Close(over)

		rx := acceptor.Rx(Requests)
		for records := 0; rx.Wait(nil); records++ {
			kind, _, body := rx.Peek()
			if kind == ring.None {
				break
			}
			if kind == ring.Corrupt || len(body) > rx.MaxBody() || records > (len(sent)+1)*(ring.MinCells+1) {
				t.Fatalf("record %d has kind %d and %d bytes", records, kind, len(body))
			}
			rx.Advance()
		}
		if acceptor.Err() == nil {
			t.Error("reading stopped on a port that has not ended")
		}
	})
}
