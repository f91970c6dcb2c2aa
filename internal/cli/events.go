package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type eventRow struct {
	Time        time.Time `json:"time"`
	Type        string    `json:"type"`
	Node        string    `json:"node"`
	Incarnation string    `json:"incarnation"`
	Sequence    uint64    `json:"sequence,omitempty"`
	Kind        string    `json:"kind,omitempty"`
	Namespace   string    `json:"namespace,omitempty"`
	Name        string    `json:"name,omitempty"`
	Size        int64     `json:"size,omitempty"`
	Revocation  string    `json:"revocation,omitempty"`
	// Peer is the session's other node, or the node of who connected.
	Peer   string  `json:"peer,omitempty"`
	UID    *uint32 `json:"uid,omitempty"`
	Epoch  uint64  `json:"epoch,omitempty"`
	Lost   uint64  `json:"lost,omitempty"`
	Reason string  `json:"reason,omitempty"`
	// Of an audit event.
	Actor   string `json:"actor,omitempty"`
	Action  string `json:"action,omitempty"`
	Target  string `json:"target,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	// Repeats is how many more audit events or traps this one stands for.
	Repeats  uint64 `json:"repeats,omitempty"`
	Revision uint64 `json:"revision,omitempty"`
	Trap     string `json:"trap,omitempty"`
	Route    string `json:"route,omitempty"`
	// Path is a route's or a trap's: an address, or "via RELAY".
	Path string `json:"path,omitempty"`
}

func newEventRow(e *weftv1.Event) eventRow {
	r := eventRow{
		Time: e.GetTime().AsTime(), Type: word(e.GetType(), "EVENT_TYPE_"), Node: e.GetNode(),
		Incarnation: incarnationID(e.GetIncarnation()), Sequence: e.GetSequence(),
		Peer: e.GetSession().GetPeer(), Epoch: e.GetSession().GetEpoch(), Lost: e.GetLost(), Reason: e.GetReason(),
		Revision: e.GetRevision(),
	}
	if entry := e.GetEntry(); entry != nil {
		r.Kind, r.Namespace, r.Name, r.Size = word(entry.GetKind(), "ENTRY_KIND_"), entry.GetNamespace(), entry.GetName(), entry.GetSize()
		r.Revocation = enumWord(entry.GetRevocation())
	}
	if client := e.GetClient(); client != nil {
		r.Peer, r.UID = client.GetNode(), new(client.GetUid())
	}
	if audit := e.GetAudit(); audit != nil {
		r.Actor, r.Action, r.Target = audit.GetActor(), audit.GetAction(), audit.GetTarget()
		r.Outcome, r.Repeats = word(audit.GetOutcome(), "AUDIT_OUTCOME_"), audit.GetRepeats()
	}
	if trap := e.GetTrap(); trap != nil {
		r.Trap, r.Peer, r.Path, r.Repeats = word(trap.GetKind(), "TRAP_KIND_"), trap.GetPeer(), trap.GetPath(), uint64(trap.GetRepeats())
	}
	if route := e.GetSession().GetRoute(); route.GetKind() != weftv1.RouteKind_ROUTE_KIND_UNSPECIFIED {
		r.Route, r.Path = word(route.GetKind(), "ROUTE_KIND_"), route.GetAddress()
		if route.GetVia() != "" {
			r.Path = "via " + route.GetVia()
		}
	}
	return r
}

func (r eventRow) cells() []string {
	var details []string
	if r.Outcome != "" {
		details = append(details, strings.TrimSpace(r.Action+" "+r.Target), "by "+r.Actor+":", r.Outcome)
	}
	if r.Revision != 0 {
		details = append(details, fmt.Sprintf("revision %d", r.Revision))
	}
	if r.Trap != "" {
		details = append(details, r.Trap, "to "+r.Peer)
	}
	if r.Name != "" {
		details = append(details, r.Kind+" "+r.Node+"/"+r.Name)
	}
	if r.Revocation != "" {
		details = append(details, "revocation "+r.Revocation)
	}
	if r.UID != nil {
		details = append(details, fmt.Sprintf("by uid %d on %s", *r.UID, r.Peer))
	}
	if r.Epoch != 0 {
		details = append(details, fmt.Sprintf("with %s, epoch %d", r.Peer, r.Epoch))
	}
	if r.Route != "" {
		details = append(details, "over "+r.Route)
	}
	if r.Path != "" {
		details = append(details, r.Path)
	}
	if r.Repeats != 0 {
		details = append(details, fmt.Sprintf("and %d more", r.Repeats))
	}
	if r.Lost != 0 {
		details = append(details, fmt.Sprintf("%d events were not kept", r.Lost))
	}
	if r.Reason != "" {
		details = append(details, "("+r.Reason+")")
	}
	return []string{r.Time.Local().Format("2006-01-02 15:04:05.000"), r.Node, r.Type, printable(strings.Join(details, " "))}
}

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Print what has happened in the fabric",
		Long: `Print the events that the controller has kept, oldest first. With --follow, go on
printing them as they come, across restarts of the controller; -o json then gives
one object a line in place of an array.`,
		Example: `  weft events
  weft events --node n2 --type session_down,trap --last 20
  weft events --follow -o json | jq .reason`,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until stopped")
	var filter admin.EventFilter
	types := &choices{enumChoice(func(t weftv1.EventType) { filter.Types = append(filter.Types, t) })}
	cmd.Flags().Var(types, "type", "print only these types, with commas between: "+alternatives(types.words))
	cmd.Flags().StringVar(&filter.Node, "node", "", "print only what happened at `NODE`, or names it")
	cmd.Flags().Uint16Var(&filter.Last, "last", 0, "begin with the newest `N` of the history (default: all)")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		if err := checkFilter("node", filter.Node); err != nil {
			return err
		}
		if *follow {
			ctx, stop := untilSignal(ctx)
			defer stop()
			err := client.Follow(ctx, filter, func(e *weftv1.Event) error { return printLine(os.Stdout, output, newEventRow(e)) })
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		events, err := client.EventsWhere(ctx, filter)
		if err != nil {
			return err
		}
		var rows []eventRow
		for _, e := range events {
			rows = append(rows, newEventRow(e))
		}
		return printList(os.Stdout, output, []string{"TIME", "NODE", "EVENT", "DETAILS"}, rows)
	})
}
