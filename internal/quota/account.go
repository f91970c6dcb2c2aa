package quota

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
)

// maxDelay is the longest that a request is held back to keep to the rate.
const maxDelay = 100 * time.Millisecond

// Account is one identity's view of a Ledger.
type Account struct {
	ledger *Ledger
	who    access.Identity
}

// Account returns who's account.
func (l *Ledger) Account(who access.Identity) Account { return Account{l, who} }

// Used returns what the identity holds.
func (a Account) Used() Amounts {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return a.ledger.usedBy(KeyOf(a.who))
}

// Take returns a hold on all of amounts, or a fault.Limit error and none.
func (a Account) Take(amounts Amounts) (*Hold, error) {
	h := &Hold{account: a}
	if err := h.Grow(amounts); err != nil {
		return nil, err
	}
	return h, nil
}

// Pace counts a request against the rate, and waits for its turn. If that is too
// far off it refuses, but just as slowly, so that a flood of refusals is cheap too.
func (a Account) Pace(ctx context.Context) error {
	l, key := a.ledger, KeyOf(a.who)
	limit := l.config.Each[Rate]
	l.mu.Lock()
	l.sweep()
	if l.paces[key] == nil {
		l.paces[key] = rate.NewLimiter(rate.Limit(limit), int(min(limit, math.MaxInt32)))
	}
	now := time.Now()
	turn := l.paces[key].ReserveN(now, 1)
	delay := turn.DelayFrom(now)
	if delay > maxDelay {
		turn.CancelAt(now)
	}
	l.mu.Unlock()
	if delay == 0 {
		return nil
	}
	select {
	case <-time.After(min(delay, maxDelay)):
	case <-ctx.Done():
		return ctx.Err()
	}
	if delay <= maxDelay {
		return nil
	}
	return l.refuse(a.who, Rate, fault.New(fault.Limit, "the rate quota of %v is %d requests a second: slow down, or raise %s", a.who, limit, flagText(Rate.Describe().Flag)))
}

// Hold is a part of what an identity holds. Its methods are safe for concurrent
// use. Amounts are never negative.
type Hold struct {
	account Account
	// The ledger's lock guards these.
	held     Amounts
	released bool
}

// Grow adds all of more to the hold, or returns a fault.Limit error and adds none.
// A hold that has been released stays empty.
func (h *Hold) Grow(more Amounts) error {
	l, who := h.account.ledger, h.account.who
	l.mu.Lock()
	r, refusal := l.check(who, more)
	if refusal == nil && !h.released {
		h.held.add(more, 1)
		l.book(KeyOf(who), more, 1)
	}
	l.mu.Unlock()
	if refusal != nil {
		return l.refuse(who, r, refusal)
	}
	return nil
}

// Shrink gives back less, as far as the hold has it.
func (h *Hold) Shrink(less Amounts) {
	l := h.account.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for r := range Resources {
		less[r] = min(less[r], h.held[r])
	}
	h.held.add(less, -1)
	l.book(KeyOf(h.account.who), less, -1)
}

// Release gives everything back. It may be called again, and on nil.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	l := h.account.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.book(KeyOf(h.account.who), h.held, -1)
	h.held, h.released = Amounts{}, true
}

type accountKey struct{}

// WithAccount returns a context that tells the gateway whom to charge.
func WithAccount(ctx context.Context, a Account) context.Context {
	return context.WithValue(ctx, accountKey{}, a)
}

// AccountOf returns what WithAccount set.
func AccountOf(ctx context.Context) Account { return ctx.Value(accountKey{}).(Account) }
