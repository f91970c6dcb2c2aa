package controller

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxListed bounds the entries and sessions of one full state.
const maxListed = 1 << 20

// listing is what a full state has named so far.
type listing struct {
	entries map[string]bool   // by store.Name
	epochs  map[string]uint64 // by peer
}

// storeState applies a chunk of an agent's full state. It writes only what
// differs, so agents that return to a restarted controller cost little.
func (a *attachment) storeState(ctx context.Context, chunk *weftv1.StateChunk) error {
	if a.listed.entries == nil {
		a.listed = listing{entries: map[string]bool{}, epochs: map[string]uint64{}}
	}
	if len(a.listed.entries)+len(a.listed.epochs) > maxListed {
		return status.Errorf(codes.ResourceExhausted, "the agent's state has over %d entries and sessions: publish fewer", maxListed)
	}
	for _, entry := range chunk.GetEntries() {
		a.adoptEntry(entry)
	}
	// An entry that is stored already was checked then.
	var changed, entries []*weftv1.Entry
	a.store.Read(func(v *store.View) {
		for _, entry := range chunk.GetEntries() {
			if name := store.NameOf(entry); proto.Equal(entry, v.Entry(a.node, name)) {
				a.listed.entries[name] = true
			} else {
				changed = append(changed, entry)
			}
		}
	})
	for _, entry := range changed {
		if err := checkItem(entry); err != nil {
			a.config.Log.Warn("dropping a malformed entry", "node", a.node, "error", err)
			continue
		}
		entries = append(entries, entry)
		a.listed.entries[store.NameOf(entry)] = true
	}
	err := a.update(ctx, func(tx *store.Txn, _ store.Node) {
		for _, entry := range entries {
			tx.PutEntry(entry)
		}
	})
	if err != nil {
		return err
	}
	err = a.update(ctx, func(tx *store.Txn, self store.Node) {
		for _, report := range chunk.GetSessions() {
			storeReport(tx, self, report, false, "")
			a.listed.epochs[report.GetPeer()] = report.GetEpoch()
		}
	})
	if err != nil || !chunk.GetLast() {
		return err
	}
	listed := a.listed
	a.listed = listing{}
	return a.finishState(ctx, listed)
}

// finishState removes what the state did not list, and tells the agent what it
// may have missed of its sessions.
func (a *attachment) finishState(ctx context.Context, listed listing) error {
	var stale []string
	a.store.Read(func(v *store.View) {
		for name := range v.Entries(a.node) {
			if !listed.entries[name] {
				stale = append(stale, name)
			}
		}
	})
	for part := range slices.Chunk(stale, store.MaxChanges) {
		err := a.update(ctx, func(tx *store.Txn, _ store.Node) {
			for _, name := range part {
				tx.RemoveEntry(a.node, name)
			}
		})
		if err != nil {
			return err
		}
	}

	// An unlisted session that the agent never reported may be a grant that it
	// has yet to get.
	err := a.endSessions(ctx, "node "+a.node+" has left it", func(session store.Session) bool {
		own, other := session.From(a.node)
		return own.Up && listed.epochs[other.Node] != session.Epoch
	})
	if err != nil {
		return err
	}
	a.store.Read(func(v *store.View) {
		for peer, session := range v.Sessions(a.node) {
			if session.Live() || listed.epochs[peer] != 0 {
				a.outbox.note(peer, nodeNews|sessionNews)
			}
		}
	})
	return nil
}
