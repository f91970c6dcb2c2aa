package store

import (
	"encoding/json"
	"iter"
	"maps"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Group is a group that is not full yet. Its slice is never changed in place.
type Group struct {
	Size uint32 `json:"size"`
	// Places are in order of arrival.
	Places []Place `json:"places"`
}

// Place is a client's place in a Group.
type Place struct {
	// Rank is nil if any will do.
	Rank        *uint32 `json:"rank,omitempty"`
	Node        string  `json:"node"`
	Barrier     string  `json:"barrier"`
	Endpoint    string  `json:"endpoint,omitempty"`
	Segment     string  `json:"segment,omitempty"`
	SegmentSize int64   `json:"segment_size,omitempty"`
	// Stream is the random id of the call that holds the place, and Replica
	// serves that call.
	Stream  uint64 `json:"stream"`
	Replica int64  `json:"replica"`
}

// Groups yields the groups that are not full by NAMESPACE/NAME, in no order.
func (v *View) Groups() iter.Seq2[string, Group] { return maps.All(v.groups) }

// CountGroups returns how many Groups yields.
func (v *View) CountGroups() int { return len(v.groups) }

// Group returns the group NAMESPACE/NAME, which has no places if there is none.
func (v *View) Group(name string) Group { return v.groups[name] }

// Group is [View.Group] for a change that depends on it.
func (tx *Txn) Group(name string) Group {
	tx.depend(groupsTable + "/" + name)
	return tx.view.Group(name)
}

// PutGroup stores a group, or deletes one that has no places.
func (tx *Txn) PutGroup(name string, group Group) {
	key := groupsTable + "/" + name
	if len(group.Places) > 0 {
		value, err := json.Marshal(group)
		tx.put(key, value, err)
	} else if _, stored := tx.view.modified[key]; stored {
		tx.remove(key)
	}
}

// PutFormed tells every replica's [Observer] of a full group. The key has then
// done its work; it goes with the term unless RemoveFormed comes first.
func (tx *Txn) PutFormed(term *Term, roster *weftv1.JoinGroupResponse) {
	value, err := proto.Marshal(roster)
	tx.put(formedKey(roster), value, err, clientv3.WithLease(clientv3.LeaseID(term.Replica)))
}

// RemoveFormed deletes what PutFormed stored.
func (tx *Txn) RemoveFormed(roster *weftv1.JoinGroupResponse) { tx.remove(formedKey(roster)) }

func formedKey(roster *weftv1.JoinGroupResponse) string {
	return formedTable + "/" + strconv.FormatUint(roster.GetId(), 10)
}
