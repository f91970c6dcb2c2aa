package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft"
)

func agentFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("agent", "", "the agent's `SOCKET` (default /run/weft/agent.sock, else n1 of \"weft dev\")")
}

// withAgent gives cmd the --agent flag and makes it call run while attached.
func withAgent(cmd *cobra.Command, run func(ctx context.Context, client *weft.Client, args []string) error) *cobra.Command {
	socket := agentFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := weft.Attach(cmd.Context(), &weft.AttachOptions{Socket: *socket})
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd.Context(), client, args)
	}
	return cmd
}

func namespaceFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("namespace", "n", "", "look for the name in `NAMESPACE` (default: your own)")
}

const allowHelp = `With no --allow, only your own uid gets in, on any node; in a pod, your namespace.
A rule is "read:" or "rw:" and then * or conditions that must all hold: node=NAME,
label.KEY=VALUE, uid=N, gid=N, namespace=NAME, serviceaccount=NAMESPACE/NAME. Only
the last two admit another namespace; namespace=* admits all.`

// allowFlag adds --allow and returns a function that gives its rules.
func allowFlag(cmd *cobra.Command) func() []weft.Rule {
	texts := cmd.Flags().StringArray("allow", nil, "admit those who match `RULE`; repeat it for more")
	return func() []weft.Rule {
		var rules []weft.Rule
		for _, text := range *texts {
			rules = append(rules, weft.Rule(text))
		}
		return rules
	}
}
