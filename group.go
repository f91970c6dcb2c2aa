package weft

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/barrier"
)

// Group is one member's part in a fixed set of processes, made by [Client.Join].
// It tells who the members are, and has their barrier: see [Group.Notify]. Once a
// member has gone it stays broken, and those who are left join a new one.
type Group struct {
	client *Client
	name   string
	size   int
	// rank and members do not change once Join has returned.
	rank    int
	members []Member
	// done is closed once a member has gone, this one included.
	done chan struct{}

	mu      sync.Mutex
	links   groupLinks
	machine *barrier.Machine
	// begun counts this member's notifies. The last awaits its wait if pending.
	begun   uint64
	pending bool
	// loss is the one that dooms the earliest barrier, or nil.
	loss *loss
	left bool
	// changed is closed and replaced when a wait may be over.
	changed chan struct{}
}

// Member is a row of a group's table.
type Member struct {
	_ keyed

	Node string
	// Endpoint and Segment are the "node/name" of what the member gave in its
	// [JoinOptions]. Each is empty if it gave none, or had not published it.
	Endpoint, Segment string
	SegmentSize       int64
}

// MemberError says that a member has left its group. It wraps an [Error] whose
// cause is [ErrPeerGone].
type MemberError struct {
	_ extensible

	Group string
	Rank  int
	Node  string
	// ExitCode is what the member gave to [Group.Exit]. It is -1 if the member
	// ended without that, or can no longer be reached.
	ExitCode int

	cause error
}

// Error names the member and says how it went.
func (e *MemberError) Error() string { return e.cause.Error() }

// Unwrap returns the [Error].
func (e *MemberError) Unwrap() error { return e.cause }

// Rank returns this member's rank, from 0 to Size()-1.
func (g *Group) Rank() int { return g.rank }

// Size returns how many members the group has.
func (g *Group) Size() int { return g.size }

// Members returns the table of all members, indexed by rank.
func (g *Group) Members() []Member { return slices.Clone(g.members) }

// Dial opens a new channel to the endpoint that a member joined with.
func (g *Group) Dial(ctx context.Context, rank int, options *DialOptions) (*Channel, error) {
	name, err := g.offered(rank, "endpoint", func(m Member) string { return m.Endpoint })
	if err != nil {
		return nil, err
	}
	return g.client.Dial(ctx, name, options)
}

// Import connects to the segment that a member joined with.
func (g *Group) Import(ctx context.Context, rank int, options *ImportOptions) (*Import, error) {
	name, err := g.offered(rank, "published segment", func(m Member) string { return m.Segment })
	if err != nil {
		return nil, err
	}
	return g.client.Import(ctx, name, options)
}

func (g *Group) offered(rank int, kind string, column func(Member) string) (string, error) {
	if err := checkRank(rank, g.size); err != nil {
		return "", err
	}
	name := column(g.members[rank])
	if name == "" {
		return "", failure(fault.NotFound, "member %d of group %q joined with no %s: give one in its JoinOptions", rank, g.name, kind)
	}
	return name, nil
}

func checkRank(rank, size int) error {
	if rank < 0 || rank >= size {
		return failure(fault.Invalid, "a group of %d has no rank %d: use 0 to %d", size, rank, size-1)
	}
	return nil
}

// Done is closed once any member has gone, this one included. Barriers that the
// member had finished still finish for the others.
func (g *Group) Done() <-chan struct{} { return g.done }

// Err returns nil until Done is closed. Then it returns a [MemberError], or
// [ErrClosed] if this member has left.
func (g *Group) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err()
}

func (g *Group) err() error {
	switch {
	case g.left:
		return failure(fault.Closed, "this member has left group %q", g.name)
	case g.loss == nil:
		return nil
	}
	l, node := g.loss, g.members[g.loss.rank].Node
	how := fmt.Sprintf("exited with code %d", l.exitCode)
	if l.exitCode == noExitCode {
		how = "has died or cannot be reached (" + l.reason + ")"
	}
	cause := wrap(fault.New(fault.PeerGone, "member %d of group %q %s: join a new group to go on", l.rank, g.name, how), node)
	return &MemberError{Group: g.name, Rank: l.rank, Node: node, ExitCode: l.exitCode, cause: cause}
}

// Exit leaves the group and tells the others a code from 0 to 255. It does not
// end the process, nor close the member's endpoint, segment, channels or imports.
// Only the first call counts.
func (g *Group) Exit(code int) error {
	if code < 0 || code > maxExitCode {
		return failure(fault.Invalid, "%d is no exit code: use 0 to %d", code, maxExitCode)
	}
	g.leave(code)
	return nil
}

// Close is Exit(0).
func (g *Group) Close() error { return g.Exit(0) }

func (g *Group) leave(code int) {
	g.mu.Lock()
	if g.left {
		g.mu.Unlock()
		return
	}
	g.left = true
	if code != noExitCode {
		g.links.sendToAll(&Message{Type: groupExit, Words: []uint32{uint32(code)}})
	}
	g.announce()
	g.mu.Unlock()
	g.links.close()
	g.client.untrack(g)
}

// announce wakes those who wait. The group is locked.
func (g *Group) announce() {
	if (g.left || g.loss != nil) && !isClosed(g.done) {
		close(g.done)
	}
	close(g.changed)
	g.changed = make(chan struct{})
}
