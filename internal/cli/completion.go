package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// completionTimeout is how long a press of Tab may take.
const completionTimeout = 2 * time.Second

var shells = []string{"bash", "zsh", "fish"}

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the completion script for bash, zsh or fish",
		Long: `Print the completion script for bash, zsh or fish. It completes commands, flags and
their words, and asks the fabric for the names of nodes, segments and endpoints.
Bash needs the package bash-completion, and zsh needs compinit.`,
		Example: `  source <(weft completion bash)
  weft completion zsh >"${fpath[1]}/_weft"
  weft completion fish >~/.config/fish/completions/weft.fish`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(os.Stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(os.Stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(os.Stdout, true)
			}
			return fmt.Errorf("unknown shell %q: use %s", args[0], alternatives(shells))
		},
	}
}

// addCompletions completes the arguments and flags of cmd, and of all below it,
// by the words that stand for them in its help.
func addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(f)
		complete := completerOf(cmd, placeholder)
		switch value := f.Value.(type) {
		case *choice:
			complete = fixed(value.words)
		case *choices:
			complete = lastOfList(value.words)
		}
		_ = cmd.RegisterFlagCompletionFunc(f.Name, complete) // which keeps any that the flag has
	})
	if cmd.HasAvailableSubCommands() || cmd.ValidArgsFunction != nil {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		placeholders := strings.Fields(cmd.Use)[1:]
		if len(args) >= len(placeholders) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completerOf(cmd, placeholders[len(args)])(cmd, args, typed)
	}
}

func completerOf(cmd *cobra.Command, placeholder string) cobra.CompletionFunc {
	switch strings.NewReplacer("[", "", "]", "").Replace(placeholder) {
	case "NODE", "PEER":
		return live(nodeNames)
	case "NODE/NAME":
		if cmd.Parent().Name() == "segment" {
			return live(entryNames(weftv1.EntryKind_ENTRY_KIND_SEGMENT))
		}
		return live(entryNames(weftv1.EntryKind_ENTRY_KIND_ENDPOINT))
	case "ROLE":
		if cmd.Name() == "dashboard" {
			return fixed([]string{string(pki.RoleAdmin), string(pki.RoleViewer)})
		}
		return fixed(roles)
	case "format":
		return fixed([]string{string(formatText), string(formatJSON)})
	case "SHELL":
		return fixed(shells)
	case "level":
		return fixed([]string{"debug", "info", "warn", "error"})
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "FILE", "F", "SOCKET", "string":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return cobra.NoFileCompletions
}

func fixed(words []string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// lastOfList completes what follows the last comma.
func lastOfList(words []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		before := typed[:strings.LastIndex(typed, ",")+1]
		for _, word := range words {
			if strings.HasPrefix(before+word, typed) {
				offers = append(offers, before+word)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// A nameSource asks the fabric for names, which need not all start with typed.
type nameSource func(ctx context.Context, cmd *cobra.Command, typed string) ([]string, error)

// live offers nothing, and says nothing, if the fabric does not answer in time.
func live(source nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		if cmd.Flags().Lookup("controller") == nil {
			controllerFlags(cmd) // for their variables
		}
		_ = applyVariables(cmd.Flags()) // the command itself reports a bad one
		found, _ := source(ctx, cmd, typed)
		// A shell may expand what it is offered, so only proper names get there.
		found = slices.DeleteFunc(found, func(name string) bool {
			return !strings.HasPrefix(name, typed) ||
				slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return names.Check("name", part) != nil })
		})
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

// nodeNames asks whom the command itself would ask.
func nodeNames(ctx context.Context, cmd *cobra.Command, typed string) (found []string, err error) {
	if socket := cmd.Flags().Lookup("agent"); socket != nil {
		client, err := weft.Attach(ctx, &weft.AttachOptions{Socket: socket.Value.String()})
		if err != nil {
			return nil, err
		}
		defer client.Close()
		return client.Nodes(ctx, weft.Selector{})
	}
	err = controllerOf(cmd).use(func(client *admin.Client) error {
		nodes, err := client.NodesWhere(ctx, &weftv1.ListNodesRequest{NamePrefix: typed})
		for _, node := range nodes {
			found = append(found, node.GetName())
		}
		return err
	})
	return found, err
}

// entryNames offers NODE/NAME and, once something is typed, NAME alone where that will do.
func entryNames(kind weftv1.EntryKind) nameSource {
	return func(ctx context.Context, cmd *cobra.Command, typed string) (found []string, err error) {
		filter := &weftv1.ListSegmentsRequest{Kind: kind}
		filter.Namespace, _ = cmd.Flags().GetString("namespace")
		if node, name, qualified := strings.Cut(typed, "/"); qualified {
			filter.Node, filter.NamePrefix = node, name
		}
		err = controllerOf(cmd).use(func(client *admin.Client) error {
			entries, err := client.EntriesWhere(ctx, filter)
			for _, entry := range entries {
				found = append(found, entry.GetNode()+"/"+entry.GetName())
				if typed != "" && strings.Contains(cmd.Use, "[NODE/]") {
					found = append(found, entry.GetName())
				}
			}
			return err
		})
		return found, err
	}
}
