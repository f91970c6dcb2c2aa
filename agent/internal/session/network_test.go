package session

import (
	"slices"
	"time"
)

// What the driver and the mux allow.
const (
	dialTimeout  = 2 * time.Second
	silenceLimit = 700 * time.Millisecond
)

// network models connections, relays and the mux's use of a link.
type network struct {
	conns []*conn // indexed by ConnID
	// cut drops all packets from one node to another, and walled refuses the
	// connections that one opens to another.
	cut, walled [maxNodes][maxNodes]bool
	// rdmaCut is cut for RDMA, which has a network of its own.
	rdmaCut [maxNodes][maxNodes]bool
}

type conn struct {
	id      ConnID
	ends    [2]*end // the dialler first
	path    Path
	relay   *node
	attempt uint64
	epoch   uint64
	// number and grant are those under which each end adopted the connection.
	number           [2]uint64
	grant            [2]Grant
	answered, closed bool
	// revoked is true if a dead key has reset the link.
	revoked bool
}

func (c *conn) side(e *end) int {
	if e == c.ends[0] {
		return 0
	}
	return 1
}

// passes reports whether packets get from one node to another.
func (w *world) passes(from, relay, to *node) bool {
	if relay == nil {
		return !w.cut[from.id][to.id]
	}
	return relay.relay && !w.cut[from.id][relay.id] && !w.cut[relay.id][to.id]
}

// opens reports whether a dial would be let in. Both ends dial a relay.
func (w *world) opens(from, relay, to *node) bool {
	if relay == nil {
		return !w.walled[from.id][to.id]
	}
	return relay.relay && !w.walled[from.id][relay.id] && !w.walled[to.id][relay.id]
}

func (w *world) whole(a, relay, b *node) bool { return w.passes(a, relay, b) && w.passes(b, relay, a) }

func (w *world) rdmaWhole(a, b *node) bool { return !w.rdmaCut[a.id][b.id] && !w.rdmaCut[b.id][a.id] }

// carries reports whether the link that c has become gets packets to an end.
func (w *world) carries(c *conn, to *end) bool {
	if c.path.Kind == RDMA {
		return !w.rdmaCut[to.peer.id][to.node.id]
	}
	return w.passes(to.peer, c.relay, to.node)
}

// send has deliver run at the other end of c, unless the message is lost. It is
// for the handshake, which never goes over RDMA.
func (w *world) send(c *conn, from *end, deliver func(to *end)) {
	if to := c.ends[1-c.side(from)]; w.passes(from.node, c.relay, to.node) && !w.oneIn(30) {
		w.after(w.latency(), func() { deliver(to) })
	}
}

// sendOnLink is send for what follows the handshake.
func (w *world) sendOnLink(c *conn, from *end, deliver func(to *end)) {
	if to := c.ends[1-c.side(from)]; w.carries(c, to) && !w.oneIn(30) {
		w.after(w.latency(), func() { deliver(to) })
	}
}

func (w *world) dial(e *end, d Dial) {
	c := &conn{id: ConnID(len(w.conns)), ends: [2]*end{e, e.opposite()}, path: d.Path, attempt: d.Attempt, epoch: d.Hello.Epoch}
	if d.Path.Kind == Relayed {
		c.relay = w.nodes[slices.Index(nodeNames[:], d.Path.Via)]
	}
	if !w.opens(e.node, c.relay, e.peer) {
		w.after(w.latency(), func() { w.failDial(c, 0) })
		return
	}
	if d.Path.Kind == RDMA && !w.rdmaWhole(e.node, e.peer) {
		w.after(silenceLimit, func() { w.failDial(c, 0) })
		return
	}
	w.after(dialTimeout, func() { w.failDial(c, 0) })
	if w.whole(e.node, c.relay, e.peer) {
		w.conns = append(w.conns, c)
		w.send(c, e, func(to *end) {
			if d.Hello.Epoch < to.grant.Epoch {
				w.tally.staleHellos++
			}
			w.step(to, Offered{c.id, d.Hello, c.path, 0})
		})
	}
}

func (w *world) failDial(c *conn, verdict Verdict) {
	if !c.answered {
		c.answered = true
		w.reset(c)
		w.step(c.ends[0], DialFailed{c.epoch, c.attempt, verdict, errNoAnswer})
	}
}

func (w *world) reject(e *end, c *conn, verdict Verdict) {
	if c.side(e) == 1 {
		w.send(c, e, func(*end) { w.failDial(c, verdict) })
	}
	w.reset(c)
}

// answer sends the listener's hello and then, in order, whatever follows it.
func (w *world) answer(e *end, c *conn, hello Hello, follows ...Event) {
	w.send(c, e, func(to *end) {
		if c.side(e) == 1 {
			if c.answered {
				return
			}
			c.answered = true
			w.step(to, Offered{c.id, hello, c.path, c.attempt})
		}
		for _, event := range follows {
			w.step(to, event)
		}
	})
}

func (w *world) adopt(e *end, c *conn, a Adopt) {
	side := c.side(e)
	if old := e.link; old != nil && a.Number <= old.number[old.side(e)] {
		w.fail("stale message applied: %v adopted link %d after link %d", e, a.Number, old.number[old.side(e)])
	} else if old != nil {
		w.reset(old)
	}
	e.link, c.number[side], c.grant[side] = c, a.Number, e.grant
	if e.m.leads() {
		w.answer(e, c, a.Hello, Chosen{c.id, c.epoch, a.Number, c.path})
	}
	w.after(silenceLimit, func() {
		if e.lastUp != c {
			w.lose(e, c)
		}
	})
	if c.number[1-side] != 0 {
		w.speak(c, c.ends[0])
		w.speak(c, c.ends[1])
	}
}

// speak sends a message of the session. The first to arrive brings the link up.
func (w *world) speak(c *conn, from *end) {
	sent := c.grant[c.side(from)]
	w.sendOnLink(c, from, func(to *end) {
		if to.dead || to.link != c || c.closed && to.lastUp != c {
			return
		}
		w.tally.applied++
		if to.m.live.linked() && !w.policy.allows(c.path.Kind) {
			w.fail("forbidden path: %v took a message %v", to, c.path)
		}
		if to.grant.Epoch != sent.Epoch || to.grant.Local != sent.Remote || to.grant.Remote != sent.Local {
			w.fail("stale message applied: %v, in %+v, took a message of %+v", to, to.grant, sent)
		}
		if before := to.lastUp; before != c {
			w.count(before, c)
			to.lastUp = c
			w.step(to, LinkUp{to.grant.Epoch, c.number[c.side(to)]})
			w.listen(c)
		}
	})
}

func (w *world) count(before, c *conn) {
	switch {
	case before == nil && c.relay != nil:
		w.tally.relayedStarts++
	case before == nil:
	case c.path.Kind == RDMA && before.path.Kind != RDMA:
		w.tally.movesToRDMA++
	case c.path.Kind != RDMA && before.path.Kind == RDMA:
		w.tally.movesFromRDMA++
	case c.path.Kind > before.path.Kind:
		w.tally.moves++
	case c.path.Kind < before.path.Kind:
		w.tally.movesBack++
	}
}

// listen has each end of a link give it up if it hears nothing for too long.
func (w *world) listen(c *conn) {
	for _, e := range c.ends {
		if e.link == c && !w.carries(c, e) {
			w.after(silenceLimit, func() {
				if !w.carries(c, e) {
					w.lose(e, c)
				}
			})
		}
	}
}

func (w *world) lose(e *end, c *conn) {
	w.reset(c)
	if side := c.side(e); e.link == c {
		down := LinkDown{c.grant[side].Epoch, c.number[side], "lost"}
		if c.revoked && !w.oneIn(4) {
			w.step(e, LinkReset(down))
		} else {
			w.step(e, down)
		}
	}
}

// reset closes c. An end hears of that soon, or else notices the silence.
func (w *world) reset(c *conn) {
	if c.closed {
		return
	}
	c.closed = true
	for side, e := range c.ends {
		if c.number[side] != 0 {
			wait := min(w.latency(), silenceLimit)
			if !w.carries(c, e) {
				wait = silenceLimit
			}
			w.after(wait, func() { w.lose(e, c) })
		}
	}
}

// hangUp says goodbye on a session's link, and closes it.
func (w *world) hangUp(e *end) {
	if c, epoch := e.link, e.grant.Epoch; c != nil {
		w.sendOnLink(c, e, func(to *end) {
			if to.link == c {
				w.step(to, Ended{epoch, errEnded, ByController})
			}
		})
		w.reset(c)
	}
}
