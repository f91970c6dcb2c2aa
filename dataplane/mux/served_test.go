package mux

import (
	"bytes"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// A halfPut is a put of which the target has received the first half, and so is
// in the middle of a frame.
type halfPut struct {
	*fake
	served *Served
	mem    *shm.Region
	data   []byte
}

const halfBytes = pieceBytes / 2

func newHalfPut(t *testing.T) *halfPut {
	h := &halfPut{fake: newFake(t), mem: segment(t, 1, pieceBytes), data: noise(2, pieceBytes)}
	var id streamID
	id, h.served = h.openImport(h.mem, true)
	h.send(opFrame(id, operation{kind: opPut, length: pieceBytes}), headerOnly(frameData, id, pieceBytes))
	h.sendUntil(0, halfBytes)
	return h
}

// sendUntil sends part of the data, and waits until the target has it.
func (h *halfPut) sendUntil(from, to int) {
	h.send(h.data[from:to])
	h.agent.await("the data arrived", func() bool { return h.agent.in.dataLeft == pieceBytes-to })
}

func (h *halfPut) checkOnlyHalfLanded() {
	h.agent.tb.Helper()
	if !bytes.Equal(h.mem.Bytes(), append(h.data[:halfBytes:halfBytes], noise(1, pieceBytes)[halfBytes:]...)) {
		h.agent.tb.Error("the memory does not hold just the first half of the put")
	}
}

func TestAPutFollowsAMoveInMidFrame(t *testing.T) {
	t.Parallel()
	h := newHalfPut(t)
	h.served.Pause()
	h.sendUntil(halfBytes, halfBytes+1000)
	h.checkOnlyHalfLanded()
	next := move(t, h.served, h.mem)
	h.sendUntil(halfBytes+1000, pieceBytes)
	h.expect(frameDone)
	if h.served.Pause(); !bytes.Equal(next.Bytes(), h.data) {
		t.Error("the new memory does not hold the put")
	}
}

func TestAPutStopsWhereItsRightIsTaken(t *testing.T) {
	for name, test := range map[string]struct {
		take func(*halfPut)
		want fault.Code
	}{
		"revoked":   {func(h *halfPut) { h.served.Revoke(errRevoked) }, fault.Revoked},
		"read-only": {func(h *halfPut) { h.served.Serve(h.mem, false) }, fault.Permission},
		"too small": {func(h *halfPut) { h.served.Serve(segment(h.agent.tb, 1, halfBytes), true) }, fault.OutOfRange},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHalfPut(t)
			test.take(h)
			h.sendUntil(halfBytes, pieceBytes)
			err := h.expectFault(frameFailed)
			if wantCode(t, err, test.want); !err.Uncertain {
				t.Errorf("the error denies that part of the put landed: %v", err)
			}
			h.checkOnlyHalfLanded()
		})
	}
}

func TestAGetShowsNothingWrittenAfterItsMemoryWasTaken(t *testing.T) {
	for name, take := range map[string]func(*Served){
		"paused":  (*Served).Pause,
		"revoked": func(s *Served) { s.Revoke(errRevoked) },
		"closed":  func(s *Served) { s.m.Close(errOver) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, mem := newFake(t), segment(t, 1, maxFlightBytes)
			id, served := f.openImport(mem, false)
			for offset := uint64(0); offset < maxFlightBytes; offset += wire.MaxSharedBytes {
				f.send(frames(id, get(offset, wire.MaxSharedBytes)))
			}
			m := f.agent
			m.await("the link is full", func() bool { return m.queue.len() > 0 && m.out.unsent() > 0 })
			take(served)
			clear(mem.Bytes())

			want, taken := noise(1, maxFlightBytes), f.rest()
			for len(taken) >= headerBytes {
				h, _ := parseHeader(taken)
				payload := taken[headerBytes:min(len(taken), headerBytes+h.length)]
				if taken = taken[headerBytes+len(payload):]; h.kind != frameData {
					continue
				}
				if !bytes.HasPrefix(want, payload) {
					t.Fatalf("the piece at %d holds later contents", maxFlightBytes-len(want))
				}
				want = want[len(payload):]
			}
			if len(want) == maxFlightBytes {
				t.Error("no data came")
			}
		})
	}
}

// rest returns what the agent has queued, or as much as it sends before it hangs up.
func (f *fake) rest() (all []byte) {
	chunk := make([]byte, 64<<10)
	for {
		idle := false
		f.agent.call(func() { idle = f.agent.out.unsent() == 0 })
		n, err := f.link.Read([][]byte{chunk})
		if all = append(all, chunk[:n]...); err != nil || n == 0 && idle {
			return all
		}
		if n == 0 {
			f.wait(link.Readable)
		}
	}
}

func TestOperationsWaitOutAPause(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	old := segment(t, 1, bufferBytes)
	c, served := p.serve(old, true)
	other, _ := p.serve(segment(t, 2, 8), false)
	served.Pause()
	c.share().post(shared(wire.PutShared, 0, wire.MaxSharedBytes, 0), atomicAt(0, shm.Add, 8, 5), wire.Op{Kind: wire.Signal, Offset: 3}, get(0, 8))
	p.far.await("all have arrived", func() bool { return served.backlog.len() == 4 })
	other.post(get(0, 8))
	other.done()
	if c.Rx(port.Replies).Ready() || len(p.far.signals) > 0 || !bytes.Equal(old.Bytes(), noise(1, bufferBytes)) {
		t.Fatal("an operation was applied during the pause")
	}

	served.Signal(2)
	if kind, n, _ := p.near.read(c.Port, port.Replies); kind != wire.Signalled || n != 2 {
		t.Fatalf("the exporter's signals came as kind %d and tag %d", kind, n)
	}
	move(t, served, old)
	_, add, _, got := c.done(), c.done(), c.done(), c.done()
	if signals := receive(p.far, p.far.signals); add.result != 0 || le.Uint64(got.data) != 5 || signals != 3 {
		t.Errorf("the add found %d and the get %x, with %d signals", add.result, got.data, signals)
	}
}

func TestRevocationFailsWhatWaitsAsNotHavingHappened(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	c, served := p.serve(newTarget(t), true)
	served.Pause()
	c.share().post(afterRevocation...)
	p.far.await("all have arrived", func() bool { return served.backlog.len() == len(afterRevocation) })
	served.Revoke(errRevoked)
	for range afterRevocation {
		err := c.next().err
		if wantCode(t, err, fault.Revoked); err.Uncertain || err.Node != "far" {
			t.Errorf("got %v", err)
		}
	}
	wantCode(t, p.near.ended(c.Port), fault.Revoked)
	receive(p.far, served.Done())
}
