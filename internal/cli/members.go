package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func nodeCommand(verb, short string) *cobra.Command {
	return &cobra.Command{Use: verb + " NODE", Short: short, Example: "  weft node " + verb + " n4", Args: arguments(1, 1)}
}

func nodeAddCommand() *cobra.Command {
	cmd := nodeCommand("add", "List a node as a member, even one that was removed")
	cmd.Example += "\n  weft node add n5 --relay --set-label zone=b --partition default=full,storage=limited"
	member := &weftv1.Member{}
	flags := cmd.Flags()
	flags.Uint32Var(&member.Id, "id", 0, "give it the id `N` (default: the one it has, or the next free one)")
	flags.BoolVar(&member.Relay, "relay", false, "let it forward the sessions of others")
	// Not --label, whose variable holds the labels of an agent on this host.
	flags.StringToStringVar(&member.Labels, "set-label", nil, "give it the label `KEY=VALUE`, which overrides its agent's")
	flags.StringToStringVar(&member.Partitions, "partition", nil, "put it in a partition, as `NAME=full|limited`; with none, it is default=full")
	return changeCommand(cmd, func(request *weftv1.ChangeConfigRequest, name string) {
		member.Name = name
		request.Change = &weftv1.ChangeConfigRequest_AddNode{AddNode: member}
	})
}

func nodeRemoveCommand() *cobra.Command {
	cmd := nodeCommand("remove", "Shut a node out, forget it, and void its certificates")
	return changeCommand(cmd, func(request *weftv1.ChangeConfigRequest, name string) {
		request.Change = &weftv1.ChangeConfigRequest_RemoveNode{RemoveNode: name}
	})
}

func nodeDisableCommand() *cobra.Command {
	cmd := nodeCommand("disable", "Shut a node out until it is enabled")
	return changeCommand(cmd, func(request *weftv1.ChangeConfigRequest, name string) {
		request.Change = &weftv1.ChangeConfigRequest_DisableNode{DisableNode: name}
	})
}

func nodeEnableCommand() *cobra.Command {
	cmd := nodeCommand("enable", "Let a disabled node back in")
	return changeCommand(cmd, func(request *weftv1.ChangeConfigRequest, name string) {
		request.Change = &weftv1.ChangeConfigRequest_EnableNode{EnableNode: name}
	})
}

type endedRow struct {
	NodeA string `json:"node_a"`
	NodeB string `json:"node_b"`
	Epoch uint64 `json:"epoch"`
}

func (r endedRow) cells() []string {
	return []string{fmt.Sprintf("ended epoch %d of %s and %s", r.Epoch, r.NodeA, r.NodeB)}
}

func sessionEndCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "end NODE PEER",
		Short:   "End the session of two nodes; their next use starts another",
		Example: "  weft session end n1 n2",
		Args:    arguments(2, 2),
	}
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		session, err := client.EndSession(ctx, cmd.Flags().Arg(0), cmd.Flags().Arg(1))
		if err != nil {
			return err
		}
		return printLine(os.Stdout, output, endedRow{NodeA: session.GetNodeA(), NodeB: session.GetNodeB(), Epoch: session.GetEpoch()})
	})
}
