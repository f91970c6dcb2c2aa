package simulated

import (
	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Revoke is done at once, since nobody maps a simulated segment.
func (h handler) Revoke(segment *weftv1.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	revoked := proto.CloneOf(segment)
	if held := h.entries[segment.GetName()]; held.GetId() == segment.GetId() {
		revoked = proto.CloneOf(held)
		h.entries[segment.GetName()] = revoked
	}
	revoked.Revocation = weftv1.Revocation_REVOCATION_DONE
	h.uplink.Report(&weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_REVOKE, Entry: revoked})
}
