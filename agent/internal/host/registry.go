package host

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/quota"
)

// restoreTimeout is how long a connect waits for a name whose owner has yet to
// come back after a restart.
const restoreTimeout = 3 * time.Second

// key is a name on this node. Its parts have passed names.Check.
type key struct {
	kind            local.Kind
	namespace, name string
}

func keyOf(target local.Target, caller access.Identity) (key, error) {
	k := key{target.Kind, caller.Resolve(target.Namespace), target.Name}
	if k.kind != local.KindSegment && k.kind != local.KindEndpoint {
		return k, fault.New(fault.Invalid, "%q is neither segment nor endpoint", k.kind)
	}
	if err := names.Check("namespace", k.namespace); err != nil {
		return k, err
	}
	return k, names.Check(string(k.kind), k.name)
}

// publication is a published name. The registry's lock guards it.
type publication struct {
	key     key
	id      uint64
	owner   *client
	allow   []string
	list    access.List
	circuit bool
	// hold is on cost, which is what the owner is charged for it.
	hold *quota.Hold
	cost quota.Amounts

	// The rest is a segment's.
	memory *memory
	frozen bool
	// exposed is true if an importer may have a descriptor of memory.
	exposed bool
	// revoked is set by an admin, and never cleared.
	revoked bool
	// tether carries the signals of all importers on other hosts.
	tether *port.Tether
	served map[*mux.Served]*importer
	// importers counts those that are served here and those that have mapped it.
	importers int
}

// registry holds the names of this node.
type registry struct {
	node    string
	fabric  Fabric
	keeper  keeper
	ledger  *quota.Ledger
	started time.Time

	mu        sync.Mutex
	published map[key]*publication
	// kept holds the names that clients had before this agent started.
	kept map[key]clientID
	// records has the same keys as kept.
	records map[key]record
	// untold holds revoked publications whose owners have yet to get the notice.
	untold  map[*publication]struct{}
	clients map[clientID]*client
	// changed is closed and replaced when a name appears, thaws or goes.
	changed chan struct{}
}

func newRegistry(config Config, ledger *quota.Ledger, keeper keeper, kept map[key]clientID) *registry {
	return &registry{
		node: config.Node, fabric: config.Fabric, ledger: ledger, keeper: keeper, kept: kept, started: time.Now(),
		records: keeper.records(kept), untold: make(map[*publication]struct{}),
		published: make(map[key]*publication), clients: make(map[clientID]*client), changed: make(chan struct{}),
	}
}

func (r *registry) directory() []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := make([]Entry, 0, len(r.published))
	for _, p := range r.published {
		entries = append(entries, p.entry())
	}
	for _, was := range r.records {
		if was.Revoked != nil {
			entries = append(entries, *was.Revoked)
		}
	}
	return entries
}

func (p *publication) entry() Entry {
	e := Entry{
		Kind: p.key.kind, Namespace: p.key.namespace, Name: p.key.name,
		ID: p.id, Allow: p.allow, Owner: p.owner.identity, Importers: p.importers, Revocation: p.revocation(),
	}
	if p.memory != nil {
		e.Size = p.memory.region.Size()
	}
	return e
}

func (r *registry) report(event EventType, p *publication, peer access.Identity) {
	r.fabric.Report(Event{Type: event, Entry: p.entry(), Peer: peer})
}

func (r *registry) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// join admits a client, and returns the lock that keeps its names.
func (r *registry) join(c *client) (*os.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clients[c.id] != nil {
		return nil, fault.New(fault.NameTaken, "a client with that secret is attached: choose a random one")
	}
	lock, err := r.keeper.lock(c.id)
	if err != nil {
		return nil, fault.New(fault.Internal, "the agent cannot write to its state folder: %v", err)
	}
	r.clients[c.id] = c
	return lock, nil
}

// leave withdraws all that a client published. Its names stay kept if it is the
// agent that is going, and so do those that it has yet to restore if it lives.
func (r *registry) leave(c *client, agentStops bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range c.published {
		reason := fault.New(fault.Stale, "the exporter of segment %q has exited: import it again once it is back", p.key.name)
		if agentStops {
			reason = fault.New(fault.SessionEnded, "the agent has stopped: import segment %q again once it is back", p.key.name)
		}
		r.remove(p, reason)
		if !agentStops {
			r.keeper.free(c.id, p.key)
		}
	}
	for p, imports := range c.mapped {
		for range imports {
			r.releaseOne(c, p)
		}
	}
	delete(r.clients, c.id)
	if agentStops {
		return
	}
	// A client gives up on a greeting that is slow, and comes again.
	if !slices.Contains(slices.Collect(maps.Values(r.kept)), c.id) || !r.keeper.alive(c.id) {
		r.dropKept(c.id)
		r.keeper.forget(c.id)
	}
}

// restored frees the names that a client did not publish again.
func (r *registry) restored(c *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropKept(c.id)
}

func (r *registry) dropKept(id clientID) {
	for k, owner := range r.kept {
		if owner == id {
			r.unkeep(k)
			r.keeper.free(id, k)
			r.announce()
		}
	}
}

// keptFor returns the living client for whom a name is kept.
func (r *registry) keptFor(k key) (clientID, bool) {
	id, ok := r.kept[k]
	if ok && r.clients[id] == nil && !r.keeper.alive(id) {
		r.dropKept(id)
		r.keeper.forget(id)
		return "", false
	}
	return id, ok
}

// has reports whether the name is this node's, now or as soon as it is restored.
func (r *registry) has(k key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, kept := r.keptFor(k)
	return kept || r.published[k] != nil
}

// admit finds the target's publication, checks the caller's right to it, and
// calls connect with the registry locked.
func (r *registry) admit(ctx context.Context, target local.Target, caller access.Identity, connect func(*publication, access.Right) error) error {
	k, err := keyOf(target, caller)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p, err := r.await(ctx, k, target, caller)
	if target.Follow != 0 && (fault.Has(err, fault.NotFound) || err == nil && p.id != target.Follow) {
		return fault.New(fault.Stale, "segment %q is no longer the one that was imported: import it again", k.name).At(r.node)
	}
	if fault.Has(err, fault.NotFound) && k.foreignTo(caller) {
		return notAdmitted(k, caller).At(r.node)
	}
	if err != nil {
		return err
	}
	right := p.list.Grants(caller)
	switch {
	case right == access.None:
		return fault.New(fault.Permission, "the access list of %s %q does not admit %v: have its owner add a rule", k.kind, k.name, caller).At(r.node)
	case p.revoked:
		return r.revokedError(k)
	case p.circuit && !target.Circuit:
		return fault.New(fault.Invalid, "endpoint %q takes circuits, not messages: dial it as a circuit", k.name).At(r.node)
	case !p.circuit && target.Circuit:
		return fault.New(fault.Invalid, "endpoint %q takes messages, not circuits: dial it as a channel", k.name).At(r.node)
	}
	return connect(p, right)
}

// await returns a publication that is revoked or not frozen. It unlocks while it waits.
func (r *registry) await(ctx context.Context, k key, target local.Target, caller access.Identity) (*publication, error) {
	var impatient <-chan time.Time
	for expired := false; ; {
		p := r.visible(k, caller, target.Follow)
		if p != nil && (p.revoked || !p.frozen) {
			return p, nil
		}
		if r.revokedWhileKept(k, caller) {
			return nil, r.revokedError(k)
		}
		if p == nil && !target.Wait {
			switch {
			case !r.restoring(k, caller):
				return nil, fault.New(fault.NotFound, "no %s %q is published in namespace %q: check the name with weft segment list, or wait for it", k.kind, k.name, k.namespace).At(r.node)
			case expired:
				return nil, fault.New(fault.Unreachable, "the owner of %s %q has not come back since the agent restarted: check that it is running", k.kind, k.name).At(r.node)
			case impatient == nil:
				impatient = time.After(restoreTimeout)
			}
		}
		changed := r.changed
		r.mu.Unlock()
		select {
		case <-changed:
		case <-impatient:
			expired = true
		case <-ctx.Done():
		}
		r.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}
