package mux

import (
	"bytes"
	"math"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// targetBytes ends in the middle of a page and of a word, where a stray access
// would not fault.
const targetBytes = 1<<20 + 4

var refusals = []struct {
	name     string
	op       wire.Op
	readOnly bool
	want     fault.Code
}{
	{"put over the end", put(targetBytes-3, make([]byte, 4)), false, fault.OutOfRange},
	{"empty put past the end", put(targetBytes+1, nil), false, fault.OutOfRange},
	{"bulk put over the end", shared(wire.PutShared, 5, 1<<20, 0), false, fault.OutOfRange},
	{"get over the end", get(targetBytes, 1), false, fault.OutOfRange},
	{"bulk get over the end", shared(wire.GetShared, 5, 1<<20, 0), false, fault.OutOfRange},
	{"put at a negative offset", put(1<<63, make([]byte, 4)), false, fault.OutOfRange},
	{"put that wraps", put(math.MaxUint64-3, make([]byte, 8)), false, fault.OutOfRange},
	{"bulk put that wraps", shared(wire.PutShared, math.MaxUint64-3, 1<<20, 0), false, fault.OutOfRange},
	{"get that wraps", get(math.MaxUint64, 2), false, fault.OutOfRange},
	{"atomic over the end", atomicAt(targetBytes-4, shm.Store, 8, 1), false, fault.OutOfRange},
	{"atomic that wraps", atomicAt(math.MaxUint64-7, shm.Store, 8, 1), false, fault.OutOfRange},
	{"misaligned 64-bit atomic", atomicAt(4, shm.Add, 8, 1), false, fault.Invalid},
	{"misaligned 32-bit atomic", atomicAt(2, shm.Add, 4, 1), false, fault.Invalid},
	{"atomic of no width", atomicAt(0, shm.Add, 0, 1), false, fault.Invalid},
	{"unknown atomic", atomicAt(0, 99, 8, 1), false, fault.Invalid},
	{"read-only put", put(0, make([]byte, 4)), true, fault.Permission},
	{"read-only bulk put", shared(wire.PutShared, 0, 1<<20, 0), true, fault.Permission},
	{"read-only store", atomicAt(0, shm.Store, 8, 1), true, fault.Permission},
	{"read-only add", atomicAt(0, shm.Add, 4, 1), true, fault.Permission},
	{"read-only swap", atomicAt(0, shm.Swap, 8, 1), true, fault.Permission},
	{"read-only compare-and-swap", atomicAt(0, shm.CompareAndSwap, 8, 1), true, fault.Permission},
}

var target = noise(7, targetBytes)

func newTarget(t *testing.T) *shm.Region {
	mem := segment(t, 7, targetBytes)
	t.Cleanup(func() {
		if !bytes.Equal(mem.Bytes()[:targetBytes], target) {
			t.Error("the segment has changed")
		}
	})
	return mem
}

// frames returns what a peer without checks of its own would send for op.
func frames(id streamID, op wire.Op) []byte {
	o := operation{kind: opAtomic, length: int(op.Length) + len(op.Data), offset: op.Offset, atomic: op.Atomic}
	switch op.Kind {
	case wire.Put, wire.PutShared:
		o.kind = opPut
	case wire.Get, wire.GetShared:
		o.kind = opGet
	}
	b := opFrame(id, o)
	for left := o.length; o.kind == opPut && left > 0; left -= pieceBytes {
		b = append(b, frame(frameData, 0, id, make([]byte, min(left, pieceBytes)))...)
	}
	return b
}

func TestBadOperationsAreRefusedAndTheImportGoesOn(t *testing.T) {
	for _, test := range refusals {
		t.Run(test.name+" in a ring", func(t *testing.T) {
			t.Parallel()
			c, _ := connected(t, link.Unix).serve(newTarget(t), !test.readOnly)
			c.share().post(get(0, 8), test.op, atomicAt(8, shm.Load, 8, 0))
			before, refused, after := c.done(), c.next(), c.done()
			wantCode(t, refused.err, test.want)
			if refused.err.Uncertain || !bytes.Equal(before.data, target[:8]) || after.result != le.Uint64(target[8:]) || !zeros(c.buffer) {
				t.Errorf("got %v between %v and %v, or data in the buffer", refused.err, before, after)
			}
		})
		t.Run(test.name+" in frames", func(t *testing.T) {
			t.Parallel()
			f := newFake(t)
			id, _ := f.openImport(newTarget(t), !test.readOnly)
			f.send(frames(id, test.op), frames(id, get(0, 8)))
			wantCode(t, f.expectFault(frameFailed), test.want)
			if got := f.expect(frameData); !bytes.Equal(got, target[:8]) {
				t.Errorf("the next get gave %x", got)
			}
		})
	}
}

func TestAnImporterReachesOnlyTheBufferThatItShared(t *testing.T) {
	t.Parallel()
	c, _ := connected(t, link.Unix).serve(newTarget(t), true)
	c.share()
	for _, op := range []wire.Op{
		shared(wire.PutShared, 0, 8, bufferBytes-7), shared(wire.GetShared, 0, 8, bufferBytes-7),
		shared(wire.PutShared, 0, 8, math.MaxUint64-3), shared(wire.GetShared, 0, 8, math.MaxUint64-3),
	} {
		c.post(op)
		wantCode(t, c.next().err, fault.OutOfRange)
	}
	c.post(wire.Op{Kind: wire.PutShared, Length: 8, Region: bufferID + 1})
	wantCode(t, c.next().err, fault.Invalid)
}

var afterRevocation = []wire.Op{put(0, make([]byte, 8)), shared(wire.PutShared, 0, 1<<20, 0), atomicAt(0, shm.Add, 8, 1), get(0, 8)}

func TestARingIsOfNoUseAfterRevocation(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	valve := p.throttle()
	c, served := p.serve(newTarget(t), true)
	// The operations leave the importer before it can know, and arrive after.
	valve.allow(0)
	c.share().post(afterRevocation...)
	p.near.await("the put is queued", func() bool { return p.near.out.unsent() > pieceBytes })
	served.Revoke(errRevoked)
	valve.allow(math.MaxInt)
	wantCode(t, p.near.ended(c.Port), fault.Revoked)
	c.post(afterRevocation...)

	other, _ := p.serve(newTarget(t), false)
	other.post(get(0, 8))
	other.done()
	if c.Rx(port.Replies).Ready() {
		t.Errorf("a revoked importer was answered: %v", c.next())
	}
}

func TestFramesAreOfNoUseAfterRevocation(t *testing.T) {
	t.Parallel()
	f, mem := newFake(t), newTarget(t)
	id, served := f.openImport(mem, true)
	served.Revoke(errRevoked)
	served.Serve(mem, true) // too late
	wantCode(t, f.expectFault(frameClose), fault.Revoked)
	for _, op := range afterRevocation {
		f.send(frames(id, op))
	}
	f.settle()

	f.send(frame(frameOpenImport, 0, id))
	wantCode(t, f.expectFault(frameGoodbye), fault.Corrupt)
}
