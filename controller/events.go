package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxItemBytes keeps a full batch, stored both in the history and in the
	// directory, under etcd's default of 1.5 MiB for a request.
	maxItemBytes   = 8 << 10
	maxAllowBytes  = 4 << 10
	maxReasonBytes = 1 << 10
)

// storeEvents applies a batch in one transaction, skipping what a stream before
// has stored, and acknowledges it.
func (a *attachment) storeEvents(ctx context.Context, events []*weftv1.Event) error {
	for i, event := range events {
		if err := a.adoptEvent(event); err != nil {
			a.config.Log.Warn("dropping a malformed event", "node", a.node, "sequence", event.GetSequence(), "error", err)
			events[i] = &weftv1.Event{
				Type: weftv1.EventType_EVENT_TYPE_GAP, Time: timestamppb.Now(), Node: a.node, Incarnation: a.incarnation,
				Sequence: event.GetSequence(), Lost: 1, Reason: "a malformed event: see the controller's log",
			}
		}
	}
	var acked uint64
	err := a.update(ctx, func(tx *store.Txn, self store.Node) {
		acked = tx.Acked(a.node)
		for _, event := range events {
			if event.GetSequence() > acked {
				acked = event.GetSequence()
				applyEvent(tx, self, event)
				tx.Record(event)
				tx.PutAcked(a.node, acked)
			}
		}
	})
	if err == nil {
		err = a.retireRevocations(ctx, events)
	}
	if err == nil {
		a.outbox.acknowledge(acked)
	}
	return err
}

// adoptEvent checks an agent's event, and overwrites whatever it says of its source.
func (a *attachment) adoptEvent(event *weftv1.Event) error {
	event.Cursor, event.Node, event.Incarnation = "", a.node, a.incarnation
	if event.GetType() != weftv1.EventType_EVENT_TYPE_AUDIT {
		event.Audit = nil
	}
	if !event.GetTime().IsValid() {
		event.Time = timestamppb.Now()
	}
	if len(event.GetReason()) > maxReasonBytes {
		event.Reason = strings.ToValidUTF8(event.GetReason()[:maxReasonBytes], "")
	}
	switch event.GetType() {
	case weftv1.EventType_EVENT_TYPE_PUBLISH, weftv1.EventType_EVENT_TYPE_UNPUBLISH, weftv1.EventType_EVENT_TYPE_REVOKE,
		weftv1.EventType_EVENT_TYPE_CONNECT, weftv1.EventType_EVENT_TYPE_DISCONNECT:
		if event.GetEntry() == nil {
			return errors.New("it has no entry")
		}
		a.adoptEntry(event.GetEntry())
	case weftv1.EventType_EVENT_TYPE_SESSION_UP, weftv1.EventType_EVENT_TYPE_SESSION_DOWN, weftv1.EventType_EVENT_TYPE_ROUTE:
		if event.GetSession() == nil {
			return errors.New("it has no session")
		}
	case weftv1.EventType_EVENT_TYPE_AUDIT:
		if err := a.adoptAudit(event); err != nil {
			return err
		}
	case weftv1.EventType_EVENT_TYPE_GAP, weftv1.EventType_EVENT_TYPE_TRAP:
	default:
		return fmt.Errorf("an agent cannot report %v", event.GetType())
	}
	return checkItem(event)
}

// adoptEntry puts an entry on the agent's node, and cuts a long access list.
func (a *attachment) adoptEntry(entry *weftv1.Entry) {
	entry.Node = a.node
	size := 0
	for i, rule := range entry.GetAllow() {
		if size += len(rule) + 3; size > maxAllowBytes {
			entry.Allow, entry.AllowOmitted = entry.GetAllow()[:i], uint32(len(entry.GetAllow())-i)
			return
		}
	}
}

func checkItem(item proto.Message) error {
	if size := proto.Size(item); size > maxItemBytes {
		return fmt.Errorf("it has %d bytes, over the limit of %d", size, maxItemBytes)
	}
	return protovalidate.Validate(item)
}

func applyEvent(tx *store.Txn, self store.Node, event *weftv1.Event) {
	entry := event.GetEntry()
	switch event.GetType() {
	case weftv1.EventType_EVENT_TYPE_PUBLISH:
		tx.PutEntry(entry)
	case weftv1.EventType_EVENT_TYPE_UNPUBLISH:
		tx.RemoveEntry(self.Name, store.NameOf(entry))
	case weftv1.EventType_EVENT_TYPE_REVOKE:
		storeRevoked(tx, entry)
	case weftv1.EventType_EVENT_TYPE_CONNECT, weftv1.EventType_EVENT_TYPE_DISCONNECT:
		// A disconnect can follow the unpublish, and must not undo it.
		if present := tx.Entry(self.Name, store.NameOf(entry)); present != nil && present.GetId() == entry.GetId() {
			tx.PutEntry(entry)
		}
	case weftv1.EventType_EVENT_TYPE_SESSION_UP, weftv1.EventType_EVENT_TYPE_ROUTE:
		storeReport(tx, self, event.GetSession(), false, "")
	case weftv1.EventType_EVENT_TYPE_SESSION_DOWN:
		storeReport(tx, self, event.GetSession(), true, event.GetReason())
	default:
	}
}
