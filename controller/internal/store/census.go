package store

import (
	"iter"
	"maps"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Census sums up the directory.
type Census struct {
	Segments, Endpoints int
	SegmentBytes        int64
}

// Census costs nothing: the view keeps it as the directory changes.
func (v *View) Census() Census { return v.census }

// PendingRevocations yields the entries in that state, in no order.
func (v *View) PendingRevocations() iter.Seq[*weftv1.Entry] { return maps.Keys(v.revoking) }

// recount notes that one entry has replaced another. Either may be nil.
func (v *View) recount(before, after *weftv1.Entry) {
	v.census.add(before, -1)
	v.census.add(after, 1)
	delete(v.revoking, before)
	if after.GetRevocation() == weftv1.Revocation_REVOCATION_PENDING {
		v.revoking[after] = struct{}{}
	}
}

func (c *Census) add(entry *weftv1.Entry, n int) {
	if entry.GetKind() == weftv1.EntryKind_ENTRY_KIND_SEGMENT {
		c.Segments += n
		c.SegmentBytes += int64(n) * entry.GetSize()
	} else if entry != nil {
		c.Endpoints += n
	}
}
