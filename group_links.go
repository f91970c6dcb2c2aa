package weft

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/barrier"
	"github.com/weftfabric/weft/internal/local"
)

// The messages between members. They go to an endpoint that is the group's own,
// on one channel for each round of the barrier. A 64-bit value takes two words.
const (
	// groupHello is a call that opens a link. Words: the sender's rank, the round,
	// the group's id. In round 0 the body is the roster, as JSON.
	groupHello = iota + 1
	// groupRound is a round of a barrier. Words: its name so far.
	groupRound
	// groupExit ends a link. Words: the exit code.
	groupExit
	// groupLoss passes on a loss. Words: rank, exit code, barrier. Body: a fault.
	groupLoss
)

const (
	noExitCode  = -1
	maxExitCode = 255
	// groupLinkDepth holds all that can be unread on a link: two rounds, a few
	// losses and an exit. So no send has to wait.
	groupLinkDepth = 256
	maxRosterBytes = 4 << 20
)

// loss is the news that a member has gone.
type loss struct {
	rank, exitCode int
	reason         string
	// barrier is the first that fails for it.
	barrier uint64
}

func (l *loss) message() *Message {
	words := appendWide([]uint32{uint32(l.rank), uint32(l.exitCode)}, l.barrier)
	return &Message{Type: groupLoss, Words: words, Body: fault.New(fault.PeerGone, "%s", l.reason).Append(nil)}
}

// groupLinks are a member's connections. The group's lock guards them, and
// nothing changes them once the member has left.
type groupLinks struct {
	endpoint *Endpoint
	// id is the group's, or zero while it is not known.
	id uint64
	// formed is closed when roster is set.
	formed chan struct{}
	roster *local.Roster
	// above are the channels to other members, by round. One not yet open is nil.
	above []*Channel
	// below are the channels from other members that have said hello.
	below map[*Peer]groupSender
}

type groupSender struct{ rank, round int }

// belongTo reports whether id is the group's. The first that it sees is.
func (l *groupLinks) belongTo(id uint64) bool {
	if l.id == 0 {
		l.id = id
	}
	return l.id == id
}

func (l *groupLinks) send(sends []barrier.Send) {
	for _, s := range sends {
		sendOnLink(l.above[s.Round], &Message{Type: groupRound, Words: appendWide(nil, uint64(s.Name))})
	}
}

func (l *groupLinks) sendToAll(m *Message) {
	for _, channel := range l.above {
		sendOnLink(channel, m)
	}
}

// sendOnLink ignores a receiver that has gone: those above it report that. It
// ends a link that is full, so that no message goes missing unnoticed.
func sendOnLink(channel *Channel, m *Message) {
	if channel != nil && errors.Is(channel.TrySend(m), ErrWouldBlock) {
		_ = channel.Close()
	}
}

func (l *groupLinks) close() {
	for _, channel := range l.above {
		if channel != nil {
			_ = channel.Close()
		}
	}
	_ = l.endpoint.Close()
}

// listen publishes the group's endpoint.
func (g *Group) listen(ctx context.Context, name string, allow []Rule) error {
	endpoint, err := g.client.Listen(ctx, name, &ListenOptions{
		Allow: allow, MaxBody: maxRosterBytes, OnQueue: g.queueChanged,
		Handlers: map[uint8]Handler{groupHello: g.greet, groupRound: g.hear, groupExit: g.hear, groupLoss: g.hear},
	})
	if err != nil {
		return err
	}
	// The group closes its handles itself, after it has said goodbye.
	g.client.untrack(endpoint)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.links = groupLinks{
		endpoint: endpoint, formed: make(chan struct{}),
		above: make([]*Channel, barrier.Rounds(g.size)), below: make(map[*Peer]groupSender),
	}
	return nil
}

// keepLink takes over the channel of a round, unless the member has left.
func (g *Group) keepLink(round int, channel *Channel) bool {
	g.client.untrack(channel)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.left {
		return false
	}
	if g.links.above[round] = channel; g.loss != nil {
		sendOnLink(channel, g.loss.message())
	}
	return true
}

func (g *Group) greet(_ context.Context, r *Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.admit(&r.Message); err != nil {
		_ = r.Fail(err)
	}
}

func (g *Group) admit(hello *Message) error {
	w := hello.Words
	if len(w) != 4 || w[0] >= uint32(g.size) || w[1] >= uint32(len(g.links.above)) || !g.links.belongTo(wide(w[2:])) {
		return fmt.Errorf("it is in another group named %q", g.name)
	}
	sender := groupSender{rank: int(w[0]), round: int(w[1])}
	for _, known := range g.links.below {
		if known.round == sender.round {
			return fmt.Errorf("it has a link for round %d", sender.round)
		}
	}
	if sender.round == 0 && g.links.roster == nil {
		roster := new(local.Roster)
		if err := json.Unmarshal(hello.Body, roster); err != nil {
			return err
		}
		if err := g.adopt(roster); err != nil {
			return err
		}
	}
	g.links.below[hello.From] = sender
	return nil
}

// hear takes what follows a hello.
func (g *Group) hear(_ context.Context, r *Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sender, known := g.links.below[r.From]
	if !known || g.left {
		return
	}
	switch w := r.Words; {
	case r.Type == groupRound && len(w) == 2:
		before, _ := g.machine.Finished()
		sends, ok := g.machine.Receive(sender.round, barrier.Name(wide(w)))
		g.links.send(sends)
		if after, _ := g.machine.Finished(); after != before {
			g.announce()
		}
		if ok {
			return
		}
	case r.Type == groupExit && len(w) == 1 && w[0] <= maxExitCode:
		g.endLink(r.From, int(w[0]), "")
		return
	case r.Type == groupLoss && len(w) == 4 && w[0] < uint32(g.size):
		g.lose(loss{rank: int(w[0]), exitCode: int(int32(w[1])), barrier: wide(w[2:]), reason: fault.Parse(r.Body).Message})
		return
	}
	g.endLink(r.From, noExitCode, "it broke the barrier's protocol")
}

func (g *Group) queueChanged(event QueueEvent) error {
	if event.New == 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.endLink(event.From, noExitCode, fmt.Sprint(event.Err))
	}
	return nil
}

// endLink notes that nothing more will come from a member below.
func (g *Group) endLink(from *Peer, exitCode int, reason string) {
	if sender, known := g.links.below[from]; known {
		delete(g.links.below, from)
		g.lose(loss{rank: sender.rank, exitCode: exitCode, reason: reason, barrier: g.machine.Missing(sender.round)})
	}
}

// lose notes a loss and passes it on, before any wait can fail for it. So each
// member hears of the first loss ahead of the exits that it causes.
func (g *Group) lose(l loss) {
	if !g.left && g.machine.Doom(l.barrier) {
		g.loss = &l
		g.links.sendToAll(l.message())
		g.announce()
	}
}

func appendWide(words []uint32, value uint64) []uint32 {
	return append(words, uint32(value), uint32(value>>32))
}

func wide(words []uint32) uint64 { return uint64(words[0]) | uint64(words[1])<<32 }
