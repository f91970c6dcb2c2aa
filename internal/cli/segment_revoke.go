package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type revokedRow struct {
	Node       string `json:"node"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Revocation string `json:"revocation"`
}

func (r revokedRow) cells() []string {
	text := fmt.Sprintf("revoked %s/%s: %s", r.Node, r.Name, r.Revocation)
	if r.Revocation == "pending" {
		text += " until its owner has moved the memory, which a process on " + r.Node + " may have mapped"
	}
	return []string{text}
}

func segmentRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [NODE/]NAME",
		Short: "Take a segment from all its importers",
		Long: `Have a segment's agent stop serving it, and refuse new imports. If a process on its
host may have mapped it, "weft segment list" shows it as pending until the owner
has unpublished it. The owner keeps the contents, and may publish them again.`,
		Example: "  weft segment revoke n1/prices\n  weft segment revoke prices --namespace web",
		Args:    arguments(1, 1),
	}
	namespace := cmd.Flags().String("namespace", names.DefaultNamespace, "the segment's `NAMESPACE`, as the list shows it")
	id := cmd.Flags().String("id", "", "revoke only the publication with this `ID` from \"weft segment list -o json\", even if its node is down")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) (err error) {
		segment := &weftv1.Entry{Namespace: *namespace, Name: cmd.Flags().Arg(0)}
		if node, name, found := strings.Cut(segment.GetName(), "/"); found {
			segment.Node, segment.Name = node, name
		}
		if *id == "" {
			if segment, err = findSegment(ctx, client, segment); err != nil {
				return err
			}
		} else if segment.Id, err = strconv.ParseUint(*id, 16, 64); err != nil || segment.GetNode() == "" {
			return usageError(cmd, errors.New("--id takes up to 16 hexadecimal digits, and the segment as NODE/NAME"))
		}
		state, err := client.RevokeSegment(ctx, segment)
		if err != nil {
			return err
		}
		return printLine(os.Stdout, output, revokedRow{segment.GetNode(), segment.GetNamespace(), segment.GetName(), word(state, "REVOCATION_")})
	})
}

// findSegment returns the one entry with a namespace, a name and, if given, a node.
func findSegment(ctx context.Context, client *admin.Client, wanted *weftv1.Entry) (found *weftv1.Entry, err error) {
	entries, err := client.Entries(ctx, weftv1.EntryKind_ENTRY_KIND_SEGMENT)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		switch {
		case e.GetNamespace() != wanted.GetNamespace() || e.GetName() != wanted.GetName():
		case wanted.GetNode() != "" && e.GetNode() != wanted.GetNode():
		case found != nil:
			return nil, fmt.Errorf("both %s and %s publish a segment %q: give it as NODE/NAME", found.GetNode(), e.GetNode(), e.GetName())
		default:
			found = e
		}
	}
	if found != nil {
		return found, nil
	}
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if node.GetName() == wanted.GetNode() && node.GetState() != weftv1.NodeState_NODE_STATE_UP {
			return nil, fmt.Errorf("node %s is %s, so its segments are not listed: try again once it is up, or give --id", node.GetName(), word(node.GetState(), "NODE_STATE_"))
		}
	}
	name := strings.TrimPrefix(wanted.GetNode()+"/"+wanted.GetName(), "/")
	return nil, fmt.Errorf(`no segment %q is published in namespace %q: see "weft segment list"`, name, wanted.GetNamespace())
}
