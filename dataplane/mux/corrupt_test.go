package mux

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

func headerOnly(kind frameKind, id streamID, length int) []byte {
	b := make([]byte, headerBytes)
	header{kind: kind, stream: id, length: length}.put(b)
	return b
}

// corruptFrames each break the protocol in a scene.
var corruptFrames = map[string][]byte{
	"kind zero":              frame(0, 0, sceneChannel),
	"unknown kind":           frame(frameKinds, 0, sceneChannel),
	"unknown lane":           frame(frameRecords, port.Lanes, sceneChannel, record(1, nil)),
	"reserved bits":          append([]byte{byte(frameRecords), 0, 1}, frame(frameRecords, 0, sceneChannel)[3:]...),
	"overlong frame":         headerOnly(frameRecords, sceneChannel, maxPayloadBytes+1),
	"overlong data":          headerOnly(frameData, sceneWritable, 1<<32-1),
	"empty data":             frame(frameData, 0, sceneWritable),
	"short ack":              frame(frameAck, 0, 0, u32(0)),
	"short ping":             frame(framePing, 0, 0, u32(0)),
	"short pong":             frame(framePong, 0, 0, u32(0)),
	"ack of unsent bytes":    frame(frameAck, 0, 0, u64(1<<40)),
	"unopened stream":        frame(frameRecords, 0, sceneNext, record(1, nil)),
	"data for no stream":     frame(frameData, 0, 0, u32(0)),
	"open out of order":      frame(frameOpenImport, 0, sceneNext+2),
	"open with an even id":   frame(frameOpenImport, 0, sceneNext-1),
	"open of a bad geometry": frame(frameOpenChannel, 0, sceneNext, u32(64), u32(65), u32(64)),
	"overlong request":       frame(frameOpenImport, 0, sceneNext, make([]byte, maxRequestBytes+1)),
	"second accept":          frame(frameAccept, 0, sceneExport),

	"short key":               frame(frameKey, 0, sceneExport, u64(0)),
	"key with unknown rights": keyFrame(sceneExport, key{size: 8, access: 0xff}),
	"key that wraps round":    keyFrame(sceneExport, key{remote: link.Remote{Addr: 1<<64 - 1}, size: 8, access: link.RemoteRead}),
	"key for a target":        keyFrame(sceneWritable, key{size: 8, access: link.RemoteRead}),
	"withdrawal at a target":  frame(frameWithdrawn, 0, sceneWritable),
	"return to an importer":   frame(frameReturned, 0, sceneExport),
	"return for no stream":    frame(frameReturned, 0, sceneNext),

	"records the wrong way": frame(frameRecords, port.Replies, sceneChannel, record(1, nil)),
	"cut record":            frame(frameRecords, 0, sceneChannel, record(1, u64(0))[:recordHeaderBytes+7]),
	"record of kind zero":   frame(frameRecords, 0, sceneChannel, record(ring.None, nil)),
	"forged resize record":  frame(frameRecords, 0, sceneChannel, record(port.Resized, nil)),
	"overlong record":       frame(frameRecords, 0, sceneChannel, record(1, make([]byte, ring.MaxBody(ring.MinCells)+1))),
	"records beyond credit": frame(frameRecords, 0, sceneChannel, bytes.Repeat(record(1, nil), ring.MinCells)),
	"credit never used":     frame(frameCredit, port.Replies, sceneChannel, u32(1), u32(0)),
	"credit the wrong way":  frame(frameCredit, port.Requests, sceneChannel, u32(0), u32(0)),
	"resize to a bad depth": frame(frameResize, 0, sceneChannel, u32(100)),
	"data on a channel":     frame(frameData, 0, sceneChannel, u32(0)),
	"op on a channel":       frames(sceneChannel, get(0, 1)),

	"unknown op":          opFrame(sceneWritable, operation{kind: opSignal + 1}),
	"atomic with data":    opFrame(sceneWritable, operation{kind: opAtomic, length: 8}),
	"overlong get":        opFrame(sceneWritable, operation{kind: opGet, length: wire.MaxSharedBytes + 1}),
	"data without a put":  frame(frameData, 0, sceneReadOnly, u32(0)),
	"data beyond its put": slices.Concat(opFrame(sceneWritable, operation{kind: opPut, length: 7}), frame(frameData, 0, sceneWritable, u64(0))),
	"op within a put":     bytes.Repeat(opFrame(sceneWritable, operation{kind: opPut, length: 8}), 2),
	"too many ops":        bytes.Repeat(frames(scenePaused, get(0, 1)), maxFlightOps+1),
	"too many bytes":      bytes.Repeat(frames(scenePaused, get(0, wire.MaxSharedBytes)), maxFlightBytes/wire.MaxSharedBytes+1),

	"data beyond its get":  frame(frameData, 0, sceneExport, make([]byte, sceneGetBytes+1)),
	"done before the data": frame(frameDone, 0, sceneExport, u64(0)),
	"answer to nothing":    bytes.Repeat(frame(frameFailed, 0, sceneExport, errOver.Append(nil)), 2),
	"op to an importer":    frames(sceneExport, get(0, 1)),
}

func TestACorruptFrameEndsOnlyItsSession(t *testing.T) {
	t.Parallel()
	bystander := connected(t, link.Unix)
	dialer, acceptor := bystander.channel(shallow)
	for name, b := range corruptFrames {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.send(b)
			goodbye := s.expectFault(frameGoodbye)
			if wantCode(t, goodbye, fault.Corrupt); goodbye.Node != "" {
				t.Errorf("the goodbye does not leave it to the peer to name its sender: %v", goodbye)
			}
			receive(s.agent, s.agent.Done())
			s.checkEnded()
			for _, err := range []*fault.Error{s.agent.Err(), s.client.Err(), s.channel.Err()} {
				if wantCode(t, err, fault.Corrupt); err.Node != "fake" {
					t.Errorf("the error does not name the peer: %v", err)
				}
			}
		})
	}
	bystander.far.exchange(dialer, acceptor, port.Requests)
}

func TestABadGreetingEndsTheSession(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		greeting []byte
		want     fault.Code
	}{
		{[]byte("GET / HTTP/1.1\r\n"), fault.Corrupt},
		{greeting(1), fault.Corrupt},
		{slices.Concat([]byte(magic), u32(version+1), u64(0)), fault.Version},
	} {
		f := newMuteFake(t)
		f.send(test.greeting)
		receive(f.agent, f.agent.Done())
		wantCode(t, f.agent.Err(), test.want)
	}
}

func TestACorruptRingClosesOnlyItsPort(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	dialer, acceptor := p.channel(shallow)
	mem := newTarget(t)
	bystander, _ := p.serve(mem, true)
	checkBystanders := func() {
		p.far.exchange(dialer, acceptor, port.Requests)
		bystander.post(get(0, 8))
		bystander.done()
	}

	type spoiler func(*port.Tx)
	malformed := []spoiler{
		func(tx *port.Tx) { tx.Commit(ring.None, 0, 0) },
		func(tx *port.Tx) { tx.Commit(ring.Corrupt, 0, 0) },
		func(tx *port.Tx) { tx.Commit(wire.Put, 0, 1<<24-1) },
		func(tx *port.Tx) { tx.Commit(port.Resized, ring.MinCells, 0) }, // to no ring
	}
	for _, spoil := range malformed {
		near, far := p.channel(shallow)
		spoil(near.Tx(port.Requests))
		wantCode(t, p.near.ended(near), fault.Corrupt)
		wantCode(t, p.far.ended(far), fault.Corrupt)
		checkBystanders()
	}
	for _, spoil := range append(malformed,
		func(tx *port.Tx) { tx.TryWrite(wire.Done, 0, nil) },
		func(tx *port.Tx) { tx.TryWrite(wire.Put, 0, make([]byte, wire.MaxInlineBytes+1)) },
		func(tx *port.Tx) { tx.TryWrite(wire.Get, 0, u64(1<<63)) },
		func(tx *port.Tx) { tx.TryWrite(wire.PutShared, 0, slices.Concat(u64(1<<40), u64(0), u32(bufferID))) },
		func(tx *port.Tx) { tx.TryWrite(wire.Atomic, 0, u64(1)) },
		func(tx *port.Tx) { check(t, tx.Resize(ring.MinCells)) },
	) {
		c, served := p.serve(mem, true)
		spoil(c.Tx(port.Requests))
		wantCode(t, p.near.ended(c.Port), fault.Corrupt)
		receive(p.far, served.Done())
		checkBystanders()
	}
}

func TestAReaderThatForgesCreditClosesOnlyItsPort(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	dialer, acceptor := p.channel(shallow)

	memory, err := port.NewMemory(shallow)
	check(t, err)
	defer memory.Close()
	a, b, err := port.SocketPair()
	check(t, err)
	near, err := port.Open(port.Dialer, a, memory)
	check(t, err)
	defer near.Discard(errOver)
	agents, err := port.Open(port.Acceptor, b, memory)
	check(t, err)
	_, err = p.near.OpenChannel(t.Context(), nil, agents)
	check(t, err)
	far := p.far.accepted()

	// The last ring is that of the replies, and starts with its reader's count.
	region, err := shm.Map(memory, true)
	check(t, err)
	defer region.Release()
	consumed, err := region.Uint64(uint64(shallow.Bytes()) - uint64(ring.Bytes(ring.MinCells)))
	check(t, err)
	consumed.Store(1 << 40)
	for far.Tx(port.Replies).Wait(p.far.hang, 0) && far.Err() == nil {
		far.Tx(port.Replies).TryWrite(1, 0, nil)
	}
	wantCode(t, p.near.ended(near), fault.Corrupt)
	wantCode(t, p.far.ended(far), fault.Corrupt)
	p.far.exchange(dialer, acceptor, port.Requests)
}
