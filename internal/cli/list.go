package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type nodeRow struct {
	Name        string            `json:"name"`
	ID          uint32            `json:"id"`
	State       string            `json:"state"`
	Connected   bool              `json:"connected"`
	Incarnation string            `json:"incarnation"`
	Since       time.Time         `json:"since"`
	Addresses   []string          `json:"addresses"`
	Labels      map[string]string `json:"labels"`
}

func (r nodeRow) cells() []string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		labels = append(labels, key+"="+r.Labels[key])
	}
	return []string{r.Name, fmt.Sprint(r.ID), r.State, r.Incarnation, humanize.Time(r.Since), strings.Join(r.Addresses, ","), strings.Join(labels, ",")}
}

func nodeListCommand() *cobra.Command {
	return withController(&cobra.Command{
		Use:   "list",
		Short: "List the nodes",
		Example: `  weft node list
  weft node list -o json | jq -r '.[] | select(.state == "down").name'`,
	}, func(ctx context.Context, client *admin.Client, output format) error {
		nodes, err := client.Nodes(ctx)
		if err != nil {
			return err
		}
		var rows []nodeRow
		for _, n := range nodes {
			labels := map[string]string{} // {} and not null
			maps.Copy(labels, n.GetLabels())
			rows = append(rows, nodeRow{
				Name: n.GetName(), ID: n.GetId(), State: word(n.GetState(), "NODE_STATE_"), Connected: n.GetConnected(),
				Incarnation: incarnationID(n.GetIncarnation()), Since: n.GetSince().AsTime(),
				Addresses: append([]string{}, n.GetAddresses()...), Labels: labels,
			})
		}
		return printList(os.Stdout, output, []string{"NAME", "ID", "STATE", "INCARNATION", "SINCE", "ADDRESSES", "LABELS"}, rows)
	})
}

type sessionRow struct {
	NodeA        string    `json:"node_a"`
	NodeB        string    `json:"node_b"`
	Epoch        uint64    `json:"epoch"`
	State        string    `json:"state"`
	IncarnationA string    `json:"incarnation_a"`
	IncarnationB string    `json:"incarnation_b"`
	Since        time.Time `json:"since"`
	Reason       string    `json:"reason,omitempty"`
	// Route is tcp, rdma or relay; empty between links and after the end.
	Route   string `json:"route,omitempty"`
	Via     string `json:"via,omitempty"`
	Address string `json:"address,omitempty"`
}

func (r sessionRow) cells() []string {
	return []string{r.NodeA, r.NodeB, fmt.Sprint(r.Epoch), r.State, strings.TrimSpace(r.Route + " " + r.Via), humanize.Time(r.Since), r.Reason}
}

func sessionListCommand() *cobra.Command {
	return withController(&cobra.Command{
		Use:     "list",
		Short:   "List the latest session of each pair of nodes that has had one",
		Example: "  weft session list\n  weft session list -o json",
	}, func(ctx context.Context, client *admin.Client, output format) error {
		sessions, err := client.Sessions(ctx)
		if err != nil {
			return err
		}
		var rows []sessionRow
		for _, s := range sessions {
			var route string
			if kind := s.GetRoute().GetKind(); kind != weftv1.RouteKind_ROUTE_KIND_UNSPECIFIED {
				route = word(kind, "ROUTE_KIND_")
			}
			rows = append(rows, sessionRow{
				NodeA: s.GetNodeA(), NodeB: s.GetNodeB(), Epoch: s.GetEpoch(), State: word(s.GetState(), "SESSION_STATE_"),
				IncarnationA: incarnationID(s.GetIncarnationA()), IncarnationB: incarnationID(s.GetIncarnationB()),
				Since: s.GetSince().AsTime(), Reason: cmp.Or(s.GetReason(), s.GetRoute().GetReason()),
				Route: route, Via: s.GetRoute().GetVia(), Address: s.GetRoute().GetAddress(),
			})
		}
		return printList(os.Stdout, output, []string{"NODE", "PEER", "EPOCH", "STATE", "ROUTE", "SINCE", "REASON"}, rows)
	})
}

type segmentRow struct {
	Node      string   `json:"node"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Size      int64    `json:"size"`
	Importers uint32   `json:"importers"`
	OwnerUID  uint32   `json:"owner_uid"`
	Allow     []string `json:"allow"`
}

func (r segmentRow) cells() []string {
	return []string{r.Node + "/" + r.Name, r.Namespace, humanize.IBytes(uint64(r.Size)), fmt.Sprint(r.Importers), fmt.Sprint(r.OwnerUID), strings.Join(r.Allow, " ")}
}

func segmentListCommand() *cobra.Command {
	return withController(&cobra.Command{
		Use:     "list",
		Short:   "List the published segments",
		Long:    "List the published segments from the controller's directory, which may lag a moment.",
		Example: "  weft segment list\n  weft segment list -o json | jq 'map(.size) | add'",
	}, func(ctx context.Context, client *admin.Client, output format) error {
		entries, err := client.Entries(ctx, weftv1.EntryKind_ENTRY_KIND_SEGMENT)
		if err != nil {
			return err
		}
		var rows []segmentRow
		for _, e := range entries {
			rows = append(rows, segmentRow{
				Node: e.GetNode(), Namespace: e.GetNamespace(), Name: e.GetName(), Size: e.GetSize(),
				Importers: e.GetImporters(), OwnerUID: e.GetOwner().GetUid(), Allow: append([]string{}, e.GetAllow()...),
			})
		}
		return printList(os.Stdout, output, []string{"SEGMENT", "NAMESPACE", "SIZE", "IMPORTERS", "UID", "ALLOW"}, rows)
	})
}
