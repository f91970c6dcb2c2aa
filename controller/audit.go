package controller

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	maxAuditTextBytes = 512
	auditFlushEvery   = 500 * time.Millisecond
)

// audit records that the caller in ctx tried an action, which ended with err. A
// success is stored before audit returns. Anything else is damped, and audit
// does not block.
func (r *replica) audit(ctx context.Context, action, target string, err error) {
	event := auditEvent(ctx, action, target, err)
	if err == nil {
		// The change has been made, even if its caller has gone.
		r.storeAudits(context.WithoutCancel(ctx), event)
	} else if _, unknown := caller(ctx); unknown != nil {
		r.guard.strangers.add(event)
	} else {
		r.guard.known.add(event)
	}
}

// auditEvent is for a change that stores its audit event in its own transaction.
func auditEvent(ctx context.Context, action, target string, err error) *weftv1.Event {
	event := &weftv1.Event{
		Type: weftv1.EventType_EVENT_TYPE_AUDIT, Time: timestamppb.Now(), Reason: clipAudit(status.Convert(err).Message()),
		Audit: &weftv1.Audit{Action: clipAudit(action), Target: clipAudit(target), Outcome: outcomeOf(err)},
	}
	if id, err := caller(ctx); err == nil {
		event.Audit.Actor = auditName(id)
	} else if p, ok := peer.FromContext(ctx); ok {
		event.Audit.Actor = hostOf(p.Addr)
	}
	return event
}

func auditName(id pki.Identity) string { return string(id.Role) + "/" + id.Name }

func hostOf(address net.Addr) string {
	host, _, _ := net.SplitHostPort(address.String())
	return host
}

func outcomeOf(err error) weftv1.AuditOutcome {
	switch status.Code(err) {
	case codes.OK:
		return weftv1.AuditOutcome_AUDIT_OUTCOME_DONE
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown:
		return weftv1.AuditOutcome_AUDIT_OUTCOME_FAILED
	default:
		return weftv1.AuditOutcome_AUDIT_OUTCOME_REFUSED
	}
}

// clipAudit bounds a caller's text, and makes it fit for a protobuf string.
func clipAudit(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxAuditTextBytes)], "?")
}

// adoptAudit keeps an agent from putting an action down to somebody else.
func (a *attachment) adoptAudit(event *weftv1.Event) error {
	audit := event.GetAudit()
	if audit == nil {
		return errors.New("it has no audit")
	}
	audit.Actor = auditName(pki.Identity{Role: pki.RoleNode, Name: a.node})
	audit.Action, audit.Target = clipAudit(audit.GetAction()), clipAudit(audit.GetTarget())
	return nil
}

func (r *replica) flushRefusals(term *store.Term) error {
	now := time.Now()
	due := slices.Concat(r.guard.strangers.take(now, strangersAllowance), r.guard.known.take(now, knownAllowance))
	for part := range slices.Chunk(due, store.MaxChanges) {
		r.storeAudits(term, part...)
	}
	return nil
}

// storeAudits also logs the events, so that those which etcd fails to take are not lost.
func (r *replica) storeAudits(ctx context.Context, events ...*weftv1.Event) {
	for _, e := range events {
		a := e.GetAudit()
		r.config.Log.Info("audit", "actor", a.GetActor(), "action", a.GetAction(), "target", a.GetTarget(),
			"outcome", a.GetOutcome().String(), "reason", e.GetReason(), "repeats", a.GetRepeats())
	}
	err := r.store.Update(ctx, func(tx *store.Txn) error {
		for _, event := range events {
			tx.Record(event)
		}
		return nil
	})
	if err != nil {
		r.config.Log.Warn("audit events are only in this log", "count", len(events), "error", err)
	}
}
