package weft

import (
	"context"
	"slices"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// A lender counts the loans of a buffer, and the borrower counts their returns in
// the buffer's tally. So a return is one word, which nobody looks at until the
// lender asks. Only a lender that sleeps, or has closed the buffer, gets a record.

// Wait returns once no message borrows the buffer, because each has been
// released or its receiver has gone. One goroutine at a time may wait.
func (b *Buffer) Wait(ctx context.Context) error {
	if b.idle() {
		return nil
	}
	p := b.pool
	if p.port != nil && b.spinUntilIdle(ctx) {
		return nil
	}
	p.mu.Lock()
	b.returned.reset()
	b.awaited = true
	p.review(b)
	p.mu.Unlock()
	return p.poller.await(ctx, &b.returned)
}

func (b *Buffer) spinUntilIdle(ctx context.Context) bool {
	spinner := &b.returned.spinner
	spinner.Busy = b.pool.poller.busy
	defer spinner.Reset()
	for looks := 1; spinner.Spin() && (looks%contextLooks != 0 || ctx.Err() == nil); looks++ {
		if b.idle() {
			return true
		}
	}
	return false
}

// idle reports whether no loan is outstanding. The order of the loads matters: a
// later loan's return must not pass for an earlier one's, and a freed tally reads zero.
func (b *Buffer) idle() bool {
	return b.tally == nil || b.tally.Returned() >= b.lent.Load() || b.writtenOff.Load()
}

// lend is find, and counts a loan. It takes no lock if data lies in likely, which
// may be nil.
func (p *buffers) lend(likely *Buffer, data []byte) (b *Buffer, offset uint64) {
	found := false
	if b = likely; b != nil {
		offset, found = b.locate(data)
	}
	if !found {
		if b, offset = p.find(data); b == nil {
			return nil, 0
		}
	}
	// Close sets its flag and then reads the count, so one of the two gives way.
	if b.lent.Add(1); b.closed.Load() {
		b.giveBack()
		return nil, 0
	}
	return b, offset
}

// giveBack ends a loan that no receiver on this host has seen.
func (b *Buffer) giveBack() {
	if b.tally.Return() {
		b.pool.noteReturn(b.id)
	}
}

// noteReturn follows a return that the buffer's tally awaited.
func (p *buffers) noteReturn(id uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.all, func(b *Buffer) bool { return b.id == id }); i >= 0 {
		p.review(p.all[i])
	}
}

// writeOff ends every loan, once the channel has ended.
func (p *buffers) writeOff() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range slices.Clone(p.all) {
		b.writtenOff.Store(true)
		p.review(b)
	}
}

// review does what waits for the buffer to be idle, or else asks to hear of the
// next return. The pool is locked.
func (p *buffers) review(b *Buffer) {
	if !b.awaited {
		return
	}
	if !b.idle() {
		if b.tally.Await(); !b.idle() {
			return
		}
	}
	b.awaited = false
	if b.returned.finish(); b.closed.Load() {
		p.free(b)
	}
}

// loan is a received body that is the sender's memory.
type loan struct {
	region *shm.Region
	tally  *port.Tally
	id     uint32
	from   *inbound
	// own is the Body that the message had before.
	own []byte
}

// borrow returns a lent body and sets l to its loan, without retaining the region.
// It returns nil if there is no such body.
func (c *inbound) borrow(l *loan, at wire.Loan) []byte {
	if c.lastRegion == nil || c.lastRegionID != at.Region || c.lastRegion.Released() {
		if c.lastRegion, c.lastRegionID = c.port.Region(at.Region), at.Region; c.lastRegion == nil {
			return nil
		}
	}
	data, tally := port.SplitTally(c.lastRegion)
	if size := uint64(len(data)); at.Offset >= size || at.Length > size-at.Offset {
		return nil
	}
	l.region, l.tally, l.id, l.from = c.lastRegion, tally, at.Region, c
	return data[at.Offset:][:at.Length:at.Length]
}

// isLoan reports whether a record is a wire.Loan that borrow would find.
func (c *inbound) isLoan(kind ring.Kind, record []byte) bool {
	var found loan
	at, ok := wire.ParseLoan(record)
	return kind == wire.Message && ok && c.borrow(&found, at) != nil
}

func (l *loan) giveBack() {
	if l.tally.Return() {
		l.from.out.post(wire.Return, uint64(l.id), nil, nil)
	}
}

// end gives back a loan whose region was retained.
func (l *loan) end() {
	l.giveBack()
	l.region.Release()
}
