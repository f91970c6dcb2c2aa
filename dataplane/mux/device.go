package mux

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/shm"
)

const (
	// A link takes no more operations while it has this many, or this many bytes
	// of them. Frames queue behind them, heartbeats too, so the window is short.
	maxPostedOps   = 64
	maxPostedBytes = 2 << 20
	// maxBuffers bounds the applications' buffers that are registered with a link.
	maxBuffers = 1024
)

// A device is the present link's ability to do operations in hardware. All that
// it holds dies with the link.
type device struct {
	m    *Mux
	link link.OneSided

	// open ends with the link, and serving when the peer may no longer reach in.
	open, serving    context.Context
	shut, endServing context.CancelFunc
	keys             sync.WaitGroup // the pins that the peer could reach
	pinning          chan struct{}  // holds a token for each registration in progress
	reported         atomic.Bool    // a failure to register

	// The rest is the pump's.

	// posted holds the operations that have no outcome yet, oldest first. The link
	// has yet to take the last len(batch) of them.
	posted      fifo[posting]
	postedBytes int
	batch       []link.Op
	outcomes    [maxPostedOps]link.Completion
	failed      bool            // an outcome was a failure, so no later one counts
	queue       fifo[*importer] // those that wait for room
	turn        *importer       // the one that has just left queue
	buffers     map[*shm.Region]*buffer

	// withdrawn holds the keys that the peer has been asked to stop using.
	withdrawn map[streamID]*pin
	// The peer has yet to answer unreturned withdrawals, the next by returnBy.
	unreturned int
	returnBy   time.Time
}

// A posting is an operation in hardware.
type posting struct {
	importer *importer
	buffer   *buffer // nil for an atomic
	length   int
}

// A buffer is memory that an application shared with an importer under id.
type buffer struct {
	*pin
	owner  *importer
	id     uint32
	posted int
}

func newDevice(m *Mux, l link.OneSided) *device {
	d := &device{
		m: m, link: l, pinning: make(chan struct{}, maxPinning), batch: make([]link.Op, 0, maxPostedOps),
		buffers: make(map[*shm.Region]*buffer), withdrawn: make(map[streamID]*pin),
	}
	d.open, d.shut = context.WithCancel(context.Background())
	d.serving, d.endServing = context.WithCancel(d.open)
	return d
}

func (d *device) hasRoom() bool {
	return d.posted.len() < maxPostedOps && d.postedBytes < maxPostedBytes
}

// admit reports whether i may add an operation now. If not, it is polled when
// its turn comes.
func (d *device) admit(i *importer) bool {
	if d.hasRoom() && (d.queue.len() == 0 || d.turn == i) {
		return true
	}
	if i.queuedAt != d {
		i.queuedAt = d
		d.queue.push(i)
	}
	return false
}

func (d *device) add(p posting, op link.Op) {
	d.posted.push(p)
	d.postedBytes += p.length
	d.batch = append(d.batch, op)
	if p.buffer != nil {
		p.buffer.posted++
	}
}

// work takes outcomes, fills the room that they leave, and posts one batch.
func (d *device) work() (worked bool) {
	if d.posted.len() == 0 {
		return false
	}
	worked, err := d.collect()
	if worked {
		d.m.attached.hear() // the peer's heartbeat may be behind its own transfers
	}
	if err == nil {
		d.giveTurns()
		err = d.post()
	}
	if err != nil {
		d.m.broken(err)
		return true
	}
	return worked
}

// collect passes on the outcomes up to the first failure.
func (d *device) collect() (worked bool, err error) {
	if d.posted.len() == len(d.batch) {
		return false, nil
	}
	n, err := d.link.Poll(d.outcomes[:])
	for k, outcome := range d.outcomes[:n] {
		if outcome.Err != nil {
			d.failed = true
			return k > 0, d.cause(outcome.Err)
		}
		d.pop().landed(outcome.Old)
	}
	return n > 0, err
}

// cause prefers the link's own error, which follows the outcomes, to an operation's.
func (d *device) cause(failure error) error {
	for range maxPostedOps {
		if n, err := d.link.Poll(d.outcomes[:]); err != nil {
			return err
		} else if n == 0 {
			break
		}
	}
	return failure
}

func (d *device) pop() *importer {
	p := *d.posted.at(0)
	d.posted.pop()
	d.postedBytes -= p.length
	if p.buffer != nil {
		p.buffer.posted--
	}
	return p.importer
}

func (d *device) giveTurns() {
	for n := d.queue.len(); n > 0 && d.hasRoom(); n-- {
		d.turn = *d.queue.at(0)
		d.queue.pop()
		d.turn.queuedAt = nil
		d.turn.bell.Heat()
		d.turn.Poll()
		d.turn = nil
	}
}

func (d *device) post() error {
	if len(d.batch) == 0 {
		return nil
	}
	n, err := d.link.Post(d.batch)
	d.batch = d.batch[:copy(d.batch, d.batch[n:])]
	return err
}

// close follows the link's Close, and hands back the operations that it cut off.
func (d *device) close() {
	d.shut()
	if !d.failed { // some may have finished after all
		_, _ = d.collect()
	}
	for d.posted.len() > 0 {
		started := d.posted.len() > len(d.batch)
		d.pop().cutOff(started)
	}
	for k := range d.queue.len() {
		(*d.queue.at(k)).bell.Heat()
	}
}

// killKeys returns once the peer can reach no memory here.
func (d *device) killKeys() {
	d.endServing()
	d.keys.Wait()
}

// buffer returns the registration of what was shared with i under id, if it is
// ready. The first call starts it.
func (d *device) buffer(i *importer, id uint32, region *shm.Region) *buffer {
	b := d.buffers[region]
	if b == nil && len(d.buffers) < maxBuffers && region.Retain() {
		b = &buffer{pin: d.pin(region, link.LocalWrite, i.bell), owner: i, id: id}
		d.buffers[region] = b
		region.Release()
	}
	if b == nil || !b.ready.Load() {
		return nil
	}
	return b
}

// sweep lets go of the buffers that their applications have, and of dead keys.
func (d *device) sweep() {
	for region, b := range d.buffers {
		if b.posted == 0 && (b.owner.ended || b.owner.port.Region(b.id) != region) {
			b.drop()
			delete(d.buffers, region)
		}
	}
	for id, p := range d.withdrawn {
		if p.isGone() {
			delete(d.withdrawn, id)
		}
	}
}
