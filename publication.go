package weft

import (
	"context"
	"os"
	"sync"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// publication is a segment from Publish to Unpublish, and what its exporter
// knows of the importers on its host.
type publication struct {
	segment *Segment
	id      uint64
	target  local.Target
	status  *statusPage
	// statusFile is sealed, so importers can only read the page.
	statusFile *os.File

	// The segment's lock guards these.
	list accessList
	// agent is the last that was told of the publication.
	agent *agentConn
	// witness is the agent that has seen every import of the present memory, or
	// nil if there is none: one that dies may take a notice with it.
	witness *agentConn
	// revoked is true once an admin has revoked it.
	revoked bool

	mu sync.Mutex
	// holders are all who were ever given a descriptor of the present memory.
	holders map[holderKey]holder
	// tethers is nil once the publication has ended. The agent's has no identity.
	tethers map[*port.Tether]*access.Identity
}

type holderKey struct {
	uid, gid                  uint32
	namespace, serviceAccount string
	right                     access.Right
}

type holder struct {
	identity access.Identity
	right    access.Right
}

// statusPage is a mapping of the page that local.StatusBytes lays out.
type statusPage struct {
	region              *shm.Region
	generation, signals *atomic.Uint64
}

func newStatusPage(region *shm.Region) (page *statusPage, err error) {
	page = &statusPage{region: region}
	if page.generation, err = region.Uint64(local.StatusGenerationOffset); err == nil {
		page.signals, err = region.Uint64(local.StatusSignalsOffset)
	}
	if err != nil {
		region.Release()
		return nil, err
	}
	return page, nil
}

// Publish gives the segment a name, unique on this node, and lets in the
// importers that the rules admit. After an uncertain failure the name is not
// published, but they may have got in meanwhile; the next Publish then copies
// the segment as [Segment.Unpublish] does.
func (s *Segment) Publish(ctx context.Context, name string, allow ...Rule) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return wrap(s.publish(ctx, name, allow), "")
}

func (s *Segment) publish(ctx context.Context, name string, allow []Rule) error {
	switch {
	case s.file == nil:
		return errSegmentClosed
	case s.published.Load() != nil:
		return fault.New(fault.Misuse, "the segment is published as %s: unpublish it first, or use Republish", s.Name())
	}
	list, err := s.client.parseRules(allow)
	if err == nil {
		err = names.Check("segment", name)
	}
	if err == nil && (s.exposed || s.sealedAgainst(list)) {
		err = s.moveToFresh(func() {})
	}
	if err != nil {
		return err
	}
	p, err := s.newPublication(name, list)
	if err != nil {
		return err
	}
	s.client.own(p.id, p)
	err = s.client.withAgent(ctx, func(agent *agentConn) error { return p.announce(ctx, agent) })
	if err != nil {
		s.withdraw(ctx, p)
		if p.agent == nil || p.agent == p.witness && fault.Has(err, fault.NameTaken) {
			return err
		}
		s.exposed = true
		return uncertain(err, "")
	}
	s.published.Store(p)
	return nil
}

func (s *Segment) newPublication(name string, list accessList) (*publication, error) {
	region, file, err := shm.Create("status", local.StatusBytes)
	if err != nil {
		return nil, err
	}
	status, err := newStatusPage(region)
	if err == nil {
		if err = shm.SealWrites(file); err != nil {
			region.Release()
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	status.generation.Store(1)
	return &publication{
		segment: s, id: newPublicationID(), target: local.Target{Kind: local.KindSegment, Name: name},
		status: status, statusFile: file, list: list,
		holders: make(map[holderKey]holder), tethers: make(map[*port.Tether]*access.Identity),
	}, nil
}

// announce tells the agent of the present rules and memory.
func (p *publication) announce(ctx context.Context, agent *agentConn) error {
	memory := p.segment.file
	files := []*os.File{memory, p.statusFile}
	switch {
	case !p.list.Has(access.Write):
		// Sealing twice would fail if a reader had since forbidden further seals.
		if !shm.WritesSealed(memory) {
			if err := shm.SealWrites(memory); err != nil {
				return err
			}
		}
	case p.list.Has(access.Read):
		readOnly, err := shm.ReadOnly(memory)
		if err != nil {
			return err
		}
		defer readOnly.Close()
		files = append(files, readOnly)
	}
	if p.agent == nil {
		p.witness = agent
	}
	p.agent = agent
	_, tether, err := agent.ask(ctx, local.Request{Op: local.OpPublish, Target: p.target, Publication: &local.Publication{
		ID: p.id, Allow: p.list.texts, Generation: p.status.generation.Load(), Exposed: p.witness != agent,
	}}, files...)
	p.tie(tether, nil, p.status.signals.Load())
	return err
}

func (p *publication) restore(ctx context.Context, agent *agentConn) error {
	s := p.segment
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.published.Load() != p {
		return nil
	}
	return p.announce(ctx, agent)
}

func (p *publication) notice(n *local.Notice, files []*os.File) {
	if n.Revoked {
		go p.heedRevocation() // a change that holds the segment's lock may be waiting for a reply
	}
	if id := n.Peer; n.Holds != access.None {
		p.mu.Lock()
		p.holders[holderKey{id.UID, id.GID, id.Namespace, id.ServiceAccount, n.Holds}] = holder{id, n.Holds}
		p.mu.Unlock()
	}
	p.tie(files, &n.Peer, n.Signals)
}

// tie starts exchanging signals over the tether in files, if there is one, with
// a peer that connected when the exporter had sent that many.
func (p *publication) tie(files []*os.File, peer *access.Identity, signalsThen uint64) {
	if len(files) != 1 {
		port.CloseFiles(files)
		return
	}
	tether, err := port.NewTether(files[0])
	if err != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tethers == nil {
		tether.Close(p.unpublished())
		return
	}
	p.tethers[tether] = peer
	if missed := p.status.signals.Load() - signalsThen; missed > 0 {
		tether.Signal(missed)
	}
	go func() {
		_ = tether.Run(p.segment.signals.add)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.tethers, tether)
	}()
}

func (p *publication) unpublished() *fault.Error {
	return fault.New(fault.Revoked, "segment %q has been unpublished: import it again once it is back", p.target.Name)
}

// withdraw ends a publication. It does nothing about descriptors that are out.
func (s *Segment) withdraw(ctx context.Context, p *publication) {
	p.status.generation.Store(local.StatusRevoked)
	s.published.Store(nil)
	if p.revoked {
		s.revoked.Store(new(make(chan struct{})))
	}
	s.client.disown(ctx, p.target, p.id)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutAll(p.unpublished())
	p.status.region.Release()
	_ = p.statusFile.Close()
}

// cutAll disconnects the importers on this host, for good. p.mu is held.
func (p *publication) cutAll(reason *fault.Error) {
	for tether := range p.tethers {
		tether.Close(reason)
	}
	p.tethers = nil
}
