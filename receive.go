package weft

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/weftfabric/weft/dataplane/wire"
)

// Recv returns the oldest message that matches, waiting for one if need be. Of
// several receives that match, the one that has waited longest gets it.
//
// It fails with [ErrMailboxFull] instead of hanging if it waits for half a second
// while unmatched messages block a sender, and none of them is received. It fails
// with [ErrPeerGone] or [ErrSessionEnded] if the body of its match was still with
// a sender who has gone.
func (e *Endpoint) Recv(ctx context.Context, match Match) (*Message, error) {
	return e.recvNew(ctx, match, true)
}

// TryRecv is Recv, but fails with [ErrWouldBlock] if no message matches now, or
// with [ErrMailboxFull] if a blocked sender may have one. It does wait for a long
// body to be fetched.
func (e *Endpoint) TryRecv(ctx context.Context, match Match) (*Message, error) {
	return e.recvNew(ctx, match, false)
}

func (e *Endpoint) recvNew(ctx context.Context, match Match, wait bool) (*Message, error) {
	m := new(Message)
	if err := e.recv(ctx, wanted{match: match, capacity: math.MaxUint64}, wait, m); err != nil {
		return nil, err
	}
	return m, nil
}

// RecvInto is Recv into the memory that m has: its body goes in the capacity of
// m.Body. If that is too small, RecvInto fails with [ErrShortBuffer] and leaves
// the message in place. It first releases a body that m has borrowed.
func (e *Endpoint) RecvInto(ctx context.Context, match Match, m *Message) error {
	m.Release()
	return e.recv(ctx, wanted{match: match, capacity: uint64(cap(m.Body))}, true, m)
}

// Envelope describes a message that is in the mailbox.
type Envelope struct {
	_ keyed

	Type uint32
	// Length is the body's, in bytes.
	Length int64
	From   *Peer
}

// Probe describes the message that Recv would return, and leaves it in place.
func (e *Endpoint) Probe(ctx context.Context, match Match) (Envelope, error) {
	_, probed, err := e.seek(ctx, wanted{match: match, probe: true}, true)
	return probed, err
}

// TryProbe is Probe, but fails with [ErrWouldBlock] if no message matches now.
func (e *Endpoint) TryProbe(match Match) (Envelope, error) {
	_, probed, err := e.seek(context.Background(), wanted{match: match, probe: true}, false)
	return probed, err
}

var receives = sync.Pool{New: func() any { return new(receive) }}

func (e *Endpoint) seek(ctx context.Context, w wanted, wait bool) (*letter, Envelope, error) {
	if !wait {
		e.poller.drive()
	}
	r := receives.Get().(*receive)
	r.wanted = w
	e.mailbox.seek(r, wait)
	if err := e.poller.await(ctx, &r.waiter); err != nil && e.mailbox.cancel(r) {
		r.err = err
	}
	l, probed, err := r.letter, r.probed, r.err
	r.letter, r.probed, r.err = nil, Envelope{}, nil
	receives.Put(r)
	return l, probed, err
}

// recv grows m.Body if w has the capacity for more.
func (e *Endpoint) recv(ctx context.Context, w wanted, wait bool, m *Message) error {
	for {
		l, _, err := e.seek(ctx, w, wait)
		if err != nil {
			return err
		}
		if l.pending && l.length > uint64(max(int64(cap(m.Body)), e.options.MaxBody)) {
			e.dropped.Add(1)
			l.refuse(bodyTooLarge(l.length, e.options.MaxBody))
			continue
		}
		if err := e.open(ctx, l, m); !errors.Is(err, errWithdrawn) {
			return err
		}
	}
}

var fetches = sync.Pool{New: func() any { return new(fetch) }}

// open moves a letter into m. If the context ends first, it puts the letter back.
func (e *Endpoint) open(ctx context.Context, l *letter, m *Message) error {
	body := l.Body
	if l.loan.region == nil {
		body = append(m.Body[:0], l.Body...)
	}
	if l.pending {
		f := fetches.Get().(*fetch)
		defer func() {
			f.body, f.err = nil, nil
			fetches.Put(f)
		}()
		l.from.startFetch(f, l, body)
		if err := e.poller.await(ctx, &f.waiter); err != nil && l.from.cancelFetch(f) {
			e.mailbox.post(l)
			return err
		}
		if f.err != nil {
			l.recycle()
			return f.err
		}
		body = f.body
	}
	if l.pending || l.flags&wire.Sync != 0 {
		l.from.conclude(l.id, nil)
	}
	words, own := append(m.Words[:0], l.Words...), m.Body
	*m = l.Message
	if m.Words, m.Body = words, body; m.loan.region != nil {
		m.loan.own, l.loan = own, loan{}
	}
	l.recycle()
	return nil
}
