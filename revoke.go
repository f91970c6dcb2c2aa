package weft

import (
	"context"
	"errors"
	"os"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

// A mapping cannot be taken back from a process, so to revoke one the exporter
// leaves: it copies the segment to new memory and maps that at the same
// address. The steps are
//
//  1. freeze: the agent stops using the memory and handing it out
//  2. allocate, which is the last thing that can fail
//  3. change the status page, so that importers repeat what overlaps the copy
//  4. copy and map
//  5. publish the new memory, or unpublish

// Unpublish takes the name away and disconnects all importers, whose next
// operation fails with [ErrRevoked]. Once it returns, none of them can read new
// contents or change the memory, even one that is stopped or hostile.
//
// If an importer on this host could have mapped the segment, Unpublish copies it
// to new memory at the same address. The owner must not write to it meanwhile.
// Without room for the copy it fails with [ErrNoMemory] and changes nothing.
// It does not need the agent to be running.
func (s *Segment) Unpublish(ctx context.Context) error {
	return s.change(func(p *publication) error {
		agent := s.client.current()
		if agent != nil {
			if err := p.freeze(ctx, agent); errors.Is(err, errAgentLost) {
				agent = nil
			} else if err != nil {
				return err
			}
		}
		if p.mustMove(agent, access.List{}) {
			generation := p.status.generation.Load()
			if err := s.moveToFresh(func() { p.status.generation.Store(local.StatusRevoked) }); err != nil {
				p.status.generation.Store(generation)
				_ = p.thaw(ctx)
				return err
			}
		}
		s.withdraw(ctx, p)
		return nil
	})
}

// Revoked returns a channel that is closed when an admin revokes the segment. Its
// importers then fail with [ErrRevoked], and so do Republish and Rebind. But a
// hostile one on this host keeps its mapping, and the revocation stays pending,
// until the owner stops writing and calls [Segment.Unpublish] or [Segment.Close].
//
// After Unpublish the owner has its contents and may publish them again, and Revoked
// returns a new channel.
func (s *Segment) Revoked() <-chan struct{} { return *s.revoked.Load() }

// heedRevocation does all of a revocation but the move, which needs the owner.
func (p *publication) heedRevocation() {
	s := p.segment
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.published.Load() != p || p.revoked {
		return
	}
	p.revoked = true
	p.status.generation.Store(local.StatusRevoked)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutAll(local.RevokedByAdmin(p.target.Name))
	close(*s.revoked.Load())
}

// Republish replaces the rules. Importers lose the rights that the new ones do
// not grant, as firmly as by [Segment.Unpublish] and with the same copy; the
// others stay connected, though a [Mapping] of theirs goes stale if there is a copy.
// To gain a right, an importer imports again.
func (s *Segment) Republish(ctx context.Context, allow ...Rule) error {
	return s.change(func(p *publication) error {
		list, err := s.client.parseRules(allow)
		if err != nil {
			return err
		}
		return p.whileFrozen(ctx, func(agent *agentConn) error {
			if s.sealedAgainst(list) || p.mustMove(agent, list.List) {
				if err := s.moveToFresh(func() { p.leaveMemory(agent) }); err != nil {
					return err
				}
			}
			p.list = list
			p.cutRevoked()
			return nil
		})
	})
}

// Rebind gives the segment the memory of next, an unpublished segment of the
// same size, which it closes. Nothing is copied: [Segment.Bytes] keeps its
// address and shows what next held. Importers stay connected and see the new
// contents, though a [Mapping] of theirs goes stale. A get or put that overlaps
// the call may have part of its bytes in each memory.
func (s *Segment) Rebind(ctx context.Context, next *Segment) error {
	return s.change(func(p *publication) error {
		if next == nil || next == s || !next.mu.TryLock() {
			return errUnfitMemory
		}
		defer next.mu.Unlock()
		if next.file == nil || next.published.Load() != nil || next.Size() != s.Size() {
			return errUnfitMemory
		}
		if next.exposed || shm.WritesSealed(next.file) { // left so by an earlier Publish
			if err := next.moveToFresh(func() {}); err != nil {
				return err
			}
		}
		return p.whileFrozen(ctx, func(agent *agentConn) error {
			file, err := shm.Dup(next.file)
			if err != nil {
				return err
			}
			p.leaveMemory(agent)
			if err := s.adopt(file); err != nil {
				return err
			}
			next.destroy()
			return nil
		})
	})
}

var errUnfitMemory = fault.New(fault.Invalid, "the new memory must be another open, unpublished and idle segment of the same size")

// change runs one change to a published segment.
func (s *Segment) change(change func(*publication) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := s.published.Load(); {
	case s.file == nil:
		return wrap(errSegmentClosed, "")
	case p == nil:
		return failure(fault.Misuse, "the segment is not published: call Publish first")
	default:
		return wrap(change(p), "")
	}
}

func (p *publication) freeze(ctx context.Context, agent *agentConn) error {
	_, _, err := agent.ask(ctx, local.Request{Op: local.OpFreeze, Target: p.target, Publication: &local.Publication{ID: p.id}})
	if err != nil {
		_ = p.thaw(ctx)
	}
	return err
}

// thaw publishes the present state. If the agent is away, restore will.
func (p *publication) thaw(ctx context.Context) error {
	agent := p.segment.client.current()
	if agent == nil {
		return nil
	}
	switch err := p.announce(ctx, agent); {
	case errors.Is(err, errAgentLost):
		return nil
	case err != nil:
		return uncertain(err, "")
	default:
		return nil
	}
}

func (p *publication) whileFrozen(ctx context.Context, change func(*agentConn) error) error {
	if p.revoked {
		return fault.New(fault.Revoked, "an admin has revoked segment %q: call Unpublish first", p.target.Name)
	}
	return p.segment.client.withAgent(ctx, func(agent *agentConn) error {
		if err := p.freeze(ctx, agent); err != nil {
			return err
		}
		err := change(agent)
		if thawErr := p.thaw(ctx); err == nil {
			return thawErr
		}
		return err
	})
}

// mustMove reports whether a descriptor may be out that gives more than list
// does. The agent, which may be nil, has frozen the segment.
func (p *publication) mustMove(agent *agentConn, list access.List) bool {
	if agent == nil || agent != p.witness {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.holders {
		if list.Grants(h.identity) < h.right {
			return true
		}
	}
	return false
}

// leaveMemory tells importers that the memory is no longer the segment's.
func (p *publication) leaveMemory(agent *agentConn) {
	p.status.generation.Add(1)
	p.witness = agent
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.holders)
}

// cutRevoked disconnects the importers on this host that have no right left.
func (p *publication) cutRevoked() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tether, peer := range p.tethers {
		if peer != nil && p.list.Grants(*peer) == access.None {
			tether.Close(fault.New(fault.Revoked, "access to segment %q has been revoked: ask its exporter for a rule that admits %v", p.target.Name, *peer))
		}
	}
}

// sealedAgainst reports whether list has writers whom the memory cannot take.
func (s *Segment) sealedAgainst(list accessList) bool {
	return list.Has(access.Write) && shm.WritesSealed(s.file)
}

// moveToFresh copies the segment to new memory, calling begin once that cannot
// fail for want of room.
func (s *Segment) moveToFresh(begin func()) error {
	fresh, file, err := shm.Create("segment", s.Size())
	if err != nil {
		return err
	}
	defer fresh.Release()
	begin()
	copy(fresh.Bytes(), s.Bytes())
	return s.adopt(file)
}

// adopt takes over file and maps it in place of the segment's memory.
func (s *Segment) adopt(file *os.File) error {
	if err := s.region.Replace(file); err != nil {
		_ = file.Close()
		if p := s.published.Load(); p != nil {
			p.witness = nil // the old memory stays, and its holders are forgotten
		}
		return err
	}
	_ = s.file.Close()
	s.file, s.exposed = file, false
	if s.hugePages {
		_ = s.region.Collapse() // a revocation must not fail for want of them
	}
	return nil
}
