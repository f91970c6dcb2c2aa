package fabricconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxStoredBytes keeps two stored revisions under etcd's default of 1.5 MiB for
// a request.
const maxStoredBytes = 720 << 10

var (
	// ErrStale is in the error for a change made from a revision that has been replaced.
	ErrStale = errors.New("the configuration has changed")
	// ErrNoSuchNode is in the error for a change to a node that is not a member.
	ErrNoSuchNode = errors.New("not a member of this fabric: see `weft node list` and `weft config get` for those that are")
	// ErrNoPrevious is the error for a rollback of revision 0.
	ErrNoPrevious = errors.New("no configuration has been applied, so there is none to return to")
)

// Fabric is what a change starts from.
type Fabric struct {
	Enabled *Revision
	// Previous is nil if Enabled is the first.
	Previous *Revision
	// IDs are those of the nodes that have joined, listed or not.
	IDs map[string]uint32
	// LastID is the highest id given out.
	LastID uint32
	Now    time.Time
}

// Plan is a change that has been checked.
type Plan struct {
	// Next is the enabled revision if nothing changes.
	Next        *Revision
	LastID      uint32
	Differences []string
}

// Plan works out the revision that a request leads to.
func (f Fabric) Plan(request *weftv1.ChangeConfigRequest) (Plan, error) {
	config, err := f.propose(request)
	if err == nil {
		err = Check(config)
	}
	if err != nil {
		return Plan{}, err
	}
	lastID, err := f.assignIDs(config)
	if err != nil {
		return Plan{}, err
	}
	enabled := f.Enabled.config
	made := config.Revision //nolint:protogetter // Unset differs from zero.
	if config = canonical(config, enabled.GetRevision()+1); config.GetCookie() == enabled.GetCookie() {
		return Plan{Next: f.Enabled, LastID: f.LastID}, nil
	}
	if made != nil && *made != enabled.GetRevision() {
		return Plan{}, fmt.Errorf("%w: this one was made from revision %d, and revision %d is enabled: start again from `weft config get`",
			ErrStale, *made, enabled.GetRevision())
	}
	next := index(config, f.unlisted(config), f.removedAt(config))
	if data, err := next.MarshalJSON(); err != nil || len(data) > maxStoredBytes {
		return Plan{}, cmp.Or(err, error(Problems{{Message: fmt.Sprintf(
			"with the nodes that it shuts out, the configuration takes over %d KiB: shorten it", maxStoredBytes>>10)}}))
	}
	return Plan{Next: next, LastID: lastID, Differences: f.differences(next)}, nil
}

// propose returns a new configuration, in the request's order.
func (f Fabric) propose(request *weftv1.ChangeConfigRequest) (*weftv1.Configuration, error) {
	config := proto.CloneOf(f.Enabled.config)
	switch change := request.GetChange().(type) {
	case *weftv1.ChangeConfigRequest_Apply:
		return f.keepRemoved(proto.CloneOf(change.Apply)), nil
	case *weftv1.ChangeConfigRequest_Rollback:
		if f.Previous == nil {
			return nil, ErrNoPrevious
		}
		config = proto.CloneOf(f.Previous.config)
		config.Revision = nil
		for _, member := range config.GetMembers() {
			if f.id(member.GetName()) != 0 { // It may have left and come back with another.
				member.Id = 0
			}
		}
	case *weftv1.ChangeConfigRequest_AddNode:
		return config, f.add(config, proto.CloneOf(change.AddNode))
	case *weftv1.ChangeConfigRequest_RemoveNode:
		name := change.RemoveNode
		if f.id(name) == 0 && !contains(f.Enabled.gone, name) {
			return nil, fmt.Errorf("node %.253q is %w", name, ErrNoSuchNode)
		}
		config.Members = slices.DeleteFunc(config.Members, func(m *weftv1.Member) bool { return m.GetName() == name })
		config.Removed = union(config.GetRemoved(), []string{name})
	case *weftv1.ChangeConfigRequest_DisableNode:
		return config, f.setDisabled(config, change.DisableNode, true)
	case *weftv1.ChangeConfigRequest_EnableNode:
		return config, f.setDisabled(config, change.EnableNode, false)
	}
	return config, nil
}

// keepRemoved stops a file that was written before a removal from undoing it by
// saying nothing. One that names its revision has seen the list, and may cut it.
func (f Fabric) keepRemoved(config *weftv1.Configuration) *weftv1.Configuration {
	if config.Revision != nil {
		return config
	}
	named := map[string]bool{}
	for _, member := range config.GetMembers() {
		named[member.GetName()] = true
	}
	for _, name := range config.GetRemoved() {
		named[name] = true
	}
	for _, name := range f.Enabled.config.GetRemoved() {
		if !named[name] {
			config.Removed = append(config.Removed, name)
		}
	}
	return config
}

func (f Fabric) add(config *weftv1.Configuration, member *weftv1.Member) error {
	name := member.GetName()
	if listed := f.Enabled.members[name]; listed != nil {
		member.Id = cmp.Or(member.GetId(), listed.GetId())
		if proto.Equal(canonicalMember(member), listed) {
			return nil
		}
		return Problems{{Message: fmt.Sprintf("node %s is listed already, with other settings: change them with `weft apply` or `weft node enable`", name)}}
	}
	config.Members = append(config.Members, member)
	config.Removed = slices.DeleteFunc(config.Removed, func(removed string) bool { return removed == name })
	return nil
}

func (f Fabric) setDisabled(config *weftv1.Configuration, name string, disabled bool) error {
	switch i := slices.IndexFunc(config.GetMembers(), func(m *weftv1.Member) bool { return m.GetName() == name }); {
	case i >= 0:
		config.Members[i].Disabled = disabled
	case f.IDs[name] == 0:
		return fmt.Errorf("node %.253q is %w", name, ErrNoSuchNode)
	case disabled:
		config.Members = append(config.Members, &weftv1.Member{Name: name, Disabled: true})
	}
	return nil
}

// id returns a node's id, or zero if it is neither listed nor has joined.
func (f Fabric) id(name string) uint32 { return cmp.Or(f.Enabled.members[name].GetId(), f.IDs[name]) }

// assignIDs gives every member its id, and returns the highest given out.
func (f Fabric) assignIDs(config *weftv1.Configuration) (uint32, error) {
	holders := map[uint32]string{}
	for name, id := range f.IDs {
		holders[id] = name
	}
	for name, member := range f.Enabled.members {
		holders[member.GetId()] = name
	}
	var p Problems
	var fresh []*weftv1.Member
	last := f.LastID
	for i, member := range config.GetMembers() {
		switch has, wants := f.id(member.GetName()), member.GetId(); {
		case has != 0 && wants != 0 && has != wants:
			p.addf(item("members", i, "id"), "node %s has id %d, which cannot change while it is a member: give that, or leave it out", member.GetName(), has)
		case has != 0:
			member.Id = has
		case wants == 0:
			fresh = append(fresh, member)
		case holders[wants] != "":
			p.addf(item("members", i, "id"), "node %s has id %d: give another, or leave it out", holders[wants], wants)
		}
		last = max(last, member.GetId())
	}
	slices.SortFunc(fresh, byName)
	for _, member := range fresh {
		last++
		member.Id = last
	}
	return last, p.err()
}

// unlisted returns the former nodes that only the policy of config keeps out.
func (f Fabric) unlisted(config *weftv1.Configuration) (names []string) {
	next, seen := index(config, nil, nil), map[string]bool{}
	before := f.Enabled
	for _, name := range slices.Concat(before.unlisted, before.gone, slices.Sorted(maps.Keys(before.members)), slices.Sorted(maps.Keys(f.IDs))) {
		if !seen[name] && config.GetJoin() == joinListed && next.members[name] == nil && !contains(next.gone, name) {
			names = append(names, name)
		}
		seen[name] = true
	}
	return names[max(0, len(names)-maxRemoved):]
}

// removedAt returns the times of the latest removals.
func (f Fabric) removedAt(config *weftv1.Configuration) map[string]*timestamppb.Timestamp {
	times := map[string]*timestamppb.Timestamp{}
	maps.Copy(times, f.Enabled.removedAt)
	for _, name := range config.GetRemoved() {
		if !contains(f.Enabled.config.GetRemoved(), name) {
			times[name] = timestamppb.New(f.Now)
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(times), func(a, b string) int { return times[a].AsTime().Compare(times[b].AsTime()) }) {
		if len(times) > maxRemoved && !contains(config.GetRemoved(), name) {
			delete(times, name)
		}
	}
	return times
}

func byName(a, b *weftv1.Member) int { return cmp.Compare(a.GetName(), b.GetName()) }

// canonical gives config the one form of its meaning, and stamps it.
func canonical(config *weftv1.Configuration, revision uint64) *weftv1.Configuration {
	config.Join = cmp.Or(config.GetJoin(), joinOpen)
	config.Partitions = slices.DeleteFunc(config.Partitions, func(p *weftv1.Partition) bool { return p.GetName() == defaultPartition })
	slices.SortFunc(config.Partitions, func(a, b *weftv1.Partition) int { return cmp.Compare(a.GetName(), b.GetName()) })
	slices.SortFunc(config.Members, byName)
	slices.Sort(config.Removed)
	for _, member := range config.GetMembers() {
		canonicalMember(member)
	}
	if config.GetLinks().GetRdma() == string(RDMAOff) {
		config.Links.Rdma = ""
	}
	if proto.Size(config.GetLinks()) == 0 {
		config.Links = nil
	}
	// Protobuf's encoding may differ between releases, and this text does not.
	hash := sha256.New()
	facts := factsOf(config)
	for _, subject := range slices.Sorted(maps.Keys(facts)) {
		fmt.Fprintf(hash, "%q %q\n", subject, facts[subject])
	}
	config.Revision, config.Cookie = &revision, hex.EncodeToString(hash.Sum(nil)[:16])
	return config
}

func canonicalMember(member *weftv1.Member) *weftv1.Member {
	if maps.Equal(member.GetPartitions(), inDefault) {
		member.Partitions = nil
	}
	return member
}
