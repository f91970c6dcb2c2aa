package host

import (
	"context"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

// Revocation is how far an admin's revocation of a segment has come.
type Revocation uint8

// The states. The zero value is a segment that is not revoked.
const (
	// RevocationPending lasts while an importer may have the memory mapped.
	RevocationPending Revocation = iota + 1
	RevocationDone
)

// chaseEvery is how often the owners of revoked segments are looked after.
const chaseEvery = time.Second

// Revoke stops serving the segment with the entry's namespace, name and id, and
// tells its owner. It reports Revoked even if the segment is revoked already or gone.
func (h *Host) Revoke(segment Entry) {
	if err := h.registry.revoke(segment); err != nil {
		h.config.Log.Error("a segment is revoked, but the state folder cannot record it", "namespace", segment.Namespace, "segment", segment.Name, "error", err)
	}
}

func (r *registry) revoke(segment Entry) (err error) {
	k := key{local.KindSegment, segment.Namespace, segment.Name}
	r.mu.Lock()
	defer r.mu.Unlock()
	owner, kept := r.keptFor(k)
	switch p, was := r.published[k], r.records[k]; {
	case p != nil && p.id == segment.ID:
		r.cutOff(p)
		segment = p.entry()
		err = r.keeper.keep(p.owner.id, k, p.record())
	case kept && was.isOf(segment.ID):
		segment.Revocation = RevocationPending
		if was.Revoked != nil {
			segment = *was.Revoked
		}
		r.records[k] = record{segment.ID, &segment}
		r.announce()
		err = r.keeper.keep(owner, k, r.records[k])
	default:
		segment.Revocation = RevocationDone
	}
	event := Event{Type: Revoked, Entry: segment}
	if err != nil {
		event.Type = Published // so the controller keeps its order, for the next agent
	}
	r.fabric.Report(event)
	return err
}

func (r *registry) cutOff(p *publication) {
	if p.revoked {
		return
	}
	p.revoked = true
	p.relaySignals()
	for served := range p.served {
		served.Revoke(r.revokedError(p.key))
	}
	r.announce()
	r.tellOwner(p)
}

func (r *registry) revokedError(k key) *fault.Error { return local.RevokedByAdmin(k.name).At(r.node) }

// tellOwner leaves it to chase if the owner's queue is full.
func (r *registry) tellOwner(p *publication) {
	if _, err := p.owner.notify(&local.Notice{Publication: p.id, Revoked: true}); err == nil {
		delete(r.untold, p)
	} else {
		r.untold[p] = struct{}{}
	}
}

func (p *publication) revocation() Revocation {
	switch {
	case !p.revoked:
		return 0
	case p.exposed:
		return RevocationPending
	default:
		return RevocationDone
	}
}

func (p *publication) record() record {
	if !p.revoked {
		return record{ID: p.id}
	}
	entry := p.entry()
	entry.Importers = 0
	return record{p.id, &entry}
}

// inherit gives a segment that is new to this agent what its owner, or the agent
// before, knows of it. It returns whether the segment is revoked.
func (r *registry) inherit(p *publication, wanted *local.Publication) (revoked bool) {
	p.exposed = wanted.Exposed
	if was, kept := r.records[p.key]; kept && was.isOf(p.id) {
		p.exposed = was.Revoked == nil || was.Revoked.Revocation == RevocationPending
		revoked = was.Revoked != nil
	}
	return revoked || wanted.Generation == local.StatusRevoked
}

// unkeep ends the wait for a kept name that is not coming back.
func (r *registry) unkeep(k key) {
	if entry := r.records[k].Revoked; entry != nil {
		entry.Revocation = RevocationDone
		r.fabric.Report(Event{Type: Unpublished, Entry: *entry})
	}
	delete(r.kept, k)
	delete(r.records, k)
}

// revokedWhileKept reports whether the caller may know that a name is revoked,
// though its owner has not come back.
func (r *registry) revokedWhileKept(k key, caller access.Identity) bool {
	return r.records[k].Revoked != nil && !k.foreignTo(caller)
}

// chase tells the owners that could not be told, and notices the death of those
// that have not come back since a restart, until ctx ends.
func (r *registry) chase(ctx context.Context) {
	ticker := time.NewTicker(chaseEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.mu.Lock()
		for p := range r.untold {
			r.tellOwner(p)
		}
		for k, was := range r.records {
			if was.Revoked != nil {
				r.keptFor(k)
			}
		}
		r.mu.Unlock()
	}
}
