package peers

import (
	"context"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

// directGrace is how long a relayed link may only have won a race that the
// direct path is about to finish.
const directGrace = 500 * time.Millisecond

// Direct fails if the session of an epoch with another node goes through a relay.
// Otherwise it returns a channel that is closed when it next moves to one.
func (m *Manager) Direct(ctx context.Context, node string, epoch uint64) (relayed <-chan struct{}, err error) {
	for {
		m.mu.Lock()
		p := m.peers[node]
		if p == nil || p.current == nil || p.current.grant.Epoch != epoch {
			m.mu.Unlock()
			return nil, fault.New(fault.SessionEnded, "the session has ended: connect again").At(node)
		}
		via, since, crossed := p.current.via, p.current.crossedAt, p.current.crossed
		m.mu.Unlock()
		if via == "" {
			return crossed, nil
		}
		select {
		case <-crossed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Until(since.Add(directGrace))):
			return nil, fault.New(fault.Unreachable, "the only route is through relay %s, which NoRelay forbids: repair the direct path, or leave the option out", via).At(node)
		}
	}
}

// Neighbour reports whether another node is directly linked or, if there is no
// link to it now, whether it answers a direct dial. It starts no session.
func (m *Manager) Neighbour(ctx context.Context, node string) bool {
	if route, linked := m.Route(node); linked {
		return route.Via == ""
	}
	addresses, err := m.findAddresses(ctx, node)
	if err != nil || m.cfg.Membership.Admit(node) != nil {
		return false
	}
	c, err := m.connect(ctx, node, addresses)
	if err == nil {
		c.close()
	}
	return err == nil
}
