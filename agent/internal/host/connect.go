package host

import (
	"context"
	"encoding/json"
	"os"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// caller returns the client's identity with this node's present labels.
func (c *client) caller() access.Identity {
	identity := c.identity
	identity.Labels = c.host.config.Fabric.Labels()
	return identity
}

// dial returns the dialer's socket of a channel whose rings are in memory.
func (c *client) dial(ctx context.Context, target local.Target, memory *os.File) (*local.Grant, []*os.File, error) {
	var grant *local.Grant
	var socket *os.File
	var err error
	if target.Node == c.identity.Node {
		grant, socket, err = c.host.registry.introduce(ctx, target, c.caller(), 0, memory)
	} else {
		grant, socket, err = c.carry(ctx, target, memory, (*mux.Mux).OpenChannel)
	}
	return grant, present(socket), err
}

// introduce gives an endpoint's owner one side of a port, and returns the
// socket of the other.
func (r *registry) introduce(ctx context.Context, target local.Target, caller access.Identity, epoch uint64, memory *os.File) (grant *local.Grant, socket *os.File, err error) {
	err = r.admit(ctx, target, caller, func(p *publication, _ access.Right) error {
		theirMemory, err := shm.Dup(memory)
		if err != nil {
			return err
		}
		grant = &local.Grant{Node: r.node, Publication: p.id}
		socket, _, err = p.owner.notifyWithSocket(&local.Notice{Publication: p.id, Peer: caller, Epoch: epoch}, theirMemory)
		return err
	})
	return grant, socket, err
}

// opening is what one agent asks of another to open a stream.
type opening struct {
	local.Target
	Caller access.Identity `json:"caller"`
}

type opener func(*mux.Mux, context.Context, []byte, *port.Port) ([]byte, error)

// carry has the session with the target's node carry the port in memory, and
// returns the client's socket of it.
func (c *client) carry(ctx context.Context, target local.Target, memory *os.File, open opener) (*local.Grant, *os.File, error) {
	session, epoch, err := c.host.config.Fabric.Session(ctx, target.Node)
	if err != nil {
		return nil, nil, err
	}
	relayed, err := c.host.checkRoute(ctx, target, epoch)
	if err != nil {
		return nil, nil, err
	}
	leave, err := c.host.openings.enter(ctx, openingKey{quota.KeyOf(c.identity), target.Node}, maxOpeningsOfEach)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	request, err := json.Marshal(opening{target, c.identity})
	if err != nil {
		return nil, nil, err
	}
	mine, theirs, err := port.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	p, err := c.openPort(target.Kind, mine, memory)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	reply, err := open(session, ctx, request, p)
	if err != nil {
		p.Discard(fault.From(err))
		_ = theirs.Close()
		return nil, nil, err
	}
	if relayed != nil {
		go closeWhenRelayed(p, target.Node, relayed)
	}
	var grant local.Grant
	if err := json.Unmarshal(reply, &grant); err != nil {
		_ = theirs.Close()
		return nil, nil, fault.New(fault.Corrupt, "the answer to a connect is malformed: %v", err).At(target.Node)
	}
	grant.Node, grant.Epoch, grant.Mapped = target.Node, epoch, false
	return &grant, theirs, nil
}

// importSegment returns the descriptors that local.OpImport lists.
func (c *client) importSegment(ctx context.Context, target local.Target) (*local.Grant, []*os.File, error) {
	var tether []*os.File
	if target.Node == c.identity.Node {
		grant, files, err := c.host.registry.share(ctx, target, c)
		if err != nil || grant.Mapped {
			return grant, files, err
		}
		tether, target.Follow = files, grant.Publication
	}
	memory, err := port.NewMemory(wire.ImportGeometry)
	if err != nil {
		port.CloseFiles(tether)
		return nil, nil, err
	}
	grant, socket, err := c.carry(ctx, target, memory, (*mux.Mux).OpenImport)
	if err != nil {
		port.CloseFiles(append(tether, memory))
		return nil, nil, err
	}
	return grant, append([]*os.File{socket, memory}, tether...), nil
}

// share ties an importer to an exporter on this host, and gives it the memory
// if there is a descriptor that it may have.
func (r *registry) share(ctx context.Context, target local.Target, c *client) (grant *local.Grant, files []*os.File, err error) {
	caller := c.caller()
	var owner *client
	var noticeGone <-chan struct{}
	err = r.admit(ctx, target, caller, func(p *publication, right access.Right) error {
		grant = p.grant(right)
		notice := &local.Notice{Publication: p.id, Peer: caller, Signals: p.memory.signals()}
		if descriptor := p.memory.descriptorFor(right, caller, p.owner.identity); descriptor != nil {
			grant.Mapped, notice.Holds, p.exposed = true, right, true
			for _, file := range []*os.File{descriptor, p.memory.status} {
				copied, err := shm.Dup(file)
				if err != nil {
					return err
				}
				files = append(files, copied)
			}
		}
		if target.Follow != 0 {
			_, err := p.owner.notify(notice)
			return err
		}
		tether, gone, err := p.owner.notifyWithSocket(notice)
		if err != nil {
			return err
		}
		files, owner, noticeGone = append(files, tether), p.owner, gone
		c.mapped[p]++
		r.count(p, caller, Connected)
		return nil
	})
	if err != nil {
		port.CloseFiles(files)
		return nil, nil, err
	}
	if owner != nil {
		owner.awaitNotice(ctx, noticeGone)
	}
	return grant, files, nil
}

func (p *publication) grant(right access.Right) *local.Grant {
	return &local.Grant{
		Node: p.owner.identity.Node, Publication: p.id, Size: p.memory.region.Size(),
		Writable: right == access.Write, Generation: p.memory.generation,
	}
}

// release notes that a client has ended an import on this host.
func (r *registry) release(c *client, id uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range c.mapped {
		if p.id == id {
			r.releaseOne(c, p)
			return
		}
	}
}

func (r *registry) releaseOne(c *client, p *publication) {
	if c.mapped[p]--; c.mapped[p] == 0 {
		delete(c.mapped, p)
	}
	r.count(p, c.identity, Disconnected)
}

// count reports an importer's coming or going. Unpublished stands for the going
// of all that were left.
func (r *registry) count(p *publication, peer access.Identity, event EventType) {
	if event == Connected {
		p.importers++
	} else {
		p.importers--
	}
	if r.published[p.key] == p {
		r.report(event, p, peer)
	}
}
