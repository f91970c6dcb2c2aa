package session

import "time"

// controller models the rules of package controller for granting epochs.
type controller struct {
	away          bool
	store, backup records
}

// records has each pair's latest session, under the lower id first.
type records [maxNodes][maxNodes]record

type record struct {
	epoch, floor uint64
	incarnations [maxNodes]uint64
	ended        bool
}

func (w *world) record(e *end) *record {
	return &w.store[min(e.node.id, e.peer.id)][max(e.node.id, e.peer.id)]
}

// tell sends a message that may be lost, late or repeated.
func (w *world) tell(e *end, event Event) {
	if !w.oneIn(15) {
		w.post(e, event)
	}
	if w.oneIn(10) {
		w.after(w.upTo(4*time.Second), func() { w.step(e.node.ends[e.peer.id], event) })
	}
}

func (w *world) ask(e *end, last uint64) {
	floor := e.node.stored
	w.after(w.latency(), func() {
		if w.away || e.dead {
			w.post(e, Denied{errNoAnswer})
			return
		}
		r, own, other := w.record(e), e.node.id, e.peer.id
		if r.ended || r.epoch <= last || r.incarnations[own] != e.node.incarnation || r.incarnations[other] != e.peer.incarnation {
			// The peer's floor is not consulted: what the controller has of it may be old.
			*r = record{epoch: max(r.epoch, r.floor, floor, last) + 1}
			r.incarnations[own], r.incarnations[other] = e.node.incarnation, e.peer.incarnation
		}
		for _, to := range []*end{e, e.opposite()} {
			w.tell(to, Granted{Grant{Epoch: r.epoch, Local: to.node.incarnation, Remote: to.peer.incarnation}})
		}
	})
}

// report tells the controller that an end has left or declined an epoch.
func (w *world) report(e *end, epoch uint64) {
	floor := e.node.stored
	w.after(w.latency(), func() {
		if r := w.record(e); !w.away {
			r.floor = max(r.floor, floor)
			if epoch >= r.epoch && !r.ended {
				r.epoch, r.ended = epoch, true
				w.tell(e.opposite(), Ended{epoch, errEnded, ByController})
			}
		}
	})
}

// restartController has it come back with the given store.
func (w *world) restartController(store records) {
	w.away, w.store = true, store
	w.after(w.upTo(time.Second), func() { w.away = false })
}

func (w *world) announce(n *node) {
	for _, peer := range w.nodes {
		if peer != n && !w.away {
			w.tell(peer.ends[n.id], Announced{Incarnation: n.incarnation})
		}
	}
}
