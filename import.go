package weft

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/local"
)

// tetherLinger bounds a revoked importer's wait for the exporter's last signals.
const tetherLinger = time.Second

// ImportOptions are the options of [Client.Import].
type ImportOptions struct {
	_ extensible

	// Wait waits for the segment to be published, and for its node to be up.
	Wait bool
	// Namespace is the segment's, if not this client's.
	Namespace string
	// NoRelay fails the import with [ErrUnreachable] if the only route is through a
	// relay, and ends it with that if the session later moves to one.
	NoRelay bool
	// CoalesceSignals counts all signals that are waiting as one.
	CoalesceSignals bool
}

// Import is a connection to a segment, on this host or another. It has the
// rights that the access list granted when it was made, less any revoked since.
type Import struct {
	client *Client
	// target is what to ask for when the memory moves.
	target local.Target
	node   string
	epoch  uint64
	size   int64
	// wasWritable tells a right that was revoked from one never granted.
	wasWritable bool
	// tether is nil unless the exporter is on this host.
	tether  *port.Tether
	signals signals
	// silent is closed when the import has ended and no signal is still to come.
	silent chan struct{}
	// buffers holds those allocated while the route was mapped.
	buffers buffers
	// following is held while the route is being replaced.
	following gate
	route     atomic.Pointer[route]

	// mu orders the end of the import and a change of its route.
	mu     sync.Mutex
	reason atomic.Pointer[fault.Error]
	done   chan struct{}
}

// route is the way to the segment's memory: a mapping, or through the agent.
type route struct {
	writable bool
	// served is nil for a mapping.
	served *served

	memory     *shm.Region
	status     *statusPage
	generation uint64
}

// Import connects to the segment "[node/]name".
func (c *Client) Import(ctx context.Context, name string, options *ImportOptions) (*Import, error) {
	o := orZero(options)
	target, err := targetOf(local.KindSegment, name, o.Namespace, o.Wait)
	if err != nil {
		return nil, err
	}
	target.NoRelay = o.NoRelay
	grant, files, err := c.askImport(ctx, target)
	if err != nil {
		return nil, wrap(err, target.Node)
	}
	target.Node, target.Wait, target.Follow = grant.Node, false, grant.Publication
	m := &Import{
		client: c, target: target, node: grant.Node, epoch: grant.Epoch, size: grant.Size, wasWritable: grant.Writable,
		following: newGate(), done: make(chan struct{}),
	}
	m.silent = m.done
	m.signals.init(o.CoalesceSignals)
	if err := m.open(grant, files); err != nil {
		return nil, wrap(err, m.node)
	}
	if err := c.track(m); err != nil {
		return nil, err
	}
	return m, nil
}

func (c *Client) askImport(ctx context.Context, target local.Target) (*local.Grant, []*os.File, error) {
	reply, files, err := c.ask(ctx, local.Request{Op: local.OpImport, Target: target})
	if err != nil {
		return nil, nil, err
	}
	expected := 2
	if reply.Grant != nil && reply.Grant.Node == c.Node() && target.Follow == 0 {
		expected++ // the tether
	}
	if reply.Grant == nil || len(files) != expected {
		port.CloseFiles(files)
		return nil, nil, errDescriptors
	}
	return reply.Grant, files, nil
}

func (m *Import) open(grant *local.Grant, files []*os.File) (err error) {
	if len(files) > 2 {
		if m.tether, err = port.NewTether(files[2]); err != nil {
			port.CloseFiles(files)
			return err
		}
	}
	if err := m.takeRoute(grant, files[0], files[1]); err != nil {
		m.end(fault.From(err))
		return err
	}
	if m.tether != nil {
		m.silent = make(chan struct{})
		go func() {
			defer close(m.silent)
			reason := m.tether.Run(m.signals.add)
			if reason.Code == fault.PeerGone {
				reason = fault.New(fault.Stale, "the exporter of segment %q has exited: import it again once it is back", m.target.Name)
			}
			m.end(reason.At(m.node))
		}()
	}
	return nil
}

// takeRoute takes over the two descriptors of a grant.
func (m *Import) takeRoute(grant *local.Grant, first, second *os.File) (err error) {
	defer second.Close()
	r := &route{writable: grant.Writable, generation: grant.Generation}
	if old := m.route.Load(); old != nil && !old.writable {
		r.writable = false // as with the agent's service, a lost right stays lost
	}
	if grant.Mapped {
		defer first.Close()
		err = r.mapMemory(first, second, m.size)
	} else {
		r.served, err = openServed(m, first, second)
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if reason := m.reason.Load(); reason != nil {
		r.close(reason)
		return reason
	}
	if old := m.route.Swap(r); old != nil {
		old.close(nil)
	}
	return nil
}

func (r *route) close(reason *fault.Error) {
	if r.served != nil {
		r.served.port.Close(reason)
		return
	}
	// The status page goes first. It then reads as zero, so an operation that
	// touches the released memory finds that it is not current.
	r.status.region.Release()
	r.memory.Release()
}

// end ends the import, and lets go of the exporter's memory.
func (m *Import) end(reason *fault.Error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.reason.CompareAndSwap(nil, reason) {
		return
	}
	if r := m.route.Load(); r != nil {
		r.close(reason)
	}
	close(m.done)
	if m.tether == nil {
		return
	}
	if reason.Code == fault.Revoked {
		// The news can overtake the exporter's last signals. It closes after those.
		time.AfterFunc(tetherLinger, func() { m.tether.Close(reason) })
	} else {
		m.tether.Close(reason)
	}
	if agent := m.client.current(); agent != nil {
		agent.tell(local.Request{Op: local.OpRelease, Publication: &local.Publication{ID: m.target.Follow}})
	}
}

// Node returns the exporter's node.
func (m *Import) Node() string { return m.node }

// Epoch returns the epoch of the session that carries the import, or zero if the
// exporter is on this host.
func (m *Import) Epoch() uint64 { return m.epoch }

// Size returns the segment's length in bytes.
func (m *Import) Size() int64 { return m.size }

// Done is closed when the import has ended, for whatever reason.
func (m *Import) Done() <-chan struct{} { return m.done }

// Err returns why the import ended, or nil.
func (m *Import) Err() error {
	if reason := m.reason.Load(); reason != nil {
		return wrap(reason, "")
	}
	return nil
}

// Alloc returns memory that [Import.Get] and [Import.Put] move to and from
// another host in place. Any other slice costs them one more copy.
func (m *Import) Alloc(size int) (*Buffer, error) {
	if s := m.route.Load().served; s != nil {
		return s.buffers.alloc(size)
	}
	return m.buffers.alloc(size)
}

// Close disconnects, and frees the import's buffers.
func (m *Import) Close() error {
	m.end(fault.New(fault.Closed, "the import of segment %q is closed", m.target.Name))
	m.buffers.close()
	if s := m.route.Load().served; s != nil {
		s.buffers.close()
	}
	m.client.untrack(m)
	return nil
}

// check returns the present route, if it allows the access.
func (m *Import) check(write bool) (*route, error) {
	r := m.route.Load()
	switch {
	case m.reason.Load() != nil:
		return nil, m.Err()
	case !write || r.writable:
		return r, nil
	case m.wasWritable:
		return nil, wrap(m.writeRevoked(), m.node)
	default:
		return nil, wrap(fault.New(fault.Permission, "segment %q is read-only for this client: ask its exporter for an rw rule", m.target.Name), m.node)
	}
}

func (m *Import) writeRevoked() *fault.Error {
	return fault.New(fault.Revoked, "the right to write to segment %q has been revoked: ask its exporter for it", m.target.Name)
}
