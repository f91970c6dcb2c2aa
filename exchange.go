package weft

import (
	"context"
	"slices"
	"sync"

	"github.com/weftfabric/weft/dataplane/wire"
)

// maxUnanswered is how many calls and requests a channel may have under way. It
// bounds what an endpoint can owe one channel, so there is always room for it.
const maxUnanswered = 256

// exchange is a sent message that is owed an answer. The channel's lock guards
// it while it is in Channel.exchanges.
type exchange struct {
	waiter
	exchangeState
}

type exchangeState struct {
	id  uint64
	how sending
	// offered is a body that waits to be pulled, and transfer its last pull.
	offered  []byte
	transfer uint64
	err      error
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (x *exchange) recycle() {
	x.exchangeState = exchangeState{}
	exchanges.Put(x)
}

// expect registers an exchange and returns its id. It returns the exchange too,
// unless nobody is to wait for it.
func (c *Channel) expect(how *sending, offered []byte) (*exchange, uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exchanges == nil {
		return nil, 0, c.Err()
	}
	c.lastID++
	x := exchanges.Get().(*exchange)
	x.exchangeState = exchangeState{id: c.lastID, how: *how, offered: offered}
	x.reset()
	c.exchanges[x.id] = x
	if how.unwaited {
		c.unwaited++
		return nil, c.lastID, nil
	}
	return x, c.lastID, nil
}

// finish waits for an exchange's result, and recycles it.
func (c *Channel) finish(ctx context.Context, x *exchange) error {
	if err := c.poller.await(ctx, &x.waiter); err != nil {
		c.mu.Lock()
		if !x.finished() {
			c.settle(x, uncertain(err, c.peer.Node))
		}
		c.mu.Unlock()
	}
	err := x.err
	x.recycle()
	return err
}

// settle ends an exchange, with the channel locked.
func (c *Channel) settle(x *exchange, err error) {
	delete(c.exchanges, x.id)
	c.stopStream(x)
	if x.how.takesSlot() {
		c.slots.leave()
	}
	if !x.how.unwaited {
		x.err = err
		x.finish()
		return
	}
	if x.how.loan != nil {
		x.how.loan.giveBack()
	}
	x.recycle()
	c.noteUnwaited(err)
	if c.unwaited--; c.unwaited == 0 {
		for _, flusher := range c.flushers {
			flusher.finish()
		}
	}
}

func (c *Channel) noteUnwaited(err error) {
	if c.unwaitedErr == nil {
		c.unwaitedErr = err
	}
}

// stopStream makes sure that the outbox is done with the exchange's body.
func (c *Channel) stopStream(x *exchange) {
	if x.transfer != 0 && c.out.withdraw(x.transfer) {
		c.abort(x.transfer)
	}
}

// abort tells the receiver that no more of a body will come. An honest one pulls
// each message once at a time, so only a hostile one could make these pile up.
func (c *Channel) abort(transfer uint64) {
	if !c.out.postIfShort(wire.Abort, transfer) {
		c.port.Corrupt("its receiver pulls and does not read")
	}
}

// Flush waits until every [Channel.Request] has been answered and its reply
// handled, and every loan to another host has been received. It returns the
// first of their failures since the last Flush.
func (c *Channel) Flush(ctx context.Context) error {
	if err := forbidInReplyHandler(ctx); err != nil {
		return err
	}
	flusher := new(waiter)
	flusher.reset()
	c.mu.Lock()
	if c.flushers = append(c.flushers, flusher); c.unwaited == 0 {
		flusher.finish()
	}
	c.mu.Unlock()
	err := c.poller.await(ctx, flusher)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushers = slices.DeleteFunc(c.flushers, func(w *waiter) bool { return w == flusher })
	if err == nil {
		err, c.unwaitedErr = c.unwaitedErr, nil
	}
	return err
}
