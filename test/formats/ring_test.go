package formats_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/must"
)

var le = binary.LittleEndian

// pageReader reads a port's lane with nothing but the numbers on the page.
type pageReader struct {
	at                        map[string]int
	ring                      []byte
	depth, cellBytes, longest int
	creditShare, position     int
}

func newPageReader(t *testing.T, doc string, memory []byte, lane int) *pageReader {
	r := &pageReader{at: map[string]int{}, cellBytes: stated(t, doc, `N cells of (\d+) bytes`), creditShare: stated(t, doc, `has reached N / (\d+)`)}
	for _, field := range []string{"magic", "version", "depths", "lanes", "consumed", "reader asleep", "writer asleep", "cells", "stamp", "length", "kind", "tag", "body"} {
		r.at[field] = numbered(t, doc, field)
	}
	if !bytes.HasPrefix(memory[r.at["magic"]:], []byte("WEFT")) || int(le.Uint32(memory[r.at["version"]:])) != stated(t, doc, "`version` \\| u32: (\\d+)") {
		t.Fatalf("the port begins with %q", memory[:8])
	}
	rest := memory[r.at["lanes"]:]
	for i := range 3 {
		depth := int(le.Uint32(memory[r.at["depths"]+4*i:]))
		longest := min(depth/stated(t, doc, `M = min\(N / (\d+)`), stated(t, doc, `M = min\(N / \d+, (\d+)`))
		size := r.at["cells"] + (depth+longest)*r.cellBytes
		if i == lane {
			r.ring, r.depth, r.longest = rest[:size], depth, longest
		}
		rest = rest[size:]
	}
	if len(rest) != 0 {
		t.Fatalf("%d bytes follow the last ring", len(rest))
	}
	return r
}

func (r *pageReader) cell(position int) []byte {
	return r.ring[r.at["cells"]+position%r.depth*r.cellBytes:]
}

type record struct {
	kind ring.Kind
	tag  uint64
	body string
}

func (r *pageReader) drain() (records []record) {
	for cell := r.cell(r.position); le.Uint32(cell[r.at["stamp"]:]) == uint32(r.position)|1<<31; cell = r.cell(r.position) {
		end := r.at["body"] + int(le.Uint32(cell[r.at["length"]:])&(1<<24-1))
		records = append(records, record{ring.Kind(cell[r.at["kind"]]), le.Uint64(cell[r.at["tag"]:]), string(cell[r.at["body"]:end])})
		r.position += (end + r.cellBytes - 1) / r.cellBytes
		if consumed := int(le.Uint64(r.ring[r.at["consumed"]:])); r.position-consumed >= r.depth/r.creditShare {
			for p := consumed; p < r.position; p++ {
				le.PutUint64(r.cell(p), 0)
			}
			le.PutUint64(r.ring[r.at["consumed"]:], uint64(r.position))
		}
	}
	return records
}

// openPort returns a real dialer, its memory, and the other end of its socket.
func openPort(t *testing.T, g port.Geometry) (*port.Port, []byte, *os.File) {
	file := must.Get(port.NewMemory(g))
	defer file.Close()
	theirs, mine, err := port.SocketPair()
	dialer := must.Get(port.Open(port.Dialer, must.Get(theirs, err), file))
	memory := must.Get(unix.Mmap(int(file.Fd()), 0, int(must.Get(file.Stat()).Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	t.Cleanup(func() {
		_, _ = mine.Close(), unix.Munmap(memory)
		<-dialer.Done()
		dialer.Release()
	})
	return dialer, memory, mine
}

func TestAReaderFromThePageReadsTheRealWriter(t *testing.T) {
	doc := page(t, "ring.md")
	dialer, memory, socket := openPort(t, port.Geometry{16384, 128, 512})
	tx, r := dialer.Tx(port.Control), newPageReader(t, doc, memory, int(port.Control))
	maxBody := r.longest*r.cellBytes - r.at["body"]
	if tx.MaxBody() != maxBody {
		t.Fatalf("the longest body has %d bytes, and the page says %d", tx.MaxBody(), maxBody)
	}
	noise := rand.NewChaCha8([32]byte{})
	random := rand.New(noise)
	for range 200 { // Each round fills the ring.
		le.PutUint32(r.ring[r.at["reader asleep"]:], 1)
		var written []record
		for {
			body := make([]byte, random.IntN(maxBody+1)>>random.IntN(8))
			_, _ = noise.Read(body)
			next := record{ring.Kind(1 + random.IntN(253)), random.Uint64(), string(body)}
			if !tx.TryWrite(next.kind, next.tag, body) {
				break
			}
			written = append(written, next)
		}
		if got := r.drain(); len(written) == 0 || !slices.Equal(got, written) {
			t.Fatalf("up to position %d, %d records were written, and %d read that differ", r.position, len(written), len(got))
		}
		if le.Uint32(r.ring[r.at["reader asleep"]:]) != 0 {
			t.Fatal("the writer did not see that the reader was asleep")
		}
		packet := make([]byte, 8)
		if n := must.Get(socket.Read(packet)); n != 1 || int(packet[0]) != numbered(t, doc, "bell") {
			t.Fatalf("the writer rang with %v", packet[:n])
		}
	}
	if tx.Arm(); le.Uint32(r.ring[r.at["writer asleep"]:]) != 1 || dialer.Err() != nil {
		t.Fatalf("the writer's flag is not set, or the port has ended: %v", dialer.Err())
	}
}

func TestThePageHasTheKindsAndTheEnvelope(t *testing.T) {
	doc := page(t, "ring.md")
	for name, number := range map[string]ring.Kind{
		"Datagram": wire.Datagram, "Message": wire.Message, "Resize": wire.Resize, "Piece": wire.Piece, "Abort": wire.Abort,
		"Reply": wire.Reply, "Outcome": wire.Outcome, "Pull": wire.Pull, "Return": wire.Return, "Part": wire.Part, "Allowance": wire.Allowance,
		"Put": wire.Put, "Get": wire.Get, "PutShared": wire.PutShared, "GetShared": wire.GetShared, "Atomic": wire.Atomic,
		"Signal": wire.Signal, "Done": wire.Done, "Failed": wire.Failed, "Signalled": wire.Signalled,
	} {
		if got := numbered(t, doc, name); got != int(number) {
			t.Errorf("%s is %d, and the page says %d", name, number, got)
		}
	}
	envelope := wire.Envelope{Flags: wire.Placed, BodyElement: 3, WordElement: 4, Region: 5, ID: 6, Length: 7, Offset: 8, Words: []uint32{9}, Origin: "n1"}
	encoded := envelope.Append(nil)
	for field, want := range map[string]int{
		"flags": numbered(t, doc, "placed"), "word count": 1, "elements": 0x43, "origin length": 2, "region": 5, "id": 6, "body length": 7, "offset": 8, "words": 9,
	} {
		if got := encoded[numbered(t, doc, field)]; int(got) != want {
			t.Errorf("where the page has %s there is %d, not %d", field, got, want)
		}
	}
}
