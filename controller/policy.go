package controller

import (
	"cmp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var (
	// revisions is written only along with changes.
	revisions = store.JSONTable[*fabricconfig.Revision]("config")
	changes   = store.JSONTable[change]("change")
)

// The keys of revisions, and the one key of changes.
const (
	enabledKey  = "enabled"
	previousKey = "previous"
	nextKey     = "next" // only while it is staged or installed
	latestKey   = "latest"
)

const (
	phaseStage      = weftv1.ConfigPhase_CONFIG_PHASE_STAGE
	phaseInstall    = weftv1.ConfigPhase_CONFIG_PHASE_INSTALL
	phaseEnable     = weftv1.ConfigPhase_CONFIG_PHASE_ENABLE
	phaseDone       = weftv1.ConfigPhase_CONFIG_PHASE_DONE
	phaseRolledBack = weftv1.ConfigPhase_CONFIG_PHASE_ROLLED_BACK
)

// change is the latest change of the configuration.
type change struct {
	ID    uint64             `json:"id"`
	Phase weftv1.ConfigPhase `json:"phase"`
	// Origin is the replica that began it.
	Origin string `json:"origin"`
	// Cause says who asked for what.
	Cause string    `json:"cause"`
	Began time.Time `json:"began,omitzero"`
	// Tally is the sum of the replicas' tallies of the phase before.
	Tally tally `json:"tally"`
	// Before is how the change before ended, for a caller that has yet to look.
	Before *change `json:"before,omitempty"`
}

func (c change) underWay() bool {
	return c.Phase == phaseStage || c.Phase == phaseInstall || c.Phase == phaseEnable
}

// policy is the configuration at one moment.
type policy struct {
	change  change
	enabled *fabricconfig.Revision
	// next is the revision being staged or installed, or else the enabled one.
	next *fabricconfig.Revision
}

func policyOf(v *store.View) (p policy) {
	p.change, _ = changes.Get(v, latestKey)
	enabled, _ := revisions.Get(v, enabledKey)
	next, _ := revisions.Get(v, nextKey)
	p.enabled = cmp.Or(enabled, fabricconfig.Initial)
	p.next = cmp.Or(next, p.enabled)
	return p
}

// readPolicy is policyOf for a transaction that must not outlast the phase.
func readPolicy(tx *store.Txn) policy {
	changes.Read(tx, latestKey)
	return policyOf(tx.View())
}

// strictest returns the revision that binds as well as the enabled one: during an
// install, only what both allow is allowed.
func (p policy) strictest() *fabricconfig.Revision {
	if p.change.Phase == phaseInstall {
		return p.next
	}
	return p.enabled
}

func (p policy) admit(node string) error {
	return cmp.Or(p.enabled.Admit(node), p.strictest().Admit(node))
}

func (p policy) connect(a, b string) error {
	return cmp.Or(p.enabled.Connect(a, b), p.strictest().Connect(a, b))
}

// inEffect returns the configuration that a node is to use now.
func (p policy) inEffect(v *store.View, node string) *weftv1.NodeConfig {
	if p.change.Phase == phaseInstall {
		return p.enabled.Installing(p.next, node, addressesIn(v))
	}
	return p.enabled.For(node, addressesIn(v))
}

func addressesIn(v *store.View) func(string) []string {
	return func(name string) []string {
		node, _ := v.Node(name)
		return node.Addresses
	}
}

// admits returns a PERMISSION_DENIED status unless a node may be in the fabric now.
func admits(v *store.View, node string) error {
	if err := policyOf(v).admit(node); err != nil {
		return excluded(v, err.Error())
	}
	return nil
}

// removedAt returns when a name was last removed, or the zero time.
func removedAt(v *store.View, node string) time.Time { return policyOf(v).strictest().RemovedAt(node) }

// excluded refuses an agent with a detail that has it end all of its sessions.
func excluded(v *store.View, reason string) error {
	config := policyOf(v).enabled.Config()
	refusal, err := status.New(codes.PermissionDenied, reason).WithDetails(
		&weftv1.NodeConfig{Revision: config.GetRevision(), Cookie: config.GetCookie(), Excluded: reason})
	if err != nil {
		return err
	}
	return refusal.Err()
}

// admitted is admits for this agent, which must also honour the link settings. It
// may have been silent when they were staged.
func (a *attachment) admitted(v *store.View) error {
	if a.plaintext && policyOf(v).strictest().Config().GetLinks().GetRequireEncryption() {
		return excluded(v, "the fabric sets links.require_encryption, and the agent of "+a.node+" runs with --plaintext: restart it without")
	}
	return admits(v, a.node)
}
