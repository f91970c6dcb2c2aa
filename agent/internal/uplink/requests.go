package uplink

import (
	"context"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxRequests bounds the peers that await an answer at one time.
const maxRequests = 16_384

// request is a session request that has had no answer.
type request struct {
	message  *weftv1.SessionRequest
	deadline time.Time
	// sent is whether it has gone out on the present stream.
	sent bool
}

// RequestSession asks for a session with peer whose epoch is above lastEpoch,
// the pair's last. floor is the highest epoch the node has seen. It never blocks
// and never calls the Handler. Unless it returns an error, the Handler later gets
// a Grant or, within about two seconds, a Refuse. A second request for a peer
// replaces the first.
func (u *Uplink) RequestSession(peer string, floor, lastEpoch uint64) error {
	if err := names.Check("node", peer); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.requests) >= maxRequests {
		return fault.New(fault.Limit, "%d sessions are already being started: try again", maxRequests).At(peer)
	}
	u.requests[peer] = &request{
		message:  &weftv1.SessionRequest{Peer: peer, Floor: floor, LastEpoch: lastEpoch},
		deadline: time.Now().Add(patience),
	}
	u.wakeSender()
	return nil
}

// unsentRequests returns the requests that the present stream has yet to carry.
func (u *Uplink) unsentRequests() []*weftv1.SessionRequest {
	u.mu.Lock()
	defer u.mu.Unlock()
	var unsent []*weftv1.SessionRequest
	for _, r := range u.requests {
		if !r.sent {
			r.sent = true
			unsent = append(unsent, r.message)
		}
	}
	return unsent
}

// granted settles the request that a grant answers. A repeat of an old grant
// answers none.
func (u *Uplink) granted(grant *weftv1.SessionGrant) {
	u.mu.Lock()
	defer u.mu.Unlock()
	peer := grant.GetPeer().GetName()
	if r := u.requests[peer]; r != nil && grant.GetEpoch() > r.message.GetLastEpoch() {
		delete(u.requests, peer)
	}
}

// ended asks again if the session that answered a request was over before its
// grant went out.
func (u *Uplink) ended(end *weftv1.SessionEnd) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if r := u.requests[end.GetPeer()]; r != nil && end.GetEpoch() > r.message.GetLastEpoch() {
		r.sent = false
		u.wakeSender()
	}
}

// refused settles the request that a refusal answers, and returns its error, or
// nil if there is no such request.
func (u *Uplink) refused(refusal *weftv1.SessionRefusal) *fault.Error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.requests[refusal.GetPeer()] == nil {
		return nil
	}
	delete(u.requests, refusal.GetPeer())
	code := fault.Refused
	switch refusal.GetCause() {
	case weftv1.RefusalCause_REFUSAL_CAUSE_UNKNOWN_NODE:
		code = fault.UnknownNode
	case weftv1.RefusalCause_REFUSAL_CAUSE_NODE_DOWN:
		code = fault.Unreachable
	case weftv1.RefusalCause_REFUSAL_CAUSE_SELF:
		code = fault.Invalid
	case weftv1.RefusalCause_REFUSAL_CAUSE_FORBIDDEN:
		code = fault.Permission
	case weftv1.RefusalCause_REFUSAL_CAUSE_UNSPECIFIED:
	}
	return fault.New(code, "%s", refusal.GetMessage()).At(refusal.GetPeer())
}

// expireRequests refuses the requests that no controller answers in time.
func (u *Uplink) expireRequests(ctx context.Context) {
	ticker := time.NewTicker(patience / 8)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			for _, peer := range u.takeOverdue(now) {
				u.delivering.Lock()
				u.config.Handler.Refuse(peer, u.unreachable("a new session", "no answer in "+patience.String()).At(peer))
				u.delivering.Unlock()
			}
		}
	}
}

func (u *Uplink) takeOverdue(now time.Time) (peers []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for peer, r := range u.requests {
		if now.After(r.deadline) {
			delete(u.requests, peer)
			peers = append(peers, peer)
		}
	}
	return peers
}
