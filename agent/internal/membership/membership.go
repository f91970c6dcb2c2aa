// Package membership holds the agent's part of the fabric's configuration, and
// keeps it on disk so that it holds after a restart with no controller.
package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Disk keeps a configuration across restarts.
type Disk interface {
	// LoadConfig returns nil if none was ever stored.
	LoadConfig() (*weftv1.NodeConfig, error)
	StoreConfig(*weftv1.NodeConfig) error
	// CheckWritable fails if StoreConfig would, and changes nothing.
	CheckWritable() error
}

// Agent is how the agent was started.
type Agent struct {
	Labels    map[string]string
	Plaintext bool
	// CheckRDMA says why the agent could make no RDMA link. Nil means that it has none.
	CheckRDMA func() error
	// Disk is nil to keep nothing.
	Disk Disk
}

// Relay is a node that may forward.
type Relay struct {
	Name string
	// Addresses are host:port, best first; none if its agent has never attached.
	Addresses []string
}

// snapshot is one configuration. It never changes.
type snapshot struct {
	config *weftv1.NodeConfig
	labels map[string]string
	// replaced is closed when another takes its place.
	replaced chan struct{}
}

// Membership is safe for concurrent use. Its readers never block, and what they
// return must not be changed.
type Membership struct {
	agent   Agent
	present atomic.Pointer[snapshot]

	writing sync.Mutex
	// stored is what the disk has, which lags behind after a failed write.
	stored *weftv1.NodeConfig
}

// New returns the configuration that was last stored. With none, it is revision
// 0, which admits every node and has no relays.
func New(agent Agent) (*Membership, error) {
	m := &Membership{agent: agent}
	if agent.Disk != nil {
		var err error
		if m.stored, err = agent.Disk.LoadConfig(); err != nil {
			return nil, err
		}
	}
	m.present.Store(m.snapshotOf(m.stored))
	return m, nil
}

func (m *Membership) snapshotOf(config *weftv1.NodeConfig) *snapshot {
	labels := map[string]string{}
	maps.Copy(labels, m.agent.Labels)
	maps.Copy(labels, config.GetLabels())
	return &snapshot{config: config, labels: labels, replaced: make(chan struct{})}
}

// Stamp returns the enabled revision and its cookie.
func (m *Membership) Stamp() (revision uint64, cookie string) {
	config := m.present.Load().config
	return config.GetRevision(), config.GetCookie()
}

// Admit returns a *fault.Error if another node is shut out, or if this one is.
// An agent has no list of members: a node that never was one passes here, and
// gets no session because no controller grants it one.
func (m *Membership) Admit(node string) error {
	config := m.present.Load().config
	if reason := config.GetExcluded(); reason != "" {
		return fault.New(fault.Permission, "%s", reason)
	}
	if _, found := slices.BinarySearch(config.GetRemoved(), node); found {
		return fault.New(fault.Permission, "node %s was removed from the fabric: `weft node add %s` lets it back in", node, node).At(node)
	}
	if _, found := slices.BinarySearch(config.GetDisabled(), node); found {
		return fault.New(fault.Permission, "node %s is disabled: `weft node enable %s` lets it back in", node, node).At(node)
	}
	return nil
}

// AdmitIssued is Admit for a node whose certificate was issued at some time. It
// also refuses a certificate from before the node's latest removal.
func (m *Membership) AdmitIssued(node string, issued time.Time) error {
	if err := m.Admit(node); err != nil {
		return err
	}
	if at, ok := m.present.Load().config.GetRemovedAt()[node]; ok && !issued.After(at.AsTime()) {
		return fault.New(fault.Permission, "the certificate of node %s is from before its removal: give it a new one", node).At(node)
	}
	return nil
}

// Relays returns the other nodes that may forward for this one, in order of name.
func (m *Membership) Relays() []Relay {
	var relays []Relay
	for _, relay := range m.present.Load().config.GetRelays() {
		relays = append(relays, Relay{Name: relay.GetName(), Addresses: relay.GetAddresses()})
	}
	return relays
}

// IsRelay reports whether this node may forward.
func (m *Membership) IsRelay() bool { return m.present.Load().config.GetRelay() }

// Labels returns the agent's labels, overridden by the configuration's.
func (m *Membership) Labels() map[string]string { return m.present.Load().labels }

// Plaintext reports whether the agent offers links that are not encrypted.
func (m *Membership) Plaintext() bool { return m.agent.Plaintext }

// RDMA returns the fabric's policy.
func (m *Membership) RDMA() fabricconfig.RDMAPolicy {
	return fabricconfig.RDMAOf(m.present.Load().config.GetLinks())
}

// Changed returns a channel that is closed at the next change. Take it before
// reading what it is to guard.
func (m *Membership) Changed() <-chan struct{} { return m.present.Load().replaced }

// Await returns nil once revision, or a later one, is enabled.
func (m *Membership) Await(ctx context.Context, revision uint64) error {
	for {
		present := m.present.Load()
		if present.config.GetRevision() >= revision {
			return nil
		}
		select {
		case <-present.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Stage says why the agent could not honour a configuration. It changes nothing.
func (m *Membership) Stage(config *weftv1.NodeConfig) error {
	switch links := config.GetLinks(); {
	case len(links.ProtoReflect().GetUnknown()) > 0:
		return errors.New("the agent does not know one of the settings under links: upgrade it, or leave the setting out")
	case links.GetRequireEncryption() && m.agent.Plaintext:
		return errors.New("links.require_encryption is set, and the agent runs with --plaintext: restart it without")
	case fabricconfig.RDMAOf(links) == fabricconfig.RDMARequire && m.RDMA() != fabricconfig.RDMARequire:
		// Only this change is refused: a dead port must not veto all later ones.
		if err := m.checkRDMA(); err != nil {
			return fmt.Errorf("links.rdma is require, and the agent can make no RDMA link: %w", err)
		}
	}
	if m.agent.Disk != nil {
		if err := m.agent.Disk.CheckWritable(); err != nil {
			return fmt.Errorf("the agent could not store it: %w", err)
		}
	}
	return nil
}

func (m *Membership) checkRDMA() error {
	if m.agent.CheckRDMA == nil {
		return errors.New("it has no device")
	}
	return m.agent.CheckRDMA()
}

// Use makes config the present configuration, whatever its revision: after etcd
// is restored, the controller's word still holds. It takes effect even if it
// cannot be stored, which is the error.
func (m *Membership) Use(config *weftv1.NodeConfig) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	if before := m.present.Load(); !proto.Equal(before.config, config) {
		m.present.Store(m.snapshotOf(config))
		close(before.replaced)
	}
	if m.agent.Disk == nil || proto.Equal(m.stored, config) {
		return nil
	}
	if err := m.agent.Disk.StoreConfig(config); err != nil {
		return err
	}
	m.stored = config
	return nil
}
