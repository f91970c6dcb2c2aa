package weft

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
)

// Each two bytes of the input are a record's kind and length.
func FuzzCircuitRead(f *testing.F) {
	f.Add([]byte{1, 5, 1, 200, 2, 0, 1, 3})
	f.Add([]byte{1, 5, 1, 0, 2, 0})
	f.Add([]byte{1, 5, 9, 1, 1, 1, 2, 0})
	f.Add([]byte{254, 0, 2, 0})
	f.Add([]byte{1, 1})
	f.Fuzz(func(t *testing.T, records []byte) {
		writer, reader, err := port.Pair(port.Geometry{1024, 64, 64})
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Discard(errCircuitGone)
		circuit, err := (&Client{handles: map[io.Closer]struct{}{}}).openCircuit(reader, &CircuitAddr{}, &CircuitAddr{})
		if err != nil {
			t.Fatal(err)
		}
		defer circuit.Close()

		var want []byte
		var end error
		for i := 0; i+1 < min(len(records), 200); i += 2 {
			kind, body := ring.Kind(records[i]), bytes.Repeat([]byte{byte(i)}, int(records[i+1]))
			writer.Tx(port.Requests).TryWrite(kind, 0, body)
			switch {
			case end != nil:
			case kind == circuitEnd:
				end = io.EOF
			case kind == circuitData && len(body) > 0:
				want = append(want, body...)
			default:
				end = ErrCorrupt
			}
		}
		if end == nil {
			end = ErrPeerGone
			writer.Close(errCircuitGone)
		}
		got, _ := io.ReadAll(circuit)
		if n, err := circuit.Read(make([]byte, 1)); !bytes.Equal(got, want) || n != 0 || !errors.Is(err, end) {
			t.Fatalf("read %d bytes, then %d and %v; want %d and then %v", len(got), n, err, len(want), end)
		}
	})
}
