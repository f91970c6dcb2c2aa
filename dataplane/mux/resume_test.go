package mux

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
	"github.com/weftfabric/weft/dataplane/wire"
)

// The seed fixes the traffic and the byte at which each link is cut.
func TestCutLinksLoseRepeatAndReorderNothing(t *testing.T) {
	for seed := range uint64(20) {
		kind := []link.Kind{link.Unix, link.TCP, link.TLS, link.RDMA, coherentRDMA}[seed%5]
		t.Run(fmt.Sprintf("seed %d over %s", seed, kind), func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			stop := make(chan struct{})
			var cutter, traffic sync.WaitGroup
			cutter.Go(func() { p.keepCutting(rand.New(rand.NewPCG(seed, 0)), kind, stop) })
			defer cutter.Wait()
			defer close(stop)
			defer traffic.Wait()

			for i, g := range []port.Geometry{shallow, deep} {
				dialer, acceptor := p.channel(g)
				for lane := range port.Lanes {
					from, to := dialer, acceptor
					if lane == port.Replies {
						from, to = to, from
					}
					laneSeed := seed<<8 | uint64(i)<<4 | uint64(lane)
					traffic.Go(func() { p.writeRecords(from, lane, laneSeed) })
					traffic.Go(func() { p.readRecords(to, lane, laneSeed) })
				}
			}
			for i := range uint64(2) {
				traffic.Go(func() { p.operateOnModel(seed<<8|i, kind) })
			}
			traffic.Wait()
			if resumes := p.near.Stats().Resumes; resumes < 5 {
				t.Errorf("the session resumed only %d times", resumes)
			}
			if (p.near.Stats().HardwareOps > 0) != inHardware(kind) {
				t.Errorf("%d operations went in hardware", p.near.Stats().HardwareOps)
			}
		})
	}
}

// coherentRDMA stands for a nic that does atomics, and link.RDMA for one that does not.
const coherentRDMA link.Kind = "coherent rdma"

func inHardware(kind link.Kind) bool { return kind == link.RDMA || kind == coherentRDMA }

// keepCutting gives the session one doomed link after another. Some fail within
// the greeting, and some after a megabyte.
func (p *pair) keepCutting(r *rand.Rand, kind link.Kind, stop <-chan struct{}) {
	for {
		carrier, life := kind, 1+r.IntN(8<<r.IntN(19))
		if inHardware(kind) {
			carrier, life = link.Unix, 8*life // keys take a while to come
		}
		near, far := tcptest.Pair(p.tb, carrier)
		if r.IntN(2) == 0 {
			near = &fuse{near, life}
		} else {
			far = &fuse{far, life}
		}
		if inHardware(kind) {
			c := newCable(near, far, kind == coherentRDMA)
			near, far, c.near.life = c.near, c.far, r.IntN(20)
		}
		p.attach(near, far)
		// The other end may not have noticed yet when its link is replaced.
		for down := link.Link(nil); down != near && down != far; {
			select {
			case down = <-p.near.downs:
			case down = <-p.far.downs:
			case <-stop:
				return
			}
		}
	}
}

const (
	laneRecords = 600
	// resizeEvery keeps the resizes within what a port lets its reader lag by.
	resizeEvery = 100
)

// recordAt returns the kind and body of a lane's i'th record.
func recordAt(seed, i uint64, maxBody int) (ring.Kind, []byte) {
	r := rand.New(rand.NewPCG(seed, i))
	length := min(maxBody, r.IntN(1<<r.IntN(12)))
	if r.IntN(50) == 0 {
		length = maxBody
	}
	return ring.Kind(1 + r.IntN(int(port.Resized)-1)), noise(r.Uint64(), length)
}

func (p *pair) writeRecords(from *port.Port, lane port.Lane, seed uint64) {
	tx := from.Tx(lane)
	for i := range uint64(laneRecords) {
		if i%resizeEvery == resizeEvery-1 && tx.Wait(p.near.hang, 0) {
			check(p.tb, tx.Resize(ring.MinCells<<((seed+i)%9)))
		}
		kind, body := recordAt(seed, i, tx.MaxBody())
		if !tx.Wait(p.near.hang, len(body)) || !tx.TryWrite(kind, i, body) {
			p.tb.Fatalf("record %d of lane %d found no room: %v", i, lane, from.Err())
		}
	}
}

func (p *pair) readRecords(to *port.Port, lane port.Lane, seed uint64) {
	for i := uint64(0); i < laneRecords; {
		kind, tag, body := p.near.read(to, lane)
		if kind == port.Resized {
			continue
		}
		if wantKind, want := recordAt(seed, i, to.Rx(lane).MaxBody()); kind != wantKind || tag != i || !bytes.Equal(body, want) {
			p.tb.Fatalf("lane %d gave record %d of kind %d and %d bytes; want %d, %d and %d", lane, tag, kind, len(body), i, wantKind, len(want))
		}
		i++
	}
}

// openingImport keeps two goroutines from taking each other's Served.
var openingImport sync.Mutex

// operateOnModel pipelines operations that overlap, moves the segment under them,
// and compares each result with that of doing them one by one on a copy.
func (p *pair) operateOnModel(seed uint64, kind link.Kind) {
	const size, batches, batchOps, slotBytes = 600 << 10, 20, 8, bufferBytes / 8
	r := rand.New(rand.NewPCG(seed, 1))
	mem, model := segment(p.tb, seed, size), noise(seed, size)
	c, served := func() (*client, *Served) {
		openingImport.Lock()
		defer openingImport.Unlock()
		return p.serve(mem, true)
	}()
	c.share()
	for batch := 0; batch < batches || inHardware(kind) && p.near.Stats().HardwareOps < 100; batch++ {
		var want [batchOps]completion
		var landing [batchOps][]byte
		var mayFail [batchOps]bool
		for i := range uint64(batchOps) {
			length := uint64(r.IntN(slotBytes >> r.IntN(8)))
			choice := r.IntN(6)
			if choice < 2 {
				length %= wire.MaxInlineBytes + 1
			}
			// Offsets crowd at the start, where the counters are.
			offset := r.Uint64N((size-length)>>r.IntN(16) + 1)
			part, slot := model[offset:][:length], c.buffer[i*slotBytes:][:length]
			switch choice {
			case 0:
				copy(part, noise(r.Uint64(), len(part)))
				c.post(put(offset, part))
			case 1:
				want[i].data = bytes.Clone(part)
				c.post(get(offset, length))
			case 2:
				copy(part, noise(r.Uint64(), len(part)))
				copy(slot, part)
				c.post(shared(wire.PutShared, offset, length, i*slotBytes))
			case 3:
				want[i].data, landing[i] = bytes.Clone(part), slot
				c.post(shared(wire.GetShared, offset, length, i*slotBytes))
			default:
				offset, operand := 8*r.Uint64N(4), r.Uint64()
				if mayFail[i] = kind == coherentRDMA; mayFail[i] {
					operand = 0 // so the model holds whether or not it happens
				}
				want[i].result = le.Uint64(model[offset:])
				le.PutUint64(model[offset:], want[i].result+operand)
				c.post(atomicAt(offset, shm.Add, 8, operand))
			}
		}
		moveAt := r.IntN(3 * batchOps)
		for i := range batchOps {
			if i == moveAt {
				mem = move(p.tb, served, mem)
			}
			got := c.next()
			if got.err != nil {
				if !mayFail[i] || !got.err.Uncertain {
					p.tb.Fatalf("operation %d of batch %d failed: %v", i, batch, got.err)
				}
				continue
			}
			if landing[i] != nil {
				got.data = landing[i]
			}
			if got.result != want[i].result || !bytes.Equal(got.data, want[i].data) {
				p.tb.Fatalf("operation %d of batch %d gave %d and %d bytes, unlike the model's %d and %d bytes", i, batch, got.result, len(got.data), want[i].result, len(want[i].data))
			}
		}
	}
	if served.Pause(); !bytes.Equal(mem.Bytes(), model) {
		p.tb.Error("the segment differs from the model")
	}
}

// move does what an exporter does to take a mapping back. It zeroes the old
// memory, and checks at the end of the test that nothing has written there since.
func move(tb testing.TB, s *Served, old *shm.Region) *shm.Region {
	next := segment(tb, 0, int(old.Size()))
	s.Pause()
	copy(next.Bytes(), old.Bytes())
	clear(old.Bytes())
	s.Serve(next, true)
	tb.Cleanup(func() {
		if !zeros(old.Bytes()) {
			tb.Error("the old memory was written after the move")
		}
	})
	return next
}

func zeros(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

func TestALinkThatThePeerHasLeftIsDropped(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.settle()
	f.send(frame(frameAck, 0, 0, u64(headerBytes)))
	f.agent.await("the ack arrived", func() bool { return f.agent.out.acked > 0 })

	var stale link.Link
	f.link, stale = tcptest.Pair(t, link.Unix)
	f.agent.Attach(stale)
	f.send(greeting(0))
	if down := receive(f.agent, f.agent.downs); down != stale || f.agent.Err() != nil {
		t.Errorf("another link was dropped, or the session ended: %v", f.agent.Err())
	}
}
