package mux

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

const partBytes = 64 << 10

// A rig is an import whose operations go in hardware.
type rig struct {
	*pair
	*client
	cable  *cable
	served *Served
	mem    *shm.Region
}

func newRig(t *testing.T, writable, coherent bool) *rig {
	t.Parallel()
	r := &rig{pair: newPair(t), mem: segment(t, 1, bufferBytes)}
	r.cable = r.plug(coherent)
	r.far.call(func() { r.far.returnTime = time.Hour })
	r.client, r.served = r.serve(r.mem, writable)
	r.share().warm()
	return r
}

// warm gets into the end of the buffer until that goes in hardware.
func (c *client) warm() {
	c.agent.tb.Helper()
	before := c.agent.Stats().HardwareOps
	eventually(c.agent.tb, "a get went in hardware", func() bool {
		c.post(shared(wire.GetShared, 0, partBytes, bufferBytes-partBytes))
		c.done()
		return c.agent.Stats().HardwareOps > before
	})
}

// stall posts ops, and waits until the device has n that it does not do.
func (r *rig) stall(n int, ops ...wire.Op) {
	r.cable.with(func() { r.cable.near.allowed = 0 })
	r.post(ops...)
	r.cable.await(r.tb, "the device has the operations", func() bool { return len(r.cable.near.queue) == n })
}

func (r *rig) proceed() { r.cable.with(func() { r.cable.near.allowed = math.MaxInt }) }

func TestHardwareMovesTheBytesAndTheStreamDoesNot(t *testing.T) {
	r := newRig(t, true, false)
	const size = wire.MaxSharedBytes
	data, before := noise(2, size), r.near.Stats()
	copy(r.buffer, data)
	r.post(shared(wire.PutShared, 3, size, 0), shared(wire.GetShared, 3, size, size), atomicAt(2*size, shm.Add, 8, 1))
	_, _, _ = r.done(), r.done(), r.done()
	if !bytes.Equal(r.mem.Bytes()[3:][:size], data) || !bytes.Equal(r.buffer[size:][:size], data) {
		t.Error("the put or the get moved the wrong bytes")
	}
	after := r.near.Stats()
	if after.HardwareOps-before.HardwareOps != 2 || after.HardwareBytes-before.HardwareBytes != 2*size ||
		after.BytesSent+after.BytesReceived-before.BytesSent-before.BytesReceived > partBytes {
		t.Errorf("the counts went from %+v to %+v", before, after)
	}
}

func TestAKeyHasOnlyTheRightsOfItsImport(t *testing.T) {
	r := newRig(t, false, true)
	r.cable.with(func() {
		if got := r.cable.far.regions[1].access; got != link.RemoteRead || len(r.cable.far.regions) != 1 {
			t.Errorf("the key has the rights %b", got)
		}
	})
	r.post(shared(wire.PutShared, 0, partBytes, 0), atomicAt(0, shm.Add, 8, 1),
		shared(wire.GetShared, bufferBytes-1, partBytes, 0), shared(wire.GetShared, 0, partBytes, bufferBytes-1))
	for _, code := range []fault.Code{fault.Permission, fault.Permission, fault.OutOfRange, fault.OutOfRange} {
		wantCode(t, r.next().err, code)
	}
	check(t, r.cable.failure())
}

func TestFramesDoNotOvertakeHardware(t *testing.T) {
	r := newRig(t, true, false)
	other, _ := r.serve(r.mem, false)
	r.stall(1, shared(wire.PutShared, 0, partBytes, 0), wire.Op{Kind: wire.Signal, Offset: 1}, get(0, 8))
	other.post(get(0, 8))
	if other.done(); len(r.far.signals) > 0 || r.Rx(port.Replies).Ready() {
		t.Fatal("the signal overtook the put")
	}
	r.proceed()
	if _, _, got := r.done(), r.done(), r.done(); !zeros(got.data) || receive(r.far, r.far.signals) != 1 {
		t.Errorf("the get after the put gave %x", got.data)
	}
}

var takings = map[string]struct {
	take func(*rig)
	// want is what a put fails with afterwards, if it is answered.
	want fault.Code
}{
	"paused":    {func(r *rig) { r.served.Pause() }, 0},
	"revoked":   {func(r *rig) { r.served.Revoke(errRevoked) }, 0},
	"rebound":   {func(r *rig) { r.served.Serve(segment(r.tb, 1, 8), true) }, fault.OutOfRange},
	"read-only": {func(r *rig) { r.served.Serve(r.mem, false) }, fault.Permission},
}

func TestAKeyDiesWithoutAResetOnceItIsReturned(t *testing.T) {
	for name, test := range takings {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, true, false)
			r.stall(1, shared(wire.PutShared, 0, partBytes, 0))
			taken := make(chan int)
			go func() {
				test.take(r)
				taken <- r.cable.far.pinned()
			}()
			r.near.await("the key is withdrawn", func() bool { return r.importer().owesKey })
			r.proceed()
			if r.done(); receive(r.far, taken) != 0 {
				t.Error("the key outlived the call")
			}
			check(t, r.cable.failure())
		})
	}
}

// importer is for near's pump.
func (r *rig) importer() *importer {
	i, _ := r.near.streams[3].(*importer)
	return i
}

func TestAKeyThatIsNotReturnedDiesAndOnlyDelaysOthers(t *testing.T) {
	for name, test := range takings {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, true, false)
			r.far.call(func() { r.far.returnTime = time.Millisecond })
			theirs := segment(t, 2, partBytes)
			other, _ := r.serve(theirs, true)
			other.share().warm()
			r.stall(1, shared(wire.PutShared, 0, partBytes, 0))
			other.post(shared(wire.PutShared, 0, partBytes, 0))
			test.take(r)
			r.proceed()
			if receive(r.near, r.near.downs); !errors.Is(r.cable.failure(), link.ErrRevoked) {
				t.Fatalf("the link failed with %v", r.cable.failure())
			}
			r.plug(false)
			if other.done(); !zeros(theirs.Bytes()) {
				t.Error("the other import's put did not land")
			}
			if test.want != 0 {
				err := r.next().err
				if wantCode(t, err, test.want); !err.Uncertain {
					t.Errorf("the error denies that a put that was cut off may have landed: %v", err)
				}
			}
			if !bytes.Equal(r.mem.Bytes(), noise(1, bufferBytes)) {
				t.Error("the memory was written after it was taken")
			}
		})
	}
}

func TestPinsEndWithWhatTheyAreFor(t *testing.T) {
	t.Run("buffer", func(t *testing.T) {
		r := newRig(t, true, false)
		check(t, r.Unshare(bufferID))
		eventually(t, "the buffer is let go", func() bool { return r.cable.near.pinned() == 0 })
	})
	t.Run("import", func(t *testing.T) {
		r := newRig(t, true, false)
		r.Close(errOver)
		if receive(r.far, r.served.Done()); r.cable.far.pinned() != 0 {
			t.Error("the key outlived the import")
		}
		eventually(t, "the buffer is let go", func() bool { return r.cable.near.pinned() == 0 })
	})
	t.Run("session", func(t *testing.T) {
		r := newRig(t, true, false)
		r.stall(1, shared(wire.PutShared, 0, partBytes, 0))
		r.far.Close(errOver)
		if r.cable.far.pinned() != 0 {
			t.Error("the key outlived the session")
		}
		wantCode(t, r.near.ended(r.Port), fault.Closed)
		if r.cable.near.pinned() != 0 || !bytes.Equal(r.mem.Bytes(), noise(1, bufferBytes)) {
			t.Error("the device went on after the session")
		}
	})
}

func TestAPutThatWasCutOffIsNotWrittenAfterItCompletes(t *testing.T) {
	r := newRig(t, true, false)
	r.stall(1, shared(wire.PutShared, 0, partBytes, 0), put(0, []byte("later")))
	r.plug(false)
	r.done()
	r.done()
	if got := r.mem.Bytes()[:partBytes]; string(got[:5]) != "later" || !zeros(got[5:]) {
		t.Errorf("the segment starts with %q", got[:16])
	}
	r.warm()
}

func TestAnAtomicThatWasCutOffIsNotRepeated(t *testing.T) {
	r := newRig(t, true, true)
	start, before := le.Uint64(r.mem.Bytes()), r.near.Stats().HardwareOps
	swap := atomicAt(0, shm.CompareAndSwap, 8, 100)
	swap.Atomic.Expected = start + 5
	r.post(atomicAt(0, shm.Add, 8, 5), swap)
	if a, b := r.done(), r.done(); a.result != start || b.result != start+5 || r.near.Stats().HardwareOps != before+2 {
		t.Fatalf("the atomics found %d and %d after %d, or were not done in hardware", a.result, b.result, start)
	}
	// The device has room for five. The sixth has not started, so it may go again.
	r.stall(5, slices.Repeat([]wire.Op{atomicAt(0, shm.Add, 8, 1)}, 6)...)
	r.near.await("the sixth waits", func() bool { return r.importer().posted == 6 })
	r.cable.with(func() { r.cable.near.life = 0 })
	r.proceed()
	for range 5 {
		err := r.next().err
		if wantCode(t, err, fault.Unreachable); !err.Uncertain || err.Node != "far" {
			t.Errorf("got %v", err)
		}
	}
	r.plug(true)
	if got := r.done().result; got != 105 || le.Uint64(r.mem.Bytes()) != 106 {
		t.Errorf("the last add found %d", got)
	}
}

func TestFramesServeWhileRegistrationIsSlowOrFails(t *testing.T) {
	t.Parallel()
	p, errLimit := newPair(t), errors.New("the locked-memory limit is low")
	failures, slow := make(chan error, 2), make(chan struct{})
	finish := sync.OnceFunc(func() { close(slow) })
	defer finish()
	p.far.call(func() { p.far.config.PinFailed = func(err error) { failures <- err } })
	cable := p.plug(false)
	cable.with(func() { cable.far.register = func() error { <-slow; return errLimit } })
	c, _ := p.serve(segment(t, 1, partBytes), false)
	c.share()
	getAll := func() {
		clear(c.buffer)
		c.post(shared(wire.GetShared, 0, partBytes, 0))
		if c.done(); !bytes.Equal(c.buffer[:partBytes], noise(1, partBytes)) {
			t.Error("the get gave the wrong bytes")
		}
	}
	getAll()
	finish()
	if err := receive(p.far, failures); !errors.Is(err, errLimit) {
		t.Errorf("the report is %v", err)
	}
	getAll()
}

func TestAKeyIsGoodOnlyOnItsOwnLink(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	id, _ := f.export()
	for greeted, want := range []bool{true, false} {
		f.send(keyFrame(id, key{greeted: uint64(greeted), size: 8, access: link.RemoteRead}))
		f.settle()
		f.agent.call(func() {
			if i, _ := f.agent.streams[id^1].(*importer); (i.keyFor != nil) != want {
				t.Errorf("a key for the greeting %d was taken: %v", greeted, !want)
			}
		})
		f.send(frame(frameWithdrawn, 0, id))
		f.expect(frameReturned)
	}
}

func TestOutcomesKeepALinkFromSeemingSilent(t *testing.T) {
	r := newRig(t, true, false)
	stopped, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	go r.far.call(func() {
		close(stopped)
		<-resume
	})
	<-stopped
	r.warm() // takes in what far had sent
	began := time.Now()
	r.warm()
	r.near.call(func() {
		if a := r.near.attached; a.attachedAt.Add(a.heardAfter).Before(began) {
			t.Error("an outcome did not count as hearing from the peer")
		}
	})
}

func TestImportsTakeTurnsAtAFullDevice(t *testing.T) {
	r := newRig(t, true, false)
	other, _ := r.serve(r.mem, false)
	other.share().warm()
	r.stall(2, slices.Repeat([]wire.Op{shared(wire.PutShared, 0, wire.MaxSharedBytes, 0)}, 20)...)
	other.post(shared(wire.GetShared, 0, partBytes, 0))
	r.near.await("both wait", func() bool { return r.near.device.queue.len() == 2 })
	r.cable.with(func() { r.cable.near.allowed = 4 })
	other.done()
}
