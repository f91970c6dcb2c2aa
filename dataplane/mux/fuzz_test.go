package mux

import (
	"bytes"
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// honestFrames use every kind of frame but goodbye in a scene, and break no rule.
var honestFrames = [][]byte{
	frame(frameAck, 0, 0, u64(1)),
	frame(frameRecords, port.Requests, sceneChannel, record(1, []byte("one")), record(2, nil)),
	frame(frameResize, port.Control, sceneChannel, u32(128)),
	frame(frameCredit, port.Replies, sceneChannel, u32(0), u32(0)),
	frames(sceneWritable, put(8, make([]byte, 16))),
	frames(sceneWritable, shared(wire.PutShared, 0, smallBytes+1, 0)),
	frames(sceneWritable, atomicAt(8, shm.Add, 8, 1)),
	frames(sceneReadOnly, get(0, sceneBytes)),
	slices.Concat(opFrame(sceneReadOnly, operation{kind: opPut, length: 8}), frame(frameData, 0, sceneReadOnly, u64(1))),
	frames(scenePaused, put(0, make([]byte, 8))),
	opFrame(sceneWritable, operation{kind: opSignal, offset: 2}),
	slices.Concat(frame(frameData, 0, sceneExport, make([]byte, sceneGetBytes)), frame(frameDone, 0, sceneExport, u64(0))),
	frame(frameSignalled, 0, sceneExport, u64(1)),
	keyFrame(sceneExport, key{size: sceneBytes, access: link.RemoteRead}),
	frame(frameWithdrawn, 0, sceneExport),
	frame(frameReturned, 0, sceneWritable),
	frame(frameOpenChannel, 0, sceneNext, appendGeometry(nil, shallow)),
	frame(frameClose, 0, sceneChannel, errOver.Append(nil)),
}

func addSeeds(f *testing.F) {
	f.Add(slices.Concat(honestFrames...))
	f.Add(frame(frameGoodbye, 0, 0, errOver.Append(nil)))
	for _, b := range honestFrames {
		f.Add(b)
	}
	for _, name := range slices.Sorted(maps.Keys(corruptFrames)) {
		if b := corruptFrames[name]; len(b) < 1<<10 { // long seeds slow the fuzzer
			f.Add(b)
		}
	}
}

// What a decoder accepts is within its limits, and encodes to the same bytes.
func FuzzFrame(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) < headerBytes {
			return
		}
		verify := func(what string, within bool, encoded, original []byte) {
			if !within || !bytes.Equal(encoded, original) {
				t.Errorf("the %s %x is out of bounds, or encodes as %x", what, original, encoded)
			}
		}
		if h, ok := parseHeader(b); ok {
			encoded := make([]byte, headerBytes)
			h.stream ^= 1
			h.put(encoded)
			verify("header", h.length >= 0 && h.length <= pieceBytes && h.lane < port.Lanes, encoded, b[:headerBytes])
		}
		b = b[headerBytes:]
		if o, ok := parseOperation(b); ok {
			verify("operation", o.length >= 0 && o.length <= wire.MaxSharedBytes, opFrame(0, o)[headerBytes:], b)
		}
		if k, ok := parseKey(b); ok {
			verify("key", k.remote.Addr+k.size >= k.remote.Addr, keyFrame(0, k)[headerBytes:], b)
		}
		if kind, tag, body := parseRecord(b); kind != ring.None {
			encoded := make([]byte, recordHeaderBytes+len(body))
			putRecord(encoded, kind, tag, body)
			verify("record", kind < port.Resized, encoded, b[:len(encoded)])
		}
		if g, rest, ok := parseGeometry(b); ok {
			verify("geometry", slices.Max(g[:]) <= ring.MaxCells, append(appendGeometry(nil, g), rest...), b)
		}
		if depth, ok := parseResize(b); ok {
			verify("resize", depth >= ring.MinCells && depth <= ring.MaxCells, u32(uint32(depth)), b)
		}
		if cells, generation, ok := parseCredit(b); ok {
			encoded := make([]byte, creditBytes)
			putCredit(encoded, cells, generation)
			verify("credit", cells >= 0 && cells <= ring.MaxCells, encoded, b)
		}
	})
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// A session takes any bytes, or ends with a typed error.
func FuzzSession(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, b []byte) {
		s := newScene(t)
		received, before := s.agent.Stats().BytesReceived, allocated()
		s.send(b)
		eventually(t, "the agent took the bytes", func() bool {
			return s.agent.Stats().BytesReceived == received+uint64(len(b)) || s.agent.Err() != nil
		})
		s.served[2].Serve(segment(t, 3, sceneBytes), true)
		s.agent.Close(errOver)
		s.checkEnded()
		if s.agent.Err().Code == 0 {
			t.Errorf("the error has no code: %v", s.agent.Err())
		}
		// The scene's imports may each have their whole flight held for them. Beyond
		// that, the dearest frame is an open.
		if grown, most := allocated()-before, uint64(4*maxFlightBytes+1024*len(b)); grown > most {
			t.Errorf("%d bytes made the agent allocate %d", len(b), grown)
		}
	})
}

func TestFramesMayArriveAByteAtATime(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	received := s.agent.Stats().BytesReceived
	for _, b := range slices.Concat(honestFrames...) {
		s.send([]byte{b})
		for received++; s.agent.Stats().BytesReceived < received; {
			if err := s.agent.Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
	if _, _, body := s.agent.read(s.channel, port.Requests); string(body) != "one" {
		t.Errorf("the channel gave %q", body)
	}
	if got := s.client.done(); len(got.data) != sceneGetBytes || receive(s.agent, s.agent.signals) != 2 || s.agent.Err() != nil {
		t.Errorf("the get gave %d bytes, and the session's error is %v", len(got.data), s.agent.Err())
	}
}
