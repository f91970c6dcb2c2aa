package agent

import (
	"github.com/weftfabric/weft/agent/internal/host"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// refusalEvent returns the audit event of a host.Refused. The controller names
// the actor, which is this agent.
func refusalEvent(e host.Event) *weftv1.Event {
	return &weftv1.Event{
		Type: weftv1.EventType_EVENT_TYPE_AUDIT, Client: principalOf(e.Peer), Reason: e.Reason,
		Audit: &weftv1.Audit{Action: "quota.take", Target: e.Quota, Outcome: weftv1.AuditOutcome_AUDIT_OUTCOME_REFUSED, Repeats: uint64(e.Repeats)},
	}
}
