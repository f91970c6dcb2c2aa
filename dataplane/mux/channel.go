package mux

import (
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
)

// batchBytes is how much one poll takes from a lane, unless one record is longer.
const batchBytes = 32 << 10

// A channel copies records between a port and the session, without looking into
// them. A lane's credit is the free cells of the ring at the far end, so what
// arrives always has its place, and a reader that stops holds up only its lane.
type channel struct {
	strand
	port *port.Port
	// Each lane is in one of these.
	outbound [port.Lanes]outboundLane
	inbound  [port.Lanes]inboundLane
}

// An outboundLane runs from the application to the peer.
type outboundLane struct {
	rx         *port.Rx
	depth      int    // of the far ring
	generation uint32 // how many times that has been resized
	credit     int    // cells that may be sent; below depth
	resizeTo   int    // a depth that the writer has moved to and the peer not yet
	drained    bool   // the last look found no record
}

// An inboundLane runs from the peer to the application.
type inboundLane struct {
	tx         *port.Tx
	depth      int
	generation uint32
	owed       int // cells received and not given back as credit; below depth
}

func (m *Mux) addChannel(id streamID, p *port.Port) {
	c := &channel{port: p}
	for lane := range port.Lanes {
		if depth := p.Geometry()[lane]; p.Side().Writes(lane) {
			c.inbound[lane] = inboundLane{tx: p.Tx(lane), depth: depth}
		} else {
			c.outbound[lane] = outboundLane{rx: p.Rx(lane), depth: depth, credit: depth - 1}
		}
	}
	m.add(id, c)
	p.Notify(c.bell.Ring)
}

func (c *channel) release(reason *fault.Error) { c.port.Discard(reason) }

func (c *channel) Poll() (worked bool) {
	if c.ended {
		return false
	}
	// Read first: all that was published before the port ended is then in sight.
	reason := c.port.Err()
	drained := true
	for lane := range port.Lanes {
		if l := &c.outbound[lane]; l.rx != nil {
			worked = c.forward(lane, l) || worked
			drained = drained && l.drained
		} else {
			worked = c.giveCredit(lane, &c.inbound[lane], reason != nil) || worked
		}
	}
	if reason != nil && drained {
		c.close(reason)
		return true
	}
	return worked
}

// Arm leaves alone a lane that waits for the peer or for room in the outbox.
func (c *channel) Arm() {
	if c.ended {
		return
	}
	for lane := range port.Lanes {
		if l := &c.outbound[lane]; l.rx != nil && (l.drained || !l.rx.Ready()) {
			l.rx.Arm()
		}
		// The sender stops only when owed three quarters of the ring. With under
		// half of it unread, giveCredit has a quarter to give without waiting.
		if l := &c.inbound[lane]; l.tx != nil && l.tx.Outstanding() >= l.depth/2 {
			l.tx.Arm()
		}
	}
}

// forward queues one frame of the lane's records.
func (c *channel) forward(lane port.Lane, l *outboundLane) bool {
	if l.resizeTo != 0 {
		return c.forwardResize(lane, l)
	}
	var frame []byte
	used := headerBytes
	for {
		kind, tag, body := l.rx.Peek()
		if l.drained = kind == ring.None; l.drained {
			break
		}
		if kind == port.Resized {
			l.resizeTo = int(tag)
			break
		}
		cells, size := ring.Cells(len(body)), recordHeaderBytes+len(body)
		if cells > l.credit {
			break
		}
		if frame == nil && c.admit(size) {
			frame = c.m.out.room(used + size)
			frame = frame[:min(len(frame), max(batchBytes, used+size))]
		}
		if used+size > len(frame) {
			break
		}
		putRecord(frame[used:], kind, tag, body)
		l.rx.Advance()
		l.credit -= cells
		used += size
	}
	if frame == nil {
		return l.resizeTo != 0
	}
	c.m.putHeader(frame, header{kind: frameRecords, lane: lane, stream: c.id, length: used - headerBytes})
	c.m.out.commit(used)
	if used <= smallBytes {
		c.sentSmall()
	}
	return true
}

func (c *channel) forwardResize(lane port.Lane, l *outboundLane) bool {
	if l.credit == 0 || !c.admit(resizeBytes) {
		return false
	}
	putResize(c.m.emit(header{kind: frameResize, lane: lane, stream: c.id, length: resizeBytes}), l.resizeTo)
	*l = outboundLane{rx: l.rx, depth: l.resizeTo, generation: l.generation + 1, credit: l.resizeTo - 1}
	return true
}

// giveCredit returns cells a quarter of the ring at a time. If the application
// has gone they are all free, or two closing ends could wait for each other.
func (c *channel) giveCredit(lane port.Lane, l *inboundLane, gone bool) bool {
	if l.owed < l.depth/4 {
		return false
	}
	freed := l.owed
	if !gone {
		freed -= l.tx.Outstanding()
		if l.tx.Broken() {
			c.port.Corrupt("its reader returned credit that it never had")
		}
	}
	if freed < l.depth/4 {
		return false
	}
	l.owed -= freed
	putCredit(c.m.emit(header{kind: frameCredit, lane: lane, stream: c.id, length: creditBytes}), freed, l.generation)
	return true
}

func (c *channel) handle(h header, payload []byte) bool {
	c.bell.Heat()
	in, out := &c.inbound[h.lane], &c.outbound[h.lane]
	switch {
	case h.kind == frameRecords && in.tx != nil:
		return c.deliver(in, payload)
	case h.kind == frameResize && in.tx != nil:
		return c.resize(in, payload)
	case h.kind == frameCredit && out.rx != nil:
		cells, generation, ok := parseCredit(payload)
		if generation == out.generation { // otherwise it crossed a resize
			out.credit += cells
		}
		return ok && out.credit < out.depth
	default:
		return false
	}
}

func (c *channel) deliver(l *inboundLane, records []byte) bool {
	gone := c.port.Err() != nil
	for len(records) > 0 {
		kind, tag, body := parseRecord(records)
		l.owed += ring.Cells(len(body))
		if kind == ring.None || l.owed >= l.depth || !gone && !l.tx.TryWrite(kind, tag, body) {
			return false
		}
		records = records[recordHeaderBytes+len(body):]
	}
	return true
}

func (c *channel) resize(l *inboundLane, payload []byte) bool {
	depth, ok := parseResize(payload)
	if !ok || l.owed+1 >= l.depth {
		return false
	}
	*l = inboundLane{tx: l.tx, depth: depth, generation: l.generation + 1}
	if c.port.Err() == nil {
		if err := l.tx.Resize(depth); err != nil {
			c.port.Close(fault.From(err))
		}
	}
	return true
}
