package controller

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxFormingGroups bounds the groups of a fabric that wait for members.
	maxFormingGroups = 4096
	placeCheckEvery  = time.Second
)

var errDisplaced = status.Error(codes.Aborted, "the call has lost its place in the group: ask again")

// ticket tells one joining client from all others, across its agent's retries.
type ticket struct{ node, barrier string }

func ticketOf(p store.Place) ticket { return ticket{p.Node, p.Barrier} }

// joiner is one call of JoinGroup.
type joiner struct {
	stream uint64
	formed chan *weftv1.JoinGroupResponse
}

// joiners are the calls that this replica serves. A place whose call is not
// among them is vacant.
type joiners struct {
	mu       sync.Mutex
	byTicket map[ticket]*joiner
}

// enter registers the call of a place until leave is called.
func (js *joiners) enter(place store.Place) (formed <-chan *weftv1.JoinGroupResponse, leave func()) {
	j := &joiner{stream: place.Stream, formed: make(chan *weftv1.JoinGroupResponse, 1)}
	js.mu.Lock()
	defer js.mu.Unlock()
	js.byTicket[ticketOf(place)] = j
	return j.formed, func() {
		js.mu.Lock()
		defer js.mu.Unlock()
		if js.byTicket[ticketOf(place)] == j {
			delete(js.byTicket, ticketOf(place))
		}
	}
}

func (js *joiners) hold(place store.Place) bool {
	js.mu.Lock()
	defer js.mu.Unlock()
	j := js.byTicket[ticketOf(place)]
	return j != nil && j.stream == place.Stream
}

// GroupFormed implements [store.Observer].
func (js *joiners) GroupFormed(roster *weftv1.JoinGroupResponse) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, member := range roster.GetMembers() {
		t := ticket{member.GetNode(), member.GetBarrier()}
		if j := js.byTicket[t]; j != nil {
			delete(js.byTicket, t)
			j.formed <- roster
		}
	}
}

func (s controlService) JoinGroup(stream weftv1.ControlService_JoinGroupServer) error {
	id, err := caller(stream.Context())
	if err != nil {
		return err
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	term := s.store.Term()
	if term == nil {
		return errNoEtcd
	}
	name, member := request.GetNamespace()+"/"+request.GetName(), request.GetMember()
	place := store.Place{
		Rank: request.Rank, Node: id.Name, Barrier: member.GetBarrier(), Endpoint: member.GetEndpoint(),
		Segment: member.GetSegment(), SegmentSize: member.GetSegmentSize(), Stream: rand.Uint64(), Replica: term.Replica,
	}
	formed, leave := s.joiners.enter(place)
	defer leave()
	if err := s.takePlace(term, name, request.GetSize(), place); err != nil {
		return streamError(term, err)
	}
	_ = stream.Send(&weftv1.JoinGroupResponse{}) // a failure shows in Recv
	givenUp := make(chan struct{})
	go func() {
		_, _ = stream.Recv()
		close(givenUp)
	}()
	for {
		select {
		case roster := <-formed:
			return stream.Send(roster)
		case <-term.Done():
			return errNoEtcd
		case <-givenUp:
			leave()
			return streamError(term, s.vacate(term, name))
		case <-time.After(placeCheckEvery):
			if !s.placed(name, place) && len(formed) == 0 {
				return errDisplaced
			}
		}
	}
}

// placed reports whether the place is still its call's. A late write for an
// earlier call of the same client can take it.
func (r *replica) placed(name string, place store.Place) (held bool) {
	r.store.Read(func(v *store.View) {
		held = slices.ContainsFunc(v.Group(name).Places, func(p store.Place) bool { return p.Stream == place.Stream })
	})
	return held
}

// takePlace adds a place to a group, and forms the group if that fills it.
func (r *replica) takePlace(term *store.Term, name string, size uint32, place store.Place) error {
	r.grouping.Lock()
	defer r.grouping.Unlock()
	var refusal error
	var roster *weftv1.JoinGroupResponse
	err := r.store.Update(term, func(tx *store.Txn) error {
		group := tx.Group(name)
		group.Places = slices.DeleteFunc(slices.Clone(group.Places), func(p store.Place) bool {
			return ticketOf(p) == ticketOf(place) || r.vacant(term, tx.View(), p)
		})
		roster = nil
		if refusal = refusePlace(tx.View(), group, size, place); refusal == nil {
			group = store.Group{Size: size, Places: append(group.Places, place)}
			if len(group.Places) == int(size) {
				roster, group = rosterOf(group), store.Group{}
				tx.PutFormed(term, roster)
			}
		}
		// A refusal writes too, so that etcd confirms the view that it rests on.
		tx.PutGroup(name, group)
		return nil
	})
	if err != nil {
		return err
	}
	if roster != nil {
		err := r.store.Update(term, func(tx *store.Txn) error { tx.RemoveFormed(roster); return nil })
		if err != nil {
			r.config.Log.Warn("a formed group stays in etcd until this controller's lease ends", "group", name, "error", err)
		}
	}
	return refusal
}

func refusePlace(v *store.View, group store.Group, size uint32, place store.Place) error {
	if len(group.Places) == 0 && v.CountGroups() >= maxFormingGroups {
		return status.Errorf(codes.ResourceExhausted, "%d groups are waiting for members: try again once some have formed", maxFormingGroups)
	}
	for _, p := range group.Places {
		switch {
		case group.Size != size:
			return status.Errorf(codes.FailedPrecondition, "a member on node %s gave its size as %d, not %d: give the same size, or use another name", p.Node, group.Size, size)
		case p.Rank != nil && place.Rank != nil && *p.Rank == *place.Rank:
			return status.Errorf(codes.AlreadyExists, "a member on node %s has rank %d: ask for another, or for none", p.Node, *p.Rank)
		}
	}
	return nil
}

// rosterOf gives out the ranks. Those who asked for one go first, so whether a
// group forms does not depend on the order of arrival.
func rosterOf(group store.Group) *weftv1.JoinGroupResponse {
	members := make([]*weftv1.GroupMember, group.Size)
	var unranked []*weftv1.GroupMember
	for _, p := range group.Places {
		member := &weftv1.GroupMember{Node: p.Node, Barrier: p.Barrier, Endpoint: p.Endpoint, Segment: p.Segment, SegmentSize: p.SegmentSize}
		if p.Rank != nil {
			members[*p.Rank] = member
		} else {
			unranked = append(unranked, member)
		}
	}
	for rank := range members {
		if members[rank] == nil {
			members[rank], unranked = unranked[0], unranked[1:]
		}
	}
	return &weftv1.JoinGroupResponse{Id: rand.Uint64() | 1, Members: members}
}

// vacant reports whether the call that held a place has ended, as far as this
// replica can tell.
func (r *replica) vacant(term *store.Term, v *store.View, p store.Place) bool {
	if p.Replica == term.Replica {
		return !r.joiners.hold(p)
	}
	return !v.Runs(p.Replica)
}

// vacate removes a group's vacant places.
func (r *replica) vacate(term *store.Term, name string) error {
	r.grouping.Lock()
	defer r.grouping.Unlock()
	return r.store.Update(term, func(tx *store.Txn) error {
		group := tx.Group(name)
		held := slices.DeleteFunc(slices.Clone(group.Places), func(p store.Place) bool { return r.vacant(term, tx.View(), p) })
		if len(held) < len(group.Places) {
			tx.PutGroup(name, store.Group{Size: group.Size, Places: held})
		}
		return nil
	})
}

// sweepGroups frees the places that a failed replica or write has left behind.
func (r *replica) sweepGroups(term *store.Term) error {
	var names []string
	r.store.Read(func(v *store.View) {
		for name, group := range v.Groups() {
			if len(names) < store.MaxChanges && slices.ContainsFunc(group.Places, func(p store.Place) bool { return r.vacant(term, v, p) }) {
				names = append(names, name)
			}
		}
	})
	for _, name := range names {
		if err := r.vacate(term, name); err != nil {
			return err
		}
	}
	return nil
}
