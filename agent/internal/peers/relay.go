package peers

import (
	"errors"
	"io"
	"sync"
	"time"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxAttached bounds the agents that a relay reaches.
	maxAttached = 8192
	// A relay forwards maxForwards connections, of which one node may have asked
	// for maxForwardsPerCaller.
	maxForwards          = 4096
	maxForwardsPerCaller = 1024
	// callTimeout is how long a relay waits for the target to answer.
	callTimeout = time.Second
	// forwardLinger is how long one direction outlasts the other.
	forwardLinger = time.Second
)

// switchboard is an agent's work as a relay. It dials nobody: it calls a target
// over the connection that the target keeps attached, and the target dials in.
type switchboard struct {
	mu         sync.Mutex
	attached   map[string]*conn
	calls      map[uint64]*call // by ticket, until answered or given up
	lastTicket uint64
	forwards   int
	byCaller   map[string]int
}

// call is a request to forward.
type call struct {
	target string
	answer chan *conn // holds one
	done   chan struct{}
}

func isForRelay(purpose weftv1.LinkPurpose) bool {
	return purpose == weftv1.LinkPurpose_LINK_PURPOSE_ATTACH || purpose == weftv1.LinkPurpose_LINK_PURPOSE_FORWARD || purpose == weftv1.LinkPurpose_LINK_PURPOSE_ANSWER
}

func (m *Manager) serveAsRelay(c *conn, hello *weftv1.LinkHello) {
	switch purpose := hello.GetPurpose(); {
	case purpose == weftv1.LinkPurpose_LINK_PURPOSE_ATTACH:
		m.serveAttached(c)
	case purpose == weftv1.LinkPurpose_LINK_PURPOSE_FORWARD:
		m.forward(c, hello.GetTarget())
	case !m.switchboard.answer(c, hello.GetTicket()):
		m.refuse(c, weftv1.LinkRefusal_LINK_REFUSAL_UNREACHED)
	}
}

// serveAttached answers an agent's polls until it falls silent.
func (m *Manager) serveAttached(c *conn) {
	b := &m.switchboard
	// No call may come before the hello.
	if c.send(m.hello(weftv1.LinkPurpose_LINK_PURPOSE_ATTACH)) != nil || !b.attach(c) {
		return
	}
	defer b.detach(c)
	for {
		var poll weftv1.RelayPoll
		if c.raw.SetDeadline(time.Now().Add(attachSilence)) != nil || c.receive(&poll) != nil || c.send(b.reach(poll.GetPeers())) != nil {
			return
		}
	}
}

func (b *switchboard) attach(c *conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.attached[c.peer]; old != nil {
		old.close()
	} else if len(b.attached) >= maxAttached {
		return false
	}
	b.attached[c.peer] = c
	return true
}

func (b *switchboard) detach(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.attached[c.peer] == c {
		delete(b.attached, c.peer)
	}
}

func (b *switchboard) reach(nodes []string) *weftv1.RelayNews {
	b.mu.Lock()
	defer b.mu.Unlock()
	news := &weftv1.RelayNews{}
	for _, node := range nodes {
		if b.attached[node] != nil {
			news.Reached = append(news.Reached, node)
		} else {
			news.Unreached = append(news.Unreached, node)
		}
	}
	return news
}

// forward joins a caller to a target until either hangs up.
func (m *Manager) forward(caller *conn, target string) {
	if m.cfg.Membership.Admit(target) != nil {
		m.refuse(caller, weftv1.LinkRefusal_LINK_REFUSAL_NOT_ADMITTED)
		return
	}
	b, k := &m.switchboard, &call{target: target, answer: make(chan *conn, 1), done: make(chan struct{})}
	line, ticket, refusal := b.place(caller.peer, k)
	if line == nil {
		m.refuse(caller, refusal)
		return
	}
	defer b.hangUp(caller.peer, ticket, k)
	var callee *conn
	if line.send(&weftv1.RelayNews{Ticket: ticket}) == nil {
		select {
		case callee = <-k.answer:
		case <-time.After(callTimeout):
		case <-m.ctx.Done():
		}
	}
	if callee == nil || callee.send(m.hello(weftv1.LinkPurpose_LINK_PURPOSE_ANSWER)) != nil {
		m.refuse(caller, weftv1.LinkRefusal_LINK_REFUSAL_UNREACHED)
		return
	}
	err := caller.send(m.hello(weftv1.LinkPurpose_LINK_PURPOSE_FORWARD))
	if errors.Join(err, caller.raw.SetDeadline(time.Time{}), callee.raw.SetDeadline(time.Time{})) != nil {
		return
	}
	var back sync.WaitGroup
	back.Go(func() { pass(caller, callee) })
	pass(callee, caller)
	back.Wait()
}

// pass copies the ends' ciphertext one way, inside the kernel. However that
// ends, they find out by themselves, so errors do not matter.
func pass(to, from *conn) {
	_, _ = io.Copy(to.socket, from.socket)
	_ = to.socket.CloseWrite()
	limit := time.Now().Add(forwardLinger)
	_, _ = to.socket.SetDeadline(limit), from.socket.SetDeadline(limit)
}

// place returns the target's attachment and a ticket, after which hangUp must
// follow, or else a refusal.
func (b *switchboard) place(caller string, k *call) (*conn, uint64, weftv1.LinkRefusal) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.attached[k.target] == nil:
		return nil, 0, weftv1.LinkRefusal_LINK_REFUSAL_UNREACHED
	case b.forwards >= maxForwards || b.byCaller[caller] >= maxForwardsPerCaller:
		return nil, 0, weftv1.LinkRefusal_LINK_REFUSAL_BUSY
	}
	b.forwards++
	b.byCaller[caller]++
	b.lastTicket++
	b.calls[b.lastTicket] = k
	return b.attached[k.target], b.lastTicket, weftv1.LinkRefusal_LINK_REFUSAL_UNSPECIFIED
}

func (b *switchboard) hangUp(caller string, ticket uint64, k *call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.calls, ticket)
	b.forwards--
	if b.byCaller[caller]--; b.byCaller[caller] == 0 {
		delete(b.byCaller, caller)
	}
	close(k.done)
}

// answer lends c to the call with a ticket until that is over. It reports false
// if no such call waits for c's node.
func (b *switchboard) answer(c *conn, ticket uint64) bool {
	b.mu.Lock()
	k := b.calls[ticket]
	if k == nil || k.target != c.peer {
		b.mu.Unlock()
		return false
	}
	delete(b.calls, ticket)
	b.mu.Unlock()
	k.answer <- c
	<-k.done
	return true
}
