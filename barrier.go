package weft

import (
	"context"
	"strconv"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/barrier"
)

// BarrierName lets a group's members check that they are at the same barrier. It
// is [BarrierAnonymous], [BarrierMismatch], or a number made by [BarrierNamed].
type BarrierName uint64

const (
	// BarrierAnonymous agrees with any name.
	BarrierAnonymous BarrierName = 0
	// BarrierMismatch agrees with none, so one member can fail a barrier for all.
	BarrierMismatch BarrierName = 1
)

// BarrierNamed returns the name that is a number.
func BarrierNamed(number uint32) BarrierName { return BarrierName(barrier.Named(number)) }

// Number returns what [BarrierNamed] was given, and whether the name came from it.
func (n BarrierName) Number() (number uint32, named bool) { return barrier.Name(n).Number() }

// String returns the number, "anonymous", "mismatch" or "invalid".
func (n BarrierName) String() string {
	switch number, named := n.Number(); {
	case named:
		return strconv.FormatUint(uint64(number), 10)
	case n == BarrierAnonymous:
		return "anonymous"
	case n == BarrierMismatch:
		return "mismatch"
	default:
		return "invalid"
	}
}

func (n BarrierName) check() error {
	if !barrier.Name(n).Valid() {
		return failure(fault.Invalid, "%d is no barrier name: use BarrierNamed(%[1]d)", uint64(n))
	}
	return nil
}

// Barrier returns once every member has reached it. It is an anonymous
// [Group.Notify] and [Group.Wait]; if ctx ends first, go on with Wait.
func (g *Group) Barrier(ctx context.Context) error {
	err := g.Notify(BarrierAnonymous)
	if err == nil {
		_, err = g.Wait(ctx, BarrierAnonymous)
	}
	return err
}

// Notify says that this member has reached the next barrier, and never blocks.
// The barrier goes on in the background, with no need of the controller. A
// [Group.Wait] or [Group.TryWait] must see its end before the next Notify.
func (g *Group) Notify(name BarrierName) error {
	if err := name.check(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.left || g.machine.Doomed(g.begun):
		return g.err()
	case g.pending:
		return failure(fault.Misuse, "this member has notified already: call Wait or TryWait first")
	}
	g.begun++
	g.pending = true
	g.links.send(g.machine.Notify(barrier.Name(name)))
	return nil
}

// Wait returns once every member has notified, with the name that they agreed on:
// [BarrierAnonymous] if none gave one. If two gave different names or one gave
// [BarrierMismatch], it fails for all with [ErrMismatch], and the next barrier
// works. It also fails so, for this member alone, if name contradicts the agreed one.
//
// It fails with a [MemberError] if a member has gone without doing its part. If
// ctx ends first, the barrier can be waited for again.
func (g *Group) Wait(ctx context.Context, name BarrierName) (BarrierName, error) {
	for {
		agreed, changed, err := g.try(name)
		if changed == nil {
			return agreed, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return BarrierAnonymous, ctx.Err()
		}
	}
}

// TryWait is Wait without waiting. It fails with [ErrWouldBlock] until the barrier
// is over.
func (g *Group) TryWait(name BarrierName) (BarrierName, error) {
	agreed, changed, err := g.try(name)
	if changed != nil {
		err = errBarrierPending
	}
	return agreed, err
}

var errBarrierPending = failure(fault.WouldBlock, "the barrier is not over: try again, or use Wait")

// try returns the barrier's result, or else what to wait on.
func (g *Group) try(name BarrierName) (agreed BarrierName, changed <-chan struct{}, err error) {
	if err := name.check(); err != nil {
		return BarrierAnonymous, nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	finished, notified := g.machine.Finished()
	switch {
	case g.left || g.machine.Doomed(finished) && (finished < g.begun || !g.pending):
		return BarrierAnonymous, nil, g.err()
	case !g.pending:
		return BarrierAnonymous, nil, failure(fault.Misuse, "there is no barrier to wait for: call Notify first")
	case finished < g.begun:
		return BarrierAnonymous, g.changed, nil
	}
	g.pending = false
	switch {
	case notified == barrier.Mismatch:
		err = failure(fault.Mismatch, "members of group %q gave a barrier different names, or one flagged a mismatch", g.name)
	case barrier.Outcome(notified, barrier.Name(name)) == barrier.Mismatch:
		err = failure(fault.Mismatch, "group %q agreed on barrier %v, and this member waited on %v", g.name, BarrierName(notified), name)
	default:
		agreed = BarrierName(notified)
	}
	return agreed, nil, err
}
