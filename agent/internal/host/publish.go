package host

import (
	"os"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// publicationCost is what the agent holds for a name. mem is nil for an endpoint.
func publicationCost(allow []string, mem *memory) quota.Amounts {
	cost := quota.Amounts{quota.Names: 1}
	for _, rule := range allow {
		cost[quota.Memory] += int64(len(rule))
	}
	if mem != nil {
		// The memory, the status page and the tether.
		cost[quota.Descriptors], cost[quota.Mappings], cost[quota.Mapped] = 3, 1, mem.region.Size()
		if mem.readOnly != nil {
			cost[quota.Descriptors]++
		}
	}
	return cost
}

// charge makes cost the publication's. Only what it adds must fit, so an owner at
// its quota can still revoke.
func (p *publication) charge(cost quota.Amounts) error {
	var more, less quota.Amounts
	for r := range quota.Resources {
		more[r], less[r] = max(0, cost[r]-p.cost[r]), max(0, p.cost[r]-cost[r])
	}
	if err := p.hold.Grow(more); err != nil {
		return err
	}
	p.hold.Shrink(less)
	p.cost = cost
	return nil
}

// publish makes or updates a publication, and takes over the files. For a new
// segment it returns the exporter's end of the agent's tether.
func (r *registry) publish(c *client, request *local.Request, files []*os.File) (tether *os.File, err error) {
	var mem *memory
	defer func() {
		if err != nil && mem != nil {
			mem.close()
		} else if mem == nil {
			port.CloseFiles(files)
		}
	}()
	k, err := c.ownKey(request.Target)
	if err != nil {
		return nil, err
	}
	wanted := request.Publication
	if wanted == nil || wanted.ID == 0 {
		return nil, fault.New(fault.Invalid, "a publish needs a publication with a random id")
	}
	list, err := access.Parse(wanted.Allow, c.identity)
	if err != nil {
		return nil, err
	}
	if k.kind == local.KindSegment {
		if mem, err = openMemory(files, wanted.Generation, list); err != nil {
			return nil, err
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	p, cost := c.published[k], publicationCost(wanted.Allow, mem)
	isNew := p == nil || p.id != wanted.ID
	if isNew {
		p = &publication{key: k, id: wanted.ID, owner: c, circuit: request.Circuit, cost: cost, allow: wanted.Allow, memory: mem}
		p.revoked = mem != nil && r.inherit(p, wanted)
		if p.hold, err = c.account.Take(cost); err != nil {
			return nil, err
		}
		if tether, err = r.add(p); err != nil {
			p.hold.Release()
			return nil, err
		}
	} else if err := p.charge(cost); err != nil {
		return nil, err
	}
	p.allow, p.list = wanted.Allow, list
	if mem != nil && !isNew {
		p.exposed = p.exposed && mem.sameAs(p.memory)
		p.serve(mem)
	}
	if isNew && p.revoked {
		r.tellOwner(p)
	}
	r.announce()
	r.report(Published, p, access.Identity{})
	return tether, nil
}

// owns reports whether a request to publish is for a publication that c has.
func (r *registry) owns(c *client, request *local.Request) bool {
	k, err := c.ownKey(request.Target)
	r.mu.Lock()
	defer r.mu.Unlock()
	p := c.published[k]
	return err == nil && p != nil && request.Publication != nil && p.id == request.Publication.ID
}

// add gives a new publication its name.
func (r *registry) add(p *publication) (tether *os.File, err error) {
	k, c := p.key, p.owner
	if keptFor, kept := r.keptFor(k); r.published[k] != nil || kept && keptFor != c.id {
		return nil, fault.New(fault.NameTaken, "%s %q is taken: choose another name, or stop its owner", k.kind, k.name).At(r.node)
	}
	if err := r.keeper.keep(c.id, k, p.record()); err != nil {
		return nil, fault.New(fault.Internal, "the agent cannot write to its state folder: %v", err).At(r.node)
	}
	if k.kind == local.KindSegment {
		if tether, err = r.tie(p); err != nil {
			if _, kept := r.kept[k]; !kept {
				r.keeper.free(c.id, k)
			}
			return nil, err
		}
	}
	delete(r.kept, k)
	delete(r.records, k)
	r.published[k], c.published[k] = p, p
	return tether, nil
}

// tie starts passing the exporter's signals to importers on other hosts.
func (r *registry) tie(p *publication) (*os.File, error) {
	mine, theirs, err := port.SocketPair()
	if err != nil {
		return nil, err
	}
	if p.tether, err = port.NewTether(mine); err != nil {
		_ = theirs.Close()
		return nil, err
	}
	p.served = make(map[*mux.Served]*importer)
	relay := func(uint64) {
		r.mu.Lock()
		defer r.mu.Unlock()
		p.relaySignals()
	}
	go func() { _ = p.tether.Run(relay) }() // the client's own socket tells of its death
	return theirs, nil
}

// relaySignals gives importers on other hosts the signals that they lack. It
// counts by the status page, since the tether keeps no order with connects and
// revocations.
func (p *publication) relaySignals() {
	if len(p.served) == 0 {
		return
	}
	total := p.memory.signals()
	for served, importer := range p.served {
		// The others have a tether of their own.
		if importer.identity.Node != p.owner.identity.Node && total > importer.signals {
			served.Signal(total - importer.signals)
			importer.signals = total
		}
	}
}

// serve brings the served importers in line with the access list and mem.
func (p *publication) serve(mem *memory) {
	p.relaySignals()
	for served, importer := range p.served {
		importer.right = min(importer.right, p.list.Grants(importer.identity))
		if importer.right == access.None {
			served.Revoke(fault.New(fault.Revoked, "access to segment %q has been revoked: ask its exporter for a rule that admits %v", p.key.name, importer.identity).At(p.owner.identity.Node))
		} else {
			served.Serve(mem.region, importer.right == access.Write)
		}
	}
	p.memory.close()
	p.memory, p.frozen = mem, false
}

// freeze and unpublish do nothing to a name that the client does not have: it
// may not have published it again since the agent restarted.
func (r *registry) freeze(c *client, k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := c.published[k]; p != nil && p.memory != nil {
		p.frozen = true
		for served := range p.served {
			served.Pause()
		}
	}
}

func (r *registry) unpublish(c *client, k key, id uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := c.published[k]; p != nil && p.id == id {
		p.exposed = false // the owner has left the memory first
		r.remove(p, fault.New(fault.Revoked, "segment %q has been unpublished: import it again once it is back", k.name))
	} else if r.kept[k] != c.id {
		return
	}
	r.unkeep(k)
	r.keeper.free(c.id, k)
	r.announce()
}

func (r *registry) remove(p *publication, reason *fault.Error) {
	p.relaySignals()
	for served := range p.served {
		served.Revoke(reason.At(r.node))
	}
	delete(r.published, p.key)
	delete(p.owner.published, p.key)
	delete(r.untold, p)
	p.hold.Release()
	r.announce()
	r.report(Unpublished, p, access.Identity{})
	if p.memory != nil {
		p.memory.close()
		go p.tether.Close(reason) // it waits for Run, which may be waiting for the registry
	}
}
