package weft

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/barrier"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// giveUpTimeout bounds the wait for a place in a group to be freed.
const giveUpTimeout = 3 * time.Second

// JoinOptions are the options of [Client.Join].
type JoinOptions struct {
	_ extensible

	// Rank asks for a rank, as in new(3). Members that ask for none get the lowest
	// that are left, in order of arrival.
	Rank *int
	// Endpoint and Segment are this client's, for the others to find in
	// [Group.Members] and to reach with [Group.Dial] and [Group.Import].
	Endpoint *Endpoint
	Segment  *Segment
	// Allow must admit the other members, if they run as another user. It is for
	// the barrier only. See [Rule] for the default.
	Allow []Rule
}

// Join waits until size members, at most 1,024, have joined the group of that
// name in this client's namespace and are connected. The name is then free for
// another group.
//
// A size that differs from that of those who wait is [ErrMismatch], and a rank
// that one of them has asked for is [ErrNameTaken]. If ctx ends or the process
// dies before the group is full, its place is freed; after that, the others get a
// [MemberError].
func (c *Client) Join(ctx context.Context, name string, size int, options *JoinOptions) (*Group, error) {
	o := orZero(options)
	join, err := c.joinRequest(name, size, o)
	if err != nil {
		return nil, err
	}
	g := &Group{client: c, name: name, size: size, machine: barrier.New(size), done: make(chan struct{}), changed: make(chan struct{})}
	if err := g.listen(ctx, join.Member.Barrier, o.Allow); err != nil {
		return nil, err
	}
	if err := c.track(g); err != nil {
		return nil, err
	}
	roster, err := g.awaitRoster(ctx, join)
	if err == nil {
		err = g.connect(ctx, roster)
	}
	if err != nil {
		g.leave(noExitCode)
		return nil, err
	}
	return g, nil
}

func (c *Client) joinRequest(name string, size int, o JoinOptions) (*local.Join, error) {
	switch err := names.Check("group", name); {
	case err != nil:
		return nil, wrap(err, "")
	case size < 1:
		return nil, failure(fault.Invalid, "a group cannot have %d members: give a size of at least 1", size)
	case size > local.MaxGroupSize:
		return nil, failure(fault.Limit, "a group cannot have %d members: split it into groups of at most %d", size, local.MaxGroupSize)
	case o.Endpoint != nil && o.Endpoint.client != c, o.Segment != nil && o.Segment.client != c:
		return nil, failure(fault.Invalid, "the endpoint or segment is another client's: join with that client")
	}
	join := &local.Join{Size: uint32(size), Member: local.Member{Barrier: "weft-barrier-" + rand.Text()}}
	if o.Rank != nil {
		if err := checkRank(*o.Rank, size); err != nil {
			return nil, err
		}
		join.Rank = new(uint32(*o.Rank))
	}
	if o.Endpoint != nil {
		_, join.Member.Endpoint, _ = strings.Cut(o.Endpoint.Name(), "/")
	}
	if o.Segment != nil {
		_, join.Member.Segment, _ = strings.Cut(o.Segment.Name(), "/")
		join.Member.SegmentSize = o.Segment.Size()
	}
	return join, nil
}

// awaitRoster returns the roster from the controller or from the member below,
// whichever is first. The second way serves a member whose controller or agent
// failed just as the group formed.
func (g *Group) awaitRoster(ctx context.Context, join *local.Join) (*local.Roster, error) {
	asking, stop := context.WithCancel(ctx)
	defer stop()
	refused := make(chan error, 1)
	go func() {
		defer close(refused)
		var roster *local.Roster
		err := g.client.withAgent(asking, func(agent *agentConn) (err error) {
			roster, err = askToJoin(asking, agent, local.Request{Op: local.OpJoin, Target: local.Target{Name: g.name}, Join: join})
			return err
		})
		if err == nil {
			g.mu.Lock()
			err = g.adopt(roster)
			g.mu.Unlock()
		}
		if err != nil {
			refused <- err
		}
	}()
	select {
	case <-g.links.formed:
	case err := <-refused:
		if err != nil {
			return nil, wrap(err, "")
		}
	}
	return g.links.roster, nil
}

// askToJoin is agentConn.ask, except that it waits for a cancellation to be done.
func askToJoin(ctx context.Context, agent *agentConn, request local.Request) (*local.Roster, error) {
	answers := make(chan answer, 1)
	request.ID = agent.register(answers)
	agent.write(request)
	select {
	case ans := <-answers:
		reply, _, err := ans.result()
		return orZero(reply).Roster, err
	case <-agent.lost:
		return nil, errAgentLost
	case <-ctx.Done():
	}
	agent.write(local.Request{ID: request.ID, Op: local.OpCancel})
	select {
	case <-answers:
	case <-agent.lost:
	case <-time.After(giveUpTimeout):
	}
	return nil, ctx.Err()
}

// adopt takes the roster as the group's, unless it has one. The group is locked.
func (g *Group) adopt(roster *local.Roster) error {
	if g.links.roster != nil {
		return nil
	}
	self := g.links.endpoint.Name()
	rank := slices.IndexFunc(orZero(roster).Members, func(m local.Member) bool { return qualified(m.Node, m.Barrier) == self })
	if rank < 0 || len(roster.Members) != g.size || !g.links.belongTo(roster.ID) {
		return fault.New(fault.Corrupt, "the table of group %q is not that of the group that this member joined: join again", g.name)
	}
	for _, m := range roster.Members {
		g.members = append(g.members, Member{
			Node: m.Node, Endpoint: qualified(m.Node, m.Endpoint), Segment: qualified(m.Node, m.Segment), SegmentSize: m.SegmentSize,
		})
	}
	g.rank, g.links.roster = rank, roster
	close(g.links.formed)
	return nil
}

func qualified(node, name string) string {
	if name == "" {
		return ""
	}
	return node + "/" + name
}

// connect opens this member's links, and returns once all members have theirs.
//
// A member is watched by those that it sends to, but only once it has dialled
// them. So until the first barrier is over, its own links are watched too. The
// second barrier keeps anybody from leaving in good order before that.
func (g *Group) connect(ctx context.Context, roster *local.Roster) error {
	var dials sync.WaitGroup
	for round := range barrier.Rounds(g.size) {
		dials.Go(func() { g.dialAbove(ctx, roster, round) })
	}
	dials.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	return g.Barrier(ctx)
}

func (g *Group) dialAbove(ctx context.Context, roster *local.Roster, round int) {
	rank := barrier.Above(g.rank, round, g.size)
	lost := func(err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if finished, _ := g.machine.Finished(); finished == 0 && ctx.Err() == nil {
			g.lose(loss{rank: rank, exitCode: noExitCode, reason: err.Error()})
		}
	}
	channel, err := g.client.Dial(ctx, qualified(roster.Members[rank].Node, roster.Members[rank].Barrier), &DialOptions{Depth: groupLinkDepth})
	if err != nil {
		lost(err)
		return
	}
	hello := &Message{Type: groupHello, Words: appendWide([]uint32{uint32(g.rank), uint32(round)}, roster.ID)}
	if round == 0 {
		hello.Body, err = json.Marshal(roster)
	}
	if err == nil {
		err = channel.Call(ctx, hello, nil)
	}
	if err != nil {
		lost(err)
	}
	if err != nil || !g.keepLink(round, channel) {
		_ = channel.Close()
		return
	}
	go func() {
		<-channel.Done()
		lost(channel.Err())
	}()
}
