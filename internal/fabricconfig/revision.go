package fabricconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Revision is a canonical configuration, indexed once so that no question about
// one node scans it. Neither it nor what it returns is ever changed.
type Revision struct {
	config *weftv1.Configuration
	// unlisted are former nodes that the policy "listed" keeps out, oldest first.
	// Agents have no list of members, so they are told of these.
	unlisted  []string
	removedAt map[string]*timestamppb.Timestamp

	members map[string]*weftv1.Member
	// These are in order. gone is the removed and the unlisted.
	gone, disabled, relays []string
}

// Initial is revision 0, which holds until a configuration is applied.
var Initial = index(canonical(&weftv1.Configuration{}, 0), nil, nil)

var inDefault = map[string]string{defaultPartition: full}

func index(config *weftv1.Configuration, unlisted []string, removedAt map[string]*timestamppb.Timestamp) *Revision {
	r := &Revision{config: config, unlisted: unlisted, removedAt: removedAt, members: map[string]*weftv1.Member{}}
	r.gone = union(config.GetRemoved(), unlisted)
	for _, member := range config.GetMembers() {
		r.members[member.GetName()] = member
		if member.GetDisabled() {
			r.disabled = append(r.disabled, member.GetName())
		} else if member.GetRelay() {
			r.relays = append(r.relays, member.GetName())
		}
	}
	return r
}

func union(a, b []string) []string {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}

func contains(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

// Config returns the configuration, with its revision and cookie.
func (r *Revision) Config() *weftv1.Configuration { return r.config }

// Member returns what is listed for a node, or nil.
func (r *Revision) Member(name string) *weftv1.Member { return r.members[name] }

// Relays returns the enabled members that may forward, in order.
func (r *Revision) Relays() []string { return r.relays }

// RemovedAt returns when a name was last removed, or the zero time.
func (r *Revision) RemovedAt(name string) time.Time {
	if at, ok := r.removedAt[name]; ok {
		return at.AsTime()
	}
	return time.Time{}
}

// Admit says why a node may not take part in the fabric.
func (r *Revision) Admit(name string) error {
	switch member := r.members[name]; {
	case member.GetDisabled():
		return fmt.Errorf("node %s is disabled: `weft node enable %s` lets it back in", name, name)
	case member != nil:
		return nil
	case contains(r.config.GetRemoved(), name):
		return fmt.Errorf("node %s was removed from the fabric: `weft node add %s` lets it back in", name, name)
	case r.config.GetJoin() == joinListed:
		return fmt.Errorf("node %s is not a member, and only listed members may join: `weft node add %s` lists it", name, name)
	}
	return nil
}

// Connect says why two nodes may not talk. They may if both are admitted, they
// share a partition, and at least one of them is a full member of it.
func (r *Revision) Connect(a, b string) error {
	for _, name := range [...]string{a, b} {
		if err := r.Admit(name); err != nil {
			return err
		}
	}
	if r.sharePartition(a, b) {
		return nil
	}
	return fmt.Errorf("nodes %s (%s) and %s (%s) may not talk: put them in one partition, and make at least one a full member of it",
		a, pairs(r.partitions(a)), b, pairs(r.partitions(b)))
}

func (r *Revision) sharePartition(a, b string) bool {
	theirs := r.partitions(b)
	for partition, own := range r.partitions(a) {
		if other, shared := theirs[partition]; shared && (own == full || other == full) {
			return true
		}
	}
	return false
}

func (r *Revision) partitions(name string) map[string]string {
	if listed := r.members[name].GetPartitions(); len(listed) > 0 {
		return listed
	}
	return inDefault
}

func pairs(m map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, key+"="+m[key])
	}
	return strings.Join(parts, ", ")
}

// Labels returns a node's own labels, overridden by the listed ones.
func (r *Revision) Labels(name string, own map[string]string) map[string]string {
	listed := r.members[name].GetLabels()
	if len(listed) == 0 {
		return own
	}
	labels := map[string]string{}
	maps.Copy(labels, own)
	maps.Copy(labels, listed)
	return labels
}

// For returns the part that concerns one node. addresses gives a relay's.
func (r *Revision) For(name string, addresses func(relay string) []string) *weftv1.NodeConfig {
	part := &weftv1.NodeConfig{
		Revision: r.config.GetRevision(), Cookie: r.config.GetCookie(), Links: r.config.GetLinks(),
		Labels: r.members[name].GetLabels(), Relay: contains(r.relays, name),
		Removed: r.gone, Disabled: r.disabled, RemovedAt: r.removedAt,
	}
	for _, relay := range r.relays {
		if relay != name && r.sharePartition(name, relay) {
			part.Relays = append(part.Relays, &weftv1.RelayNode{Name: relay, Addresses: addresses(relay)})
		}
	}
	return part
}

// Installing is For between two revisions: the departing are dropped, and nothing
// new is in use yet.
func (r *Revision) Installing(next *Revision, name string, addresses func(relay string) []string) *weftv1.NodeConfig {
	part := r.For(name, addresses)
	part.Removed, part.Disabled, part.RemovedAt = union(r.gone, next.gone), union(r.disabled, next.disabled), next.removedAt
	part.Relay = part.GetRelay() && contains(next.relays, name)
	part.Relays = slices.DeleteFunc(part.Relays, func(relay *weftv1.RelayNode) bool {
		return !contains(next.relays, relay.GetName()) || !next.sharePartition(name, relay.GetName())
	})
	return part
}

// stored is a Revision in etcd.
type stored struct {
	Config    []byte               `json:"config"`
	Unlisted  []string             `json:"unlisted,omitempty"`
	RemovedAt map[string]time.Time `json:"removed_at,omitempty"`
}

// MarshalJSON gives the form that is stored.
func (r *Revision) MarshalJSON() ([]byte, error) {
	config, err := proto.Marshal(r.config)
	if err != nil {
		return nil, err
	}
	record := stored{Config: config, Unlisted: r.unlisted, RemovedAt: map[string]time.Time{}}
	for name, at := range r.removedAt {
		record.RemovedAt[name] = at.AsTime()
	}
	return json.Marshal(record)
}

// UnmarshalJSON reads what MarshalJSON gave.
func (r *Revision) UnmarshalJSON(data []byte) error {
	var record stored
	if err := json.Unmarshal(data, &record); err != nil {
		return err
	}
	config := &weftv1.Configuration{}
	if err := proto.Unmarshal(record.Config, config); err != nil {
		return err
	}
	removedAt := map[string]*timestamppb.Timestamp{}
	for name, at := range record.RemovedAt {
		removedAt[name] = timestamppb.New(at)
	}
	*r = *index(config, record.Unlisted, removedAt)
	return nil
}
