package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// group returns every member of a new group, by rank.
func (w *world) group(size int) []*weft.Group {
	w.Helper()
	name, members := uniqueName(), make([]*weft.Group, size)
	var joins errgroup.Group
	for rank := range size {
		client := w.attach(rank)
		joins.Go(func() (err error) {
			members[rank], err = client.Join(w.ctx, name, size, &weft.JoinOptions{Rank: &rank})
			return err
		})
	}
	w.ok(joins.Wait())
	return members
}

// lost requires an error that names a member and its exit code.
func (w *world) lost(err error, rank, code int) {
	w.Helper()
	node := w.placement.node(rank).Name()
	e, typed := errors.AsType[*weft.MemberError](err)
	if !typed || e.Rank != rank || e.ExitCode != code || e.Node != node || w.fails(err, weft.ErrPeerGone).Node != node {
		w.Fatalf("got error %v, want the exit of member %d on %s with code %d", err, rank, node, code)
	}
}

func TestTheBarrierTable(t *testing.T) {
	anonymous, named := weft.BarrierAnonymous, weft.BarrierNamed
	rows := []struct {
		name    string
		minSize int
		// One member notifies odd and the rest notify rest. Each waits on what it
		// notified, unless wait is set.
		odd, rest weft.BarrierName
		wait      *weft.BarrierName
		want      weft.BarrierName
	}{
		{"one flags a mismatch", 1, weft.BarrierMismatch, named(5), nil, weft.BarrierMismatch},
		{"all notify 0 and wait on 1", 1, named(0), named(0), new(named(1)), weft.BarrierMismatch},
		{"all notify anonymously and wait on 0", 1, anonymous, anonymous, new(named(0)), anonymous},
		{"one is anonymous and the rest name 77", 2, anonymous, named(77), nil, named(77)},
		{"one names 1 and the rest 0", 2, named(1), named(0), nil, weft.BarrierMismatch},
	}
	everywhere(t, func(w *world) {
		for _, size := range []int{1, 2, 3, 5, 8} {
			members := w.group(size)
			meet := func(what string, notify func(rank int) weft.BarrierName, wait *weft.BarrierName, want weft.BarrierName) {
				for rank, g := range members {
					w.ok(g.Notify(notify(rank)))
				}
				for rank, g := range members {
					name := notify(rank)
					if wait != nil {
						name = *wait
					}
					got, err := g.Wait(w.ctx, name)
					if errors.Is(err, weft.ErrMismatch) {
						got, err = weft.BarrierMismatch, nil
					}
					if got != want || err != nil {
						w.Fatalf("%s: member %d of %d got %v, %v; want %v", what, rank, size, got, err, want)
					}
				}
			}
			for _, row := range rows {
				for odd := 0; odd < size && size >= row.minSize; odd++ {
					meet(row.name, func(rank int) weft.BarrierName {
						if rank == odd {
							return row.odd
						}
						return row.rest
					}, row.wait, row.want)
					meet("the barrier after "+row.name, func(int) weft.BarrierName { return named(9) }, nil, named(9))
				}
			}
		}
	})
}

func TestABarrierWaitsForAllAndRunsBetweenItsHalves(t *testing.T) {
	everywhere(t, func(w *world) {
		members := w.group(5)
		first, last := members[0], members[4]
		_, err := first.TryWait(weft.BarrierAnonymous)
		w.fails(err, weft.ErrMisuse)
		w.fails(first.Notify(77), weft.ErrInvalid)
		for _, g := range members[:4] {
			w.ok(g.Notify(weft.BarrierAnonymous))
			_, err = g.TryWait(weft.BarrierAnonymous)
			w.fails(err, weft.ErrWouldBlock)
		}
		w.fails(first.Notify(weft.BarrierAnonymous), weft.ErrMisuse)
		ended, cancel := context.WithCancel(w.ctx)
		cancel()
		if _, err := first.Wait(ended, weft.BarrierAnonymous); !errors.Is(err, context.Canceled) {
			w.Fatalf("a cancelled wait gave %v", err)
		}
		w.ok(last.Barrier(w.ctx)) // while no other member is in any call
		fabrictest.Eventually(w, "a try to succeed", func() bool { _, err := first.TryWait(weft.BarrierAnonymous); return err == nil })
	})
}

func TestNoMemberPassesABarrierEarly(t *testing.T) {
	const size, barriers = 5, 50
	everywhere(t, func(w *world) {
		var arrivals atomic.Int64
		var all errgroup.Group
		for _, g := range w.group(size) {
			all.Go(func() error {
				defer g.Close() // while others are still in the last barrier
				for i := range int64(barriers) {
					arrivals.Add(1)
					if err := g.Barrier(w.ctx); err != nil {
						return err
					}
					if n := arrivals.Load(); n < size*(i+1) {
						return fmt.Errorf("barrier %d was over after %d arrivals", i, n)
					}
				}
				return nil
			})
		}
		w.ok(all.Wait())
	})
}

func TestAnExitFailsEveryOtherWait(t *testing.T) {
	everywhere(t, func(w *world) {
		members := w.group(8)
		others := slices.Delete(slices.Clone(members), 2, 3) // 5 and 7 have no link with 2
		for _, g := range others {
			w.ok(g.Err())
			w.ok(g.Notify(weft.BarrierAnonymous))
		}
		w.fails(members[2].Exit(-1), weft.ErrInvalid)
		w.ok(members[2].Exit(42))
		w.fails(members[2].Barrier(w.ctx), weft.ErrClosed)
		for _, g := range others {
			_, err := g.Wait(w.ctx, weft.BarrierAnonymous)
			w.lost(err, 2, 42)
			<-g.Done()
			w.lost(g.Err(), 2, 42)
			w.lost(g.Barrier(w.ctx), 2, 42)
			w.ok(g.Exit(1)) // which must not hide the first from the rest
		}
	})
}

func TestMembersReachEachOtherByRank(t *testing.T) {
	everywhere(t, func(w *world) {
		name, asked := uniqueName(), []*int{nil, new(0), nil}
		groups, want := make([]*weft.Group, 3), make([]weft.Member, 3)
		var joins errgroup.Group
		for i := range groups {
			client := w.attach(i)
			segment, err := client.Export(w.ctx, uniqueName(), int64(100+i))
			w.ok(err)
			endpoint, err := client.Listen(w.ctx, uniqueName(), nil)
			w.ok(err)
			for typ := range 256 { // the group needs none of them
				w.ok(endpoint.Handle(uint8(typ), func(_ context.Context, r *weft.Request) { _ = r.Reply(&weft.Message{Event: uint32(i)}) }))
			}
			want[i] = weft.Member{Node: client.Node(), Endpoint: endpoint.Name(), Segment: segment.Name(), SegmentSize: int64(100 + i)}
			joins.Go(func() (err error) {
				groups[i], err = client.Join(w.ctx, name, 3, &weft.JoinOptions{Rank: asked[i], Endpoint: endpoint, Segment: segment})
				return err
			})
		}
		w.ok(joins.Wait())
		if groups[1].Rank() != 0 || groups[0].Rank()*groups[2].Rank() != 2 {
			w.Fatalf("the ranks are %d, %d and %d", groups[0].Rank(), groups[1].Rank(), groups[2].Rank())
		}
		for _, g := range groups {
			for i, other := range groups {
				channel, err := g.Dial(w.ctx, other.Rank(), nil)
				w.ok(err)
				var reply weft.Message
				w.ok(channel.Call(w.ctx, &weft.Message{}, &reply))
				imported, err := g.Import(w.ctx, other.Rank(), nil)
				w.ok(err)
				if row := g.Members()[other.Rank()]; row != want[i] || reply.Event != uint32(i) || imported.Size() != row.SegmentSize {
					w.Fatalf("rank %d is %+v, answers as %d and has %d bytes; want %+v", other.Rank(), row, reply.Event, imported.Size(), want[i])
				}
			}
		}
	})
}

func TestJoinRefusesAndFreesPlaces(t *testing.T) {
	everywhere(t, func(w *world) {
		name, zero := uniqueName(), &weft.JoinOptions{Rank: new(0)}
		join := func(ctx context.Context, c *weft.Client, size int, o *weft.JoinOptions) error {
			_, err := c.Join(ctx, name, size, o)
			return err
		}
		// Of two that ask for one rank, one is refused and so the other waits.
		ctx, giveUp := context.WithCancel(w.ctx)
		defer giveUp()
		results := make(chan error, 2)
		for _, c := range []*weft.Client{w.owner, w.user} {
			go func() { results <- join(ctx, c, 2, zero) }()
		}
		w.fails(<-results, weft.ErrNameTaken)
		w.fails(join(w.ctx, w.user, 3, nil), weft.ErrMismatch)
		w.fails(join(w.ctx, w.user, 1, nil), weft.ErrMismatch)
		giveUp()
		if err := <-results; !errors.Is(err, context.Canceled) {
			w.Fatalf("giving up gave %v", err)
		}
		for range 3 { // the rank is free at once, and then the name
			wait := background(func() error { return join(w.ctx, w.owner, 2, nil) })
			w.ok(join(w.ctx, w.user, 2, zero))
			w.ok(wait())
		}
	})
}

func TestBadGroupArguments(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, _ := w.shared(8)
		for _, c := range []struct {
			name    string
			size    int
			options weft.JoinOptions
			cause   error
		}{
			{"a/b", 1, weft.JoinOptions{}, weft.ErrInvalid},
			{"g", 0, weft.JoinOptions{}, weft.ErrInvalid},
			{"g", 1025, weft.JoinOptions{}, weft.ErrLimit},
			{"g", 2, weft.JoinOptions{Rank: new(2)}, weft.ErrInvalid},
			{"g", 2, weft.JoinOptions{Rank: new(-1)}, weft.ErrInvalid},
			{"g", 1, weft.JoinOptions{Segment: segment}, weft.ErrInvalid},
			{"g", 1, weft.JoinOptions{Allow: []weft.Rule{"nonsense"}}, weft.ErrInvalid},
		} {
			_, err := w.user.Join(w.ctx, c.name, c.size, &c.options)
			w.fails(err, c.cause)
		}
		g := w.group(1)[0]
		_, err := g.Dial(w.ctx, 0, nil)
		w.fails(err, weft.ErrNotFound)
		_, err = g.Import(w.ctx, 1, nil)
		w.fails(err, weft.ErrInvalid)
	})
}

func TestJoinFailsForAllIfOneMemberAdmitsNobody(t *testing.T) {
	everywhere(t, func(w *world) {
		name := uniqueName()
		var waits []func() error
		for i := range 5 {
			client, options := w.attach(i), &weft.JoinOptions{}
			if i == 3 {
				options.Allow = []weft.Rule{"rw:node=elsewhere"}
			}
			waits = append(waits, background(func() error {
				_, err := client.Join(w.ctx, name, 5, options)
				return err
			}))
		}
		for _, wait := range waits {
			w.fails(wait(), weft.ErrPeerGone)
		}
	})
}
