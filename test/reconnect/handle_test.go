package reconnect_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

// user holds a reconnecting import and channel to one owner.
type user struct {
	t       *testing.T
	ctx     context.Context
	memory  *weft.Reconnecting[*weft.Import]
	channel *weft.Reconnecting[*weft.Channel]
	// The counts of reconnects when expect last looked. One fault may add two, by
	// way of an owner whose agent has yet to notice its death.
	imports, dials uint64
}

func newUser(t *testing.T, node *fabrictest.Node, name string) *user {
	t.Helper()
	u, client := &user{t: t, ctx: fabrictest.Context(t)}, wefttest.Attach(t, node)
	var err error
	u.memory, err = client.ImportReconnecting(u.ctx, name, &weft.ImportOptions{Wait: true})
	must.OK(t, err)
	u.channel, err = client.DialReconnecting(u.ctx, name, &weft.DialOptions{Wait: true})
	must.OK(t, err)
	return u
}

// sight is what a user finds at the other end.
type sight struct {
	node        string
	mark        byte
	reconnected bool
}

// expect requires both handles to show want, and returns the owner's count of hangs.
func (u *user) expect(want sight) (hangs byte) {
	u.t.Helper()
	var imported, dialled sight
	must.OK(u.t, u.memory.Do(u.ctx, func(m *weft.Import, reconnects uint64) error {
		var mark [1]byte
		err := m.Get(u.ctx, mark[:], 0)
		imported, u.imports = sight{m.Node(), mark[0], reconnects > u.imports}, reconnects
		return err
	}))
	must.OK(u.t, u.channel.Do(u.ctx, func(c *weft.Channel, reconnects uint64) error {
		var reply weft.Message
		if err := c.Call(u.ctx, &weft.Message{Type: typeWho}, &reply); err != nil {
			return err
		}
		dialled, u.dials, hangs = sight{c.Node(), reply.Body[0], reconnects > u.dials}, reconnects, reply.Body[1]
		return nil
	}))
	if imported != want || dialled != want {
		u.t.Fatalf("the import shows %+v and the channel %+v, want %+v", imported, dialled, want)
	}
	return hangs
}

// interrupt causes a fault once the owner has a call in hand, and returns the
// call's error when both handles have ended.
func (u *user) interrupt(owner *fabrictest.Process, fault func()) error {
	u.t.Helper()
	result := make(chan error, 1)
	go func() {
		result <- u.channel.Do(u.ctx, func(c *weft.Channel, _ uint64) error { return c.Call(u.ctx, &weft.Message{Type: typeHang}, nil) })
	}()
	owner.Stdout.Expect(u.t, "hanging")
	must.OK(u.t, u.memory.Do(u.ctx, func(m *weft.Import, _ uint64) error {
		fault()
		fabrictest.Eventually(u.t, "the import to end", func() bool { return m.Err() != nil })
		return nil
	}))
	return <-result
}

func TestHandlesFollowAnOwnerThatRestartsAndMoves(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Shared()
	owner := startOwner(t, fabric.Node(1), "rover", "a")
	u := newUser(t, fabric.Node(1), "rover")
	u.expect(sight{"n1", 'a', false})
	for i, step := range []struct {
		to   int
		stop func(*testing.T, *fabrictest.Process)
	}{{1, kill}, {2, kill}, {2, kill}, {3, quit}, {1, kill}, {2, quit}} {
		err := u.interrupt(owner, func() { step.stop(t, owner) })
		if !wefttest.Fails(t, err, weft.ErrPeerGone).Uncertain {
			t.Errorf("a call that ran is said not to have: %v", err)
		}
		node, mark := fabric.Node(step.to), 'b'+byte(i)
		owner = startOwner(t, node, "rover", string(mark))
		if hangs := u.expect(sight{node.Name(), mark, true}); hangs != 0 {
			t.Fatalf("the interrupted call was repeated on the new owner %d times", hangs)
		}
	}
}

func quit(t *testing.T, p *fabrictest.Process) {
	must.OK(t, p.Stdin.Close())
	p.Succeed(t)
}

func TestHandlesOutliveEitherAgent(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{Nodes: 3})
	owner := startOwner(t, fabric.Node(1), "steady", "a")
	far, near := newUser(t, fabric.Node(2), "steady"), newUser(t, fabric.Node(1), "n1/steady")
	for i, victim := range []*fabrictest.Node{fabric.Node(1), fabric.Node(2)} {
		err := far.interrupt(owner, func() { victim.Restart(t) })
		if failure := wefttest.Fails(t, err, weft.ErrSessionEnded); !failure.Uncertain || failure.Node != victim.Name() {
			t.Errorf("the error should be uncertain and name %s: %v", victim.Name(), err)
		}
		if hangs := far.expect(sight{"n1", 'a', true}); int(hangs) != i+1 {
			t.Fatalf("%d interrupted calls ran %d times", i+1, hangs)
		}
		near.expect(sight{"n1", 'a', false})
	}

	// The whole host is lost, with no chance to withdraw its names.
	wefttest.Fails(t, far.interrupt(owner, func() { fabric.Node(1).Kill(); kill(t, owner) }), weft.ErrSessionEnded)
	startOwner(t, fabric.Node(3), "steady", "b")
	far.expect(sight{"n3", 'b', true})
}

func TestDoSaysWhyThereIsNoHandle(t *testing.T) {
	t.Parallel()
	ctx, owner, client := fabrictest.Context(t), wefttest.Attach(t, fabrictest.Shared().Node(1)), wefttest.Attach(t, fabrictest.Shared().Node(2))
	_, err := client.ImportReconnecting(ctx, "n1/fickle", nil)
	wefttest.Fails(t, err, weft.ErrNotFound)
	segment, err := owner.Export(ctx, "fickle", 8)
	must.OK(t, err)
	memory, err := client.ImportReconnecting(ctx, "n1/fickle", nil)
	must.OK(t, err)
	expect := func(cause error) (err error) {
		t.Helper()
		fabrictest.Eventually(t, "Do to give the expected result", func() bool {
			brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			ran := false
			err = memory.Do(brief, func(*weft.Import, uint64) error { ran = true; return nil })
			return errors.Is(err, cause) && ran == (cause == nil)
		})
		return err
	}

	must.OK(t, segment.Unpublish(ctx))
	if failure := wefttest.Fails(t, expect(weft.ErrNotFound), context.DeadlineExceeded); failure.Uncertain || failure.Node != "n1" {
		t.Errorf("the error should be certain and name n1: %v", &failure)
	}
	must.OK(t, segment.Publish(ctx, "fickle", "read:node=n1"))
	if err := expect(weft.ErrPermission); errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Do waited in spite of a refusal: %v", err)
	}
	must.OK(t, segment.Republish(ctx, "read:*"))
	must.OK(t, expect(nil))

	must.OK(t, segment.Close())
	_ = expect(weft.ErrNotFound)
	time.AfterFunc(10*time.Millisecond, func() { _ = client.Close() })
	wefttest.Fails(t, memory.Do(ctx, nil), weft.ErrClosed)
	must.OK(t, memory.Close())
}

func TestABufferOutlastsItsHandleUntilDoReturns(t *testing.T) {
	t.Parallel()
	owner := startOwner(t, fabrictest.Shared().Node(1), "buffered", "a")
	u := newUser(t, fabrictest.Shared().Node(2), "n1/buffered")
	var last *weft.Import
	must.OK(t, u.memory.Do(u.ctx, func(m *weft.Import, _ uint64) error {
		buffer, err := m.Alloc(64)
		must.OK(t, err)
		must.OK(t, m.Get(u.ctx, buffer.Bytes(), 0))
		quit(t, owner)
		<-m.Done()
		startOwner(t, fabrictest.Shared().Node(1), "buffered", "b")
		must.OK(t, u.memory.Do(u.ctx, func(next *weft.Import, _ uint64) error { last = next; return nil }))
		if got := buffer.Bytes()[0]; got != 'a' || last == m {
			t.Errorf("the buffer holds %q; replaced: %v", got, last != m)
		}
		return nil
	}))
	must.OK(t, u.memory.Close())
	wefttest.Fails(t, last.Err(), weft.ErrClosed)
}
