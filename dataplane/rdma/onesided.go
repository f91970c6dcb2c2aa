package rdma

import (
	"encoding/binary"
	"math"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// settleBytes is how much a batch moves between completions, so that its early
// operations finish while the later ones keep the device busy.
const settleBytes = 256 << 10

var (
	errKeyRefused = fault.New(fault.Revoked, "the peer's device refused the key: the memory was withdrawn, or the key does not grant this").Maybe()
	errNoAtomics  = fault.New(fault.Invalid, "the RDMA devices' atomics are not coherent with the CPU's: have the owner's agent do them")
)

// An operation is an Op that has been posted, as the requests first to last.
type operation struct {
	id, first, last uint64
	atomic          bool
	old             uint64
}

// opQueue follows operations from Post to Poll. Only reads and atomics are
// signaled. The acknowledgement of a write shows just that the peer's device has
// it, but the device answers a later read only once the write is in memory.
type opQueue struct {
	ops [opSlots]operation
	// Operations: polled <= done <= posted.
	polled, done, posted uint64
	// Requests: freed <= sent.
	freed, sent uint64
	// lastFetch is the latest read or atomic that is not known to be over, or 0.
	lastFetch uint64
	// fenced is set once a later request waits for lastFetch.
	fenced bool
	// refused is the request whose key the peer refused, or 0.
	refused uint64
}

func (q *opQueue) at(i uint64) *operation { return &q.ops[i%opSlots] }
func (q *opQueue) anyDone() bool          { return q.polled < q.done }
func (q *opQueue) inFlight() bool         { return q.done < q.posted }

// wordOf is where, after the outbound ring, a request puts the word it fetches.
func wordOf(request uint64) int { return int(request%opSlots) * wordBytes }

// retire notes that the requests up to this one have completed.
func (q *opQueue) retire(request uint64, words []byte) {
	for ; q.inFlight() && q.at(q.done).last <= request; q.done++ {
		if op := q.at(q.done); op.atomic {
			op.old = binary.NativeEndian.Uint64(words[wordOf(op.first):])
		}
	}
	if q.lastFetch <= request {
		q.lastFetch = 0
	}
}

func (c *conn) CoherentAtomics() bool { return c.atomics }

func (c *conn) Post(ops []link.Op) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.sendError()
	}
	q := &c.ops
	unsettled := 0
	for ; n < len(ops); n++ {
		op := &ops[n]
		var requests int
		if requests, err = c.check(op); err != nil || q.sent-q.freed+uint64(requests) >= opSlots { // one more may settle it
			break
		}
		posted := q.at(q.posted)
		*posted = operation{id: op.ID, first: q.sent + 1, atomic: op.Verb == link.FetchAdd || op.Verb == link.CompareSwap}
		q.posted++
		if posted.atomic {
			c.stageAtomic(op)
		} else {
			c.stageTransfer(op)
			unsettled += op.Length
		}
		posted.last = q.sent
		if posted.atomic || unsettled >= settleBytes {
			c.settle()
			unsettled = 0
		}
	}
	if n > 0 {
		c.settle()
		c.submit()
	}
	return n, err
}

// check returns how many requests op takes.
func (c *conn) check(op *link.Op) (int, error) {
	switch op.Verb {
	case link.FetchAdd, link.CompareSwap:
		if !c.atomics {
			return 0, errNoAtomics
		}
		if op.Remote.Addr%wordBytes != 0 {
			return 0, fault.New(fault.Invalid, "an atomic needs a word that is aligned to %d bytes", wordBytes)
		}
		return 1, nil
	case link.Read, link.Write:
	default:
		return 0, fault.New(fault.Invalid, "%d is no one-sided operation", op.Verb)
	}
	local, _ := op.Local.(*region)
	switch limit := min(link.MaxOpBytes, c.pieceBytes*(opSlots-1)); {
	case local == nil || local.owner != &c.regions || local.dead.Load():
		return 0, fault.New(fault.Invalid, "the local memory is not registered with this link")
	case op.Offset < 0 || op.Length < 0 || op.Length > len(local.memory)-op.Offset:
		return 0, fault.New(fault.Invalid, "%d bytes at %d lie outside the %d that are registered", op.Length, op.Offset, len(local.memory))
	case op.Length > limit:
		return 0, fault.New(fault.Invalid, "an operation on this link moves %d bytes at most, not %d: split it", limit, op.Length)
	case op.Remote.Addr > math.MaxUint64-uint64(op.Length):
		return 0, fault.New(fault.Invalid, "%d bytes at %#x run off the end of memory", op.Length, op.Remote.Addr)
	case op.Verb == link.Read && local.access&link.LocalWrite == 0:
		return 0, fault.New(fault.Invalid, "a read needs memory that is registered with LocalWrite")
	}
	return max(1, (op.Length+c.pieceBytes-1)/c.pieceBytes), nil
}

func (c *conn) stageTransfer(op *link.Op) {
	if op.Length == 0 {
		c.stageProbe()
	}
	local, _ := op.Local.(*region)
	for at := 0; at < op.Length; at += c.pieceBytes {
		length := min(c.pieceBytes, op.Length-at)
		r := verbs.SendRequest{
			Op: verbs.OpRead, Local: local.span(op.Offset+at, length),
			RemoteAddress: op.Remote.Addr + uint64(at), RemoteKey: op.Remote.Key,
		}
		if op.Verb == link.Write {
			r.Op, r.Flags = verbs.OpWrite, c.fence()
			if c.ops.lastFetch == 0 { // else a read may still be filling the source
				r.Flags = c.inline(length)
			}
		}
		c.stageOp(r)
	}
	if op.Verb == link.Read {
		c.ops.lastFetch, c.ops.fenced = c.ops.sent, false
	}
}

func (c *conn) stageAtomic(op *link.Op) {
	r := verbs.SendRequest{
		Op: verbs.OpFetchAdd, Local: c.nextWord(), Flags: c.fence(),
		RemoteAddress: op.Remote.Addr, RemoteKey: op.Remote.Key, CompareOrAdd: op.Operand,
	}
	if op.Verb == link.CompareSwap {
		r.Op, r.CompareOrAdd, r.Swap = verbs.OpCompareSwap, op.Compare, op.Operand
	}
	c.stageOp(r)
	c.ops.lastFetch, c.ops.fenced = c.ops.sent, false
}

// fence keeps a change to the peer's memory from overtaking an earlier read.
func (c *conn) fence() verbs.Flags {
	if c.ops.lastFetch == 0 || c.ops.fenced {
		return 0
	}
	c.ops.fenced = true
	return verbs.Fence
}

// settle has the latest operation raise a completion once it has taken effect.
func (c *conn) settle() {
	if c.batch[len(c.batch)-1].Op == verbs.OpWrite {
		c.stageProbe()
		c.ops.at(c.ops.posted - 1).last = c.ops.sent
	}
	c.batch[len(c.batch)-1].Flags |= verbs.Signaled
}

// stageProbe reads the word after the peer's ring. A read of no bytes would not
// do, as a device may answer that without touching memory.
func (c *conn) stageProbe() {
	c.stageOp(verbs.SendRequest{Op: verbs.OpRead, Local: c.nextWord(), RemoteAddress: c.peer.Addr + ringBytes, RemoteKey: c.peer.Key})
}

func (c *conn) nextWord() verbs.Span {
	return c.private.span(ringBytes+wordOf(c.ops.sent+1), wordBytes)
}

func (c *conn) stageOp(r verbs.SendRequest) {
	c.ops.sent++
	r.ID = idOp | c.ops.sent
	c.batch = append(c.batch, r)
}

func (c *conn) Poll(done []link.Completion) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := &c.ops
	if q.inFlight() {
		c.progress()
	}
	// Until the queue pair has stopped, an operation in flight still uses its memory.
	for ; n < len(done) && (q.anyDone() || q.inFlight() && c.halted); n++ {
		op := q.at(q.polled)
		done[n] = link.Completion{ID: op.id, Old: op.old}
		if !q.anyDone() {
			q.done++
			if done[n].Err = c.err; op.first <= q.refused && q.refused <= op.last {
				done[n].Err = errKeyRefused
			}
		}
		q.polled++
		q.freed = op.last
	}
	if n == 0 && q.polled == q.posted {
		return 0, c.sendError()
	}
	return n, nil
}
