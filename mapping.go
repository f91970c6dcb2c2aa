package weft

import (
	"context"
	"os"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/local"
)

// Mapping is a segment's own memory, in an importer on the same host.
type Mapping struct {
	client *Client
	route  *route
}

// Map returns the segment's memory, with no copy. It fails with
// [ErrNotMappable] for a segment on another host, and for a reader of a segment
// that also has writers if it is in a pod, is root, or has the exporter's or the
// agent's uid. It waits only to follow a segment that has moved.
func (m *Import) Map(ctx context.Context) (*Mapping, error) {
	r, err := m.currentRoute(ctx, false)
	if err != nil {
		return nil, err
	}
	if r.served != nil {
		why := "it is on another host"
		if m.tether != nil {
			why = "it has writers, and this reader could turn a mapping into a writable one"
		}
		return nil, wrap(fault.New(fault.NotMappable, "segment %q cannot be mapped, because %s: use Get and Put", m.target.Name, why), m.node)
	}
	mapping := &Mapping{m.client, r}
	if err := m.client.track(mapping); err != nil {
		return nil, err
	}
	return mapping, nil
}

// Bytes returns the memory. It is safe to touch until Close, whatever the
// exporter does, but writing to a segment imported read-only is a fault.
func (m *Mapping) Bytes() []byte { return m.route.memory.Bytes() }

// Stale reports whether the memory has ceased to be the segment's, because the
// import has ended or the exporter has moved the segment. It then holds old
// contents or zeros. Ask after an access, to know that the access counted; map
// again to follow a move.
func (m *Mapping) Stale() bool { return !m.route.held() }

// Close ends the mapping. The import stays open.
func (m *Mapping) Close() error {
	m.client.untrack(m)
	return nil
}

func (r *route) mapMemory(memory, status *os.File, size int64) error {
	statusRegion, err := shm.Map(status, false)
	if err == nil {
		r.status, err = newStatusPage(statusRegion)
	}
	if err != nil {
		return err
	}
	if r.memory, err = shm.Map(memory, r.writable); err != nil {
		statusRegion.Release()
		return err
	}
	if r.memory.Size() != size || r.generation == 0 {
		r.close(nil)
		return fault.New(fault.Corrupt, "the exporter changed the segment's size or gave it no generation")
	}
	return nil
}

// current reports whether the mapped memory is the segment's.
func (r *route) current() bool { return r.status.generation.Load() == r.generation }

// held is current for after an access. If it is true, the access came wholly
// before any move, whose copy therefore has it.
func (r *route) held() bool {
	shm.Fence()
	return r.current()
}

// currentRoute returns a route that allows the access, following any move.
func (m *Import) currentRoute(ctx context.Context, write bool) (*route, error) {
	for {
		r, err := m.check(write)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil || r.served != nil || r.current() {
			return r, err
		}
		if err := m.follow(ctx, r); err != nil {
			return nil, wrap(err, m.node)
		}
	}
}

// follow replaces a route that is not current, or ends the import.
func (m *Import) follow(ctx context.Context, old *route) error {
	if err := m.following.enter(ctx); err != nil {
		return err
	}
	defer m.following.leave()
	if m.route.Load() != old || m.reason.Load() != nil {
		return nil
	}
	var grant *local.Grant
	var files []*os.File
	var err error
	if old.status.generation.Load() != local.StatusRevoked {
		grant, files, err = m.client.askImport(ctx, m.target)
	}
	switch {
	case grant != nil:
		if err := m.takeRoute(grant, files[0], files[1]); err != nil || grant.Generation != old.generation {
			return err
		}
		m.end(fault.New(fault.Corrupt, "the exporter's status page does not match its memory").At(m.node))
	case old.status.generation.Load() == local.StatusRevoked, fault.Has(err, fault.Permission):
		m.end(fault.New(fault.Revoked, "segment %q has been unpublished, or access to it revoked: ask its exporter", m.target.Name).At(m.node))
	case fault.Has(err, fault.Stale), fault.Has(err, fault.Revoked):
		m.end(fault.From(err))
	default:
		return err
	}
	return nil
}
