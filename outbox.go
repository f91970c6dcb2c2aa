package weft

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
)

// outbox writes to a lane that carries replies or control, and never blocks:
// what does not fit waits here for the poller. That is bounded because an
// endpoint takes no request from a channel whose outbox is backed up, and a
// dialer has at most one parcel for each exchange.
type outbox struct {
	port *port.Port
	bell *doorbell.Bell
	// backedUp is true while parcels wait.
	backedUp atomic.Bool

	mu      sync.Mutex
	tx      *port.Tx
	parcels []parcel
}

// parcel is a record that waits, or with the kind Piece, the rest of a body.
type parcel struct {
	kind ring.Kind
	tag  uint64
	data []byte
}

// post sends a record made of head and body, and keeps neither.
func (o *outbox) post(kind ring.Kind, tag uint64, head, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.postLocked(kind, tag, head, body)
}

func (o *outbox) postLocked(kind ring.Kind, tag uint64, head, body []byte) {
	if len(o.parcels) == 0 {
		if record := o.tx.Reserve(len(head) + len(body)); record != nil {
			copy(record[copy(record, head):], body)
			o.tx.Commit(kind, tag, len(record))
			return
		}
	}
	o.hold(parcel{kind, tag, slices.Concat(head, body)})
}

// postMessage sends a message of any length, and does not keep its body.
func (o *outbox) postMessage(kind ring.Kind, tag uint64, e *wire.Envelope, body []byte) {
	var head [128]byte
	o.mu.Lock()
	defer o.mu.Unlock()
	if e.Bytes()+len(body) <= o.tx.MaxBody() {
		o.postLocked(kind, tag, e.Append(head[:0]), body)
		return
	}
	e.Flags |= wire.Streamed
	o.postLocked(kind, tag, e.Append(head[:0]), nil)
	if len(o.parcels) == 0 {
		body = o.writePieces(e.ID, body)
	}
	if len(body) > 0 {
		o.hold(parcel{wire.Piece, e.ID, slices.Clone(body)})
	}
}

// stream sends body in pieces. It keeps body until all is sent, or withdraw.
func (o *outbox) stream(transfer uint64, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hold(parcel{wire.Piece, transfer, body})
}

// withdraw drops what is left of a stream, and reports whether there was any.
func (o *outbox) withdraw(transfer uint64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	before := len(o.parcels)
	o.parcels = slices.DeleteFunc(o.parcels, func(p parcel) bool { return p.kind == wire.Piece && p.tag == transfer })
	return len(o.parcels) < before
}

func (o *outbox) hold(p parcel) {
	if o.port.Err() != nil {
		return
	}
	o.parcels = append(o.parcels, p)
	if !o.backedUp.Swap(true) {
		o.bell.Ring()
	}
}

// flush writes some of what waits, and reports whether it did.
func (o *outbox) flush() (worked bool) {
	if !o.backedUp.Load() {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	sent := 0
	if o.port.Err() != nil {
		sent = len(o.parcels)
	}
	for ; sent < len(o.parcels); sent++ {
		p := &o.parcels[sent]
		if p.kind != wire.Piece {
			if !o.tx.TryWrite(p.kind, p.tag, p.data) {
				break
			}
			continue
		}
		rest := o.writePieces(p.tag, p.data)
		worked = worked || len(rest) < len(p.data)
		if p.data = rest; len(rest) > 0 {
			break
		}
	}
	o.parcels = slices.Delete(o.parcels, 0, sent)
	o.backedUp.Store(len(o.parcels) > 0)
	return worked || sent > 0 || len(o.parcels) == 0
}

func (o *outbox) writePieces(transfer uint64, body []byte) (rest []byte) {
	for range pollBatch {
		n := min(len(body), o.tx.MaxBody())
		if n == 0 || !o.tx.TryWrite(wire.Piece, transfer, body[:n]) {
			break
		}
		body = body[n:]
	}
	return body
}

// arm asks for a ring when there is room for what waits.
func (o *outbox) arm() {
	if o.backedUp.Load() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.tx.Arm()
	}
}

// postIfShort sends an empty record, unless more wait than any honest peer causes.
func (o *outbox) postIfShort(kind ring.Kind, tag uint64) bool {
	const maxParcels = 1 << 16
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.parcels) >= maxParcels {
		return false
	}
	o.postLocked(kind, tag, nil, nil)
	return true
}

// linger flushes until nothing waits or the deadline has passed.
func (o *outbox) linger(deadline time.Time) {
	for o.backedUp.Load() && time.Now().Before(deadline) {
		if !o.flush() {
			time.Sleep(doorbell.Nap)
		}
	}
}
