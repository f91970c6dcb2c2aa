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
	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func prefixFlag(cmd *cobra.Command, prefix *string) {
	cmd.Flags().StringVar(prefix, "prefix", "", "list only those whose name starts with `TEXT`")
}

// checkFilter refuses a name that nothing can have. An empty one filters nothing.
func checkFilter(kind, name string) error {
	if name == "" {
		return nil
	}
	return names.Check(kind, name)
}

type nodeRow struct {
	Name        string            `json:"name"`
	ID          uint32            `json:"id"`
	State       string            `json:"state"`
	Connected   bool              `json:"connected"`
	Incarnation string            `json:"incarnation"`
	Since       time.Time         `json:"since"`
	Addresses   []string          `json:"addresses"`
	Labels      map[string]string `json:"labels"`
	// Reason is why it is down or has no controller.
	Reason string `json:"reason,omitempty"`
}

func (r nodeRow) cells() []string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		labels = append(labels, key+"="+r.Labels[key])
	}
	return []string{r.Name, fmt.Sprint(r.ID), r.State, r.Incarnation, humanize.Time(r.Since), strings.Join(r.Addresses, ","), strings.Join(labels, ","), r.Reason}
}

func nodeListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the nodes",
		Example: `  weft node list
  weft node list --selector zone=a --prefix gpu-
  weft node list --state down -o json | jq -r '.[].name'`,
	}
	filter := &weftv1.ListNodesRequest{}
	stateFlag(cmd, &filter.State)
	prefixFlag(cmd, &filter.NamePrefix)
	// Not --label, whose variable holds the labels of an agent on this host.
	cmd.Flags().StringToStringVarP(&filter.Labels, "selector", "l", nil, "list only those with the label `KEY=VALUE`; repeat it for more")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		nodes, err := client.NodesWhere(ctx, filter)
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
				Addresses: append([]string{}, n.GetAddresses()...), Labels: labels, Reason: n.GetReason(),
			})
		}
		return printList(os.Stdout, output, []string{"NAME", "ID", "STATE", "INCARNATION", "SINCE", "ADDRESSES", "LABELS", "REASON"}, rows)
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
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the latest session of each pair of nodes that has had one",
		Example: "  weft session list\n  weft session list --node n2 --state down -o json",
	}
	filter := &weftv1.ListSessionsRequest{}
	stateFlag(cmd, &filter.State)
	cmd.Flags().StringVar(&filter.Node, "node", "", "list only those of `NODE`")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		if err := checkFilter("node", filter.Node); err != nil {
			return err
		}
		sessions, err := client.SessionsWhere(ctx, filter)
		if err != nil {
			return err
		}
		var rows []sessionRow
		for _, s := range sessions {
			rows = append(rows, sessionRow{
				NodeA: s.GetNodeA(), NodeB: s.GetNodeB(), Epoch: s.GetEpoch(), State: word(s.GetState(), "SESSION_STATE_"),
				IncarnationA: incarnationID(s.GetIncarnationA()), IncarnationB: incarnationID(s.GetIncarnationB()),
				Since: s.GetSince().AsTime(), Reason: cmp.Or(s.GetReason(), s.GetRoute().GetReason()),
				Route: enumWord(s.GetRoute().GetKind()), Via: s.GetRoute().GetVia(), Address: s.GetRoute().GetAddress(),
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
	// ID tells it from earlier and later segments of its name.
	ID         string `json:"id"`
	Revocation string `json:"revocation,omitempty"`
}

func (r segmentRow) cells() []string {
	return []string{r.Node + "/" + r.Name, r.Namespace, humanize.IBytes(uint64(r.Size)), fmt.Sprint(r.Importers), fmt.Sprint(r.OwnerUID), r.Revocation, strings.Join(r.Allow, " ")}
}

func segmentListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the published segments",
		Long:    "List the published segments from the controller's directory, which may lag a moment.",
		Example: "  weft segment list\n  weft segment list --node n1 --prefix model-\n  weft segment list -o json | jq 'map(.size) | add'",
	}
	filter := &weftv1.ListSegmentsRequest{Kind: weftv1.EntryKind_ENTRY_KIND_SEGMENT}
	prefixFlag(cmd, &filter.NamePrefix)
	cmd.Flags().StringVar(&filter.Node, "node", "", "list only those on `NODE`")
	cmd.Flags().StringVarP(&filter.Namespace, "namespace", "n", "", "list only those in `NAMESPACE` (default: all)")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		if err := cmp.Or(checkFilter("node", filter.Node), checkFilter("namespace", filter.Namespace)); err != nil {
			return err
		}
		entries, err := client.EntriesWhere(ctx, filter)
		if err != nil {
			return err
		}
		var rows []segmentRow
		for _, e := range entries {
			rows = append(rows, segmentRow{
				Node: e.GetNode(), Namespace: e.GetNamespace(), Name: e.GetName(), Size: e.GetSize(),
				Importers: e.GetImporters(), OwnerUID: e.GetOwner().GetUid(), Allow: append([]string{}, e.GetAllow()...),
				ID: incarnationID(e.GetId()), Revocation: enumWord(e.GetRevocation()),
			})
		}
		return printList(os.Stdout, output, []string{"SEGMENT", "NAMESPACE", "SIZE", "IMPORTERS", "UID", "REVOCATION", "ALLOW"}, rows)
	})
}
