package rdma

import (
	"encoding/binary"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

func FuzzParams(f *testing.F) {
	f.Add(params{MTU: 1024, QPN: 17, Reads: 1, MaxMessageBytes: ringBytes}.encode())
	f.Add([]byte{})
	f.Add([]byte{paramsVersion + 1})
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := parseParams(b)
		if err != nil {
			if !fault.Has(err, fault.Corrupt) && !fault.Has(err, fault.Version) {
				t.Fatalf("an untyped error: %v", err)
			}
			return
		}
		if again, err := parseParams(p.encode()); err != nil || again != p {
			t.Fatalf("%+v came back as %+v: %v", p, again, err)
		}
		if !p.MTU.Valid() || p.QPN > qp.MaxNumber || p.PSN > qp.MaxNumber || p.MaxMessageBytes < ringBytes {
			t.Fatalf("accepted %+v", p)
		}
	})
}

// Each step is five bytes: what to do, and a notice or a length.
func FuzzRings(f *testing.F) {
	f.Add(uint64(0), []byte("\x00\x40\x08\x00\x00\x01\x00\x03\x00\x00\x02\x00\x00\x10\x00\x00\x80\x00\x10\x00\x00\xc0\x00\x00\x00"))
	f.Add(uint64(positionMask-5), []byte("\x00\x40\x00\x01\x00\x01\x00\x00\x02\x00\x02\x00\x0f\xff\xff\x00\x80\x08\x00\x01"))
	in, out, buffer := make([]byte, ringBytes), make([]byte, ringBytes), make([]byte, 2*ringBytes)
	f.Fuzz(func(t *testing.T, start uint64, steps []byte) {
		start >>= 1
		r := rings{in: in, out: out, credited: start, read: start, arrived: start, freed: start, written: start}
		for ; len(steps) >= 5; steps = steps[5:] {
			word, before := binary.BigEndian.Uint32(steps[1:]), r
			bufs := [][]byte{buffer[:word%(2*ringBytes)]}
			switch steps[0] % 3 {
			case 0:
				n := notice(word)
				err := r.hear(n.kind().at(start + uint64(n))) // relative, so that the fuzzer finds good ones
				if moved := r.arrived != before.arrived || r.freed != before.freed || r.ended != before.ended; moved != (err == nil) {
					t.Fatalf("notice %#x: moved is %v, with the error %v", word, moved, err)
				}
			case 1:
				if n := r.take(bufs); n != min(len(bufs[0]), int(before.unread())) {
					t.Fatalf("took %d of %d bytes", n, before.unread())
				}
				r.credit()
			case 2:
				if n := r.put(bufs); n != min(len(bufs[0]), int(before.room())) {
					t.Fatalf("put %d bytes in room for %d", n, before.room())
				}
			}
			if r.credited > r.read || r.read > r.arrived || r.arrived > r.credited+ringBytes || r.freed > r.written || r.written > r.freed+ringBytes {
				t.Fatalf("the positions are %d %d %d and %d %d", r.credited, r.read, r.arrived, r.freed, r.written)
			}
		}
	})
}
