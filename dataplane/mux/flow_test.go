package mux

import (
	"bytes"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
	"github.com/weftfabric/weft/dataplane/wire"
)

// stall writes numbered records of one cell, which nobody reads, until the lane
// is full at both ends. It returns how many that took.
func (p *pair) stall(dialer *port.Port) (written uint64) {
	tx := dialer.Tx(port.Requests)
	// The near ring may hold back an eighth of its credit.
	least, most := uint64(2*tx.Depth()-tx.Depth()/8-2), uint64(2*tx.Depth())
	eventually(p.tb, "the lane filled", func() bool {
		for written <= most && tx.TryWrite(1, written, nil) {
			written++
		}
		return written >= least
	})
	if written > most {
		p.tb.Fatalf("two rings of %d cells took %d records", tx.Depth(), written)
	}
	return written
}

func TestAStalledLaneHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	p := connected(t, link.TCP)
	dialer, acceptor := p.channel(deep)
	otherDialer, otherAcceptor := p.channel(shallow)
	c, _ := p.serve(segment(t, 1, 8), true)
	written := p.stall(dialer)

	for range 4 * ring.MinCells {
		p.far.exchange(dialer, acceptor, port.Control)
		p.far.exchange(acceptor, dialer, port.Replies)
		p.far.exchange(otherDialer, otherAcceptor, port.Requests)
		c.post(get(0, 8))
		c.done()
	}
	for _, a := range []*agent{p.near, p.far} {
		// Heartbeats still come, and acknowledge all but the latest of their own kind.
		heard := a.Stats().FramesReceived
		eventually(t, "heartbeats emptied the queue", func() bool {
			stats := a.Stats()
			return stats.FramesReceived >= heard+2 && stats.QueuedBytes < 256
		})
	}
	for dialer.Tx(port.Requests).TryWrite(1, written, nil) {
		if written++; written > 2*uint64(deep[port.Requests]) {
			t.Fatal("the stalled lane takes more than its two rings hold")
		}
	}

	// Even its writer's end loses none of them.
	dialer.Close(errOver)
	for want := range written {
		if _, tag, _ := p.far.read(acceptor, port.Requests); tag != want {
			t.Fatalf("got record %d, want %d", tag, want)
		}
	}
	wantCode(t, p.far.ended(acceptor), fault.Closed)
}

func TestAnImporterThatReadsNoCompletionsHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	mem := segment(t, 1, 8)
	clear(mem.Bytes())
	stalled, _ := p.serve(mem, true)
	other, _ := p.serve(mem, false)
	applied := func() uint64 {
		other.post(atomicAt(0, shm.Load, 8, 0))
		return other.done().result
	}
	const count = 1200
	for range count {
		stalled.post(atomicAt(0, shm.Add, 8, 1))
	}
	most := uint64(wire.ImportGeometry[port.Replies] - 1 + maxFlightOps)
	eventually(t, "the completions filled their ring", func() bool { return applied() >= most })
	if got := applied(); got != most {
		t.Errorf("%d operations are applied and unread, want %d", got, most)
	}
	for want := range uint64(count) {
		if got := stalled.done().result; got != want {
			t.Fatalf("add %d found %d", want, got)
		}
	}
}

func (c *client) postBulk(kind ring.Kind) {
	for offset := uint64(0); offset < bufferBytes; offset += wire.MaxSharedBytes {
		c.post(shared(kind, offset, wire.MaxSharedBytes, offset))
	}
}

func TestASmallMessagePassesABulkPut(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	valve := p.throttle()
	dialer, acceptor := p.channel(shallow)
	mem := segment(t, 1, bufferBytes)
	c, served := p.serve(mem, true)

	valve.allow(0)
	c.share().postBulk(wire.PutShared)
	p.near.await("the put waits for room", func() bool { return p.near.queue.len() > 0 })
	tx := dialer.Tx(port.Requests)
	for range ring.MinCells / 8 { // enough for the agent to return credit
		tx.TryWrite(1, 0, nil)
	}
	eventually(t, "the agent took the messages", func() bool { return tx.Outstanding() == 0 })
	valve.allow(pieceBytes + bulkUnsentBytes)
	p.far.read(acceptor, port.Requests)

	valve.allow(math.MaxInt)
	for range bufferBytes / wire.MaxSharedBytes {
		c.done()
	}
	if served.Pause(); !zeros(mem.Bytes()) {
		t.Error("the put did not land")
	}
}

// flood keeps a new channel full of small messages until the test ends.
func (p *pair) flood() {
	dialer, acceptor := p.channel(deep)
	var ends sync.WaitGroup
	ends.Go(func() {
		body := make([]byte, 1000)
		for tx := dialer.Tx(port.Requests); dialer.Err() == nil && tx.Wait(nil, len(body)); {
			tx.TryWrite(1, 0, body)
		}
	})
	ends.Go(func() {
		for rx := acceptor.Rx(port.Requests); rx.Wait(nil); rx.Advance() {
			rx.Peek()
		}
	})
	p.tb.Cleanup(func() {
		dialer.Close(errOver)
		acceptor.Close(errOver)
		ends.Wait()
	})
}

func TestSmallMessagesDoNotStarveABulkPutOnASlowLink(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	valve := p.throttle()
	c, _ := p.serve(segment(t, 1, wire.MaxSharedBytes), true)
	for range 3 {
		p.flood()
	}
	valve.allow(0)
	congested := func() bool { return p.near.out.unsent() >= smallUnsentBytes/2 }
	p.near.await("the link is congested", congested)

	c.share().post(shared(wire.PutShared, 0, wire.MaxSharedBytes, 0))
	for passed := 0; !c.Rx(port.Replies).Ready(); passed += smallUnsentBytes / 4 {
		if passed > 64*wire.MaxSharedBytes {
			t.Fatalf("the link has carried %d bytes, and still not the put", passed)
		}
		valve.pass(t, smallUnsentBytes/4)
		p.near.await("the link is congested", congested)
	}
	c.done()
}

func TestAPeerThatAcknowledgesNothingIsSentOnlyAWindow(t *testing.T) {
	t.Parallel()
	f, mem := newFake(t), segment(t, 1, wire.MaxSharedBytes)
	for range 2 * bulkWindowBytes / maxFlightBytes {
		f.openImport(mem, false)
	}
	for id := streamID(3); id <= f.lastOpened; id += 2 {
		f.send(bytes.Repeat(frames(id, get(0, wire.MaxSharedBytes)), maxFlightBytes/wire.MaxSharedBytes))
	}
	for got := 0; got < bulkWindowBytes-pieceBytes; {
		_, payload := f.next()
		got += len(payload)
	}
	// Two heartbeats show that the agent has nothing more that it may send.
	for acks := 0; acks < 2; {
		h, _ := parseHeader(f.take(headerBytes))
		if f.take(h.length); h.kind == frameAck {
			acks++
		}
	}
	if queued := f.agent.Stats().QueuedBytes; queued > bulkWindowBytes+2*pieceBytes {
		t.Errorf("%d bytes are queued", queued)
	}
}

func TestAPeerThatTakesNoAnswersEndsItsSession(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	// Each open is accepted with its own request for a reply, and cannot wait.
	request := make([]byte, maxRequestBytes)
	for id := streamID(3); f.agent.Err() == nil; id += 2 {
		if id > 4*maxQueuedBytes/maxRequestBytes {
			t.Fatalf("the session lives with %d bytes queued", f.agent.Stats().QueuedBytes)
		}
		f.send(frame(frameOpenImport, 0, id, request))
		select {
		case <-f.agent.imports:
		case <-f.agent.Done():
		}
	}
	wantCode(t, f.agent.Err(), fault.Limit)
}

func TestASilentLinkIsDroppedAndTheSessionResumes(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	valve := p.throttle()
	dialer, acceptor := p.channel(shallow)
	valve.allow(0)
	dialer.Tx(port.Requests).TryWrite(1, 42, nil)
	p.far.call(func() { p.far.patience = silenceLimit })
	receive(p.far, p.far.downs)

	p.far.call(func() { p.far.patience = time.Hour })
	p.attach(tcptest.Pair(t, link.Unix))
	if _, tag, _ := p.far.read(acceptor, port.Requests); tag != 42 {
		t.Errorf("got message %d", tag)
	}
}

func TestOpensBeyondTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	for range maxAccepting + 1 {
		f.lastOpened += 2
		f.send(frame(frameOpenChannel, 0, f.lastOpened, appendGeometry(nil, shallow), []byte("wait")))
	}
	wantCode(t, f.expectFault(frameClose), fault.Limit)
	f.send(frame(frameClose, 0, 3, errOver.Append(nil)))
	f.agent.await("one open was given up", func() bool { return f.agent.accepting < maxAccepting })
	f.settle()
}
