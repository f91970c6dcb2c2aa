package peers

import (
	"cmp"
	"context"
	"crypto/tls"
	"hash/crc32"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	pollInterval = time.Second
	// attachSilence is how long either end keeps an attachment that says nothing.
	attachSilence = 3 * pollInterval
	// pollNames names of the longest kind fit one message.
	pollNames = 15
	// maxRacedRelays bounds the relays that one session dials.
	maxRacedRelays = 3
)

// reach is what a relay has said of a peer, the most promising first.
type reach int8

const (
	reached reach = iota - 1
	unsaid
	unreached
)

// attachment keeps this agent within one relay's reach.
type attachment struct {
	stop context.CancelFunc
	// newPeers are to be asked about now. Those that do not fit wait for the next poll.
	newPeers chan string
}

// relayAddresses fails unless the configuration lets a node forward for this one.
func (m *Manager) relayAddresses(name string) ([]string, error) {
	for _, relay := range m.cfg.Membership.Relays() {
		if relay.Name == name {
			return relay.Addresses, m.cfg.Membership.Admit(name)
		}
	}
	return nil, fault.New(fault.Unreachable, "the configuration does not let %s forward for %s", name, m.node)
}

// reviewRelays keeps one attachment for each relay. m.mu is held.
func (m *Manager) reviewRelays() {
	for name, a := range m.relays {
		if _, err := m.relayAddresses(name); err != nil {
			a.stop()
			delete(m.relays, name)
		}
	}
	for _, relay := range m.cfg.Membership.Relays() {
		if m.relays[relay.Name] == nil && m.cfg.Membership.Admit(relay.Name) == nil {
			ctx, stop := context.WithCancel(m.ctx)
			a := &attachment{stop: stop, newPeers: make(chan string, pollNames)}
			m.relays[relay.Name] = a
			m.tasks.Go(func() { m.stayAttached(ctx, relay.Name, a) })
		}
	}
}

func (m *Manager) stayAttached(ctx context.Context, relay string, a *attachment) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: pollInterval}
	for {
		if c, err := m.greetRelay(ctx, relay, m.hello(weftv1.LinkPurpose_LINK_PURPOSE_ATTACH)); err == nil {
			since := time.Now()
			m.cfg.Log.Info("attached to relay", "relay", relay)
			err = m.runAttachment(ctx, c, a)
			m.cfg.Log.Info("detached from relay", "relay", relay, "error", err)
			m.noteReach(relay, m.sessionPeers(), unreached)
			if time.Since(since) > pollInterval {
				pauses.Reset()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

func (m *Manager) runAttachment(ctx context.Context, c *conn, a *attachment) error {
	both, ctx := errgroup.WithContext(ctx)
	defer c.closeWith(ctx)()
	both.Go(func() error { return m.poll(ctx, c, a) })
	both.Go(func() error {
		for {
			var news weftv1.RelayNews
			if err := cmp.Or(c.raw.SetDeadline(time.Now().Add(attachSilence)), c.receive(&news)); err != nil {
				return err
			}
			if news.GetTicket() != 0 && m.answers.TryAcquire(1) {
				m.tasks.Go(func() { m.answerCall(c.peer, news.GetTicket()) })
			}
			m.noteReach(c.peer, news.GetReached(), reached)
			m.noteReach(c.peer, news.GetUnreached(), unreached)
		}
	})
	return both.Wait()
}

// poll asks the relay about every peer, and about nobody if there is none.
func (m *Manager) poll(ctx context.Context, c *conn, a *attachment) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for peers := m.sessionPeers(); ; {
		n := min(len(peers), pollNames)
		if err := c.send(&weftv1.RelayPoll{Peers: peers[:n]}); err != nil {
			return err
		}
		if peers = peers[n:]; len(peers) > 0 {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case peer := <-a.newPeers:
			peers = []string{peer}
		case <-ticker.C:
			peers = m.sessionPeers()
		}
	}
}

func (m *Manager) sessionPeers() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, p := range m.peers {
		if p.current != nil {
			names = append(names, name)
		}
	}
	return names
}

func (m *Manager) noteReach(relay string, peers []string, said reach) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range peers {
		if p := m.peers[name]; p != nil && p.current != nil && p.current.reach[relay] != said {
			p.current.reach[relay] = said
			m.reroute(p)
		}
	}
}

func (m *Manager) reroute(p *peer) {
	m.step(p, session.Rerouted{Paths: m.paths(p.name, p.current.reach)})
}

// paths lists the ways to dial a peer. Among equally promising relays a hash
// decides, which spreads the pairs and is the same at both ends. m.mu is held.
func (m *Manager) paths(peer string, said map[string]reach) []session.Path {
	rdma := []session.Path{{Kind: session.RDMA}}
	switch m.cfg.Membership.RDMA() {
	case fabricconfig.RDMARequire:
		return rdma
	case fabricconfig.RDMAOff:
		rdma = nil
	case fabricconfig.RDMAPrefer:
	}
	paths := []session.Path{{Kind: session.TCP}}
	for relay := range m.relays {
		if relay != peer {
			paths = append(paths, session.Path{Kind: session.Relayed, Via: relay})
		}
	}
	lot := func(p session.Path) uint32 {
		return crc32.ChecksumIEEE([]byte(min(m.node, peer) + "/" + p.Via + "/" + max(m.node, peer)))
	}
	slices.SortFunc(paths[1:], func(a, b session.Path) int {
		return cmp.Or(cmp.Compare(said[a.Via], said[b.Via]), cmp.Compare(lot(a), lot(b)))
	})
	return append(rdma, paths[:min(len(paths), 1+maxRacedRelays)]...)
}

// greetRelay fails with fault.Unreachable only, as the fault is not the peer's.
func (m *Manager) greetRelay(ctx context.Context, relay string, hello *weftv1.LinkHello) (*conn, error) {
	addresses, err := m.relayAddresses(relay)
	var c *conn
	if err == nil {
		c, _, err = m.greet(ctx, relay, addresses, hello)
	}
	if err != nil {
		return nil, fault.New(fault.Unreachable, "relay %s: %s", relay, fault.From(err).Message)
	}
	return c, nil
}

// connectThrough returns a connection to a node whose keys the relay does not have.
func (m *Manager) connectThrough(ctx context.Context, node, relay string) (*conn, error) {
	hello := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_FORWARD)
	hello.Target = node
	outer, err := m.greetRelay(ctx, relay, hello)
	if err != nil {
		return nil, err
	}
	c, err := m.authenticate(ctx, outer.unwrap(), relay, tls.Client, m.clientTLS(node))
	if err != nil {
		return nil, fault.New(fault.Unreachable, "no handshake through %s: %v", relay, err)
	}
	return c, nil
}

// answerCall takes a connection that a relay forwards. It holds one of m.answers.
func (m *Manager) answerCall(relay string, ticket uint64) {
	release := releaser(m.answers)
	defer release()
	hello := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_ANSWER)
	hello.Ticket = ticket
	if outer, err := m.greetRelay(m.ctx, relay, hello); err == nil {
		m.warn(outer.raw.RemoteAddr(), m.accept(outer.unwrap(), relay, release))
	}
}
