// Package cli is the weft command line.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weftfabric/weft/internal/bench"
)

// Main runs a command and returns its exit status. A failure is one line on
// standard error.
func Main(args []string) int {
	cobra.EnableCommandSorting = false // the help keeps the order of rootCommand
	root := rootCommand()
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "weft:", printable(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; ")))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := group("weft", "Share memory and exchange messages, on one host or across a cluster")
	section(root, "Run a fabric",
		devCommand(),
		controllerCommand(),
		agentCommand(),
	)
	section(root, "Move data",
		group("segment", "List, export, read, write and revoke segments",
			segmentListCommand(), segmentExportCommand(), segmentGetCommand(), segmentPutCommand(), segmentRevokeCommand()),
		sendCommand(),
		recvCommand(),
	)
	section(root, "Watch",
		statusCommand(),
		topCommand(),
		eventsCommand(),
		dashboardCommand(),
	)
	section(root, "Diagnose",
		doctorCommand(),
		checkCommand(),
		pingCommand(),
		traceCommand(),
		sweepCommand(),
		group("path", "Inspect which nodes reach which", pathListCommand()),
		bench.Command(),
	)
	section(root, "Administer",
		group("node", "List and change the members of the fabric",
			nodeListCommand(), nodeAddCommand(), nodeRemoveCommand(), nodeDisableCommand(), nodeEnableCommand()),
		group("session", "List and end the sessions between nodes", sessionListCommand(), sessionEndCommand()),
		applyCommand(),
		group("config", "Read the fabric's configuration, or return to the one before", configGetCommand(), configRollbackCommand()),
		certCommand(),
		group("token", "Manage the tokens with which agents join", tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand()),
		uninstallCheckCommand(),
	)
	root.AddCommand(versionCommand(), completionCommand())
	root.Version = thisBuild().cells()[0]
	root.SetVersionTemplate("{{.Version}}\n")
	root.Long = root.Short + `.

Every flag has a variable: --busy-poll is WEFT_BUSY_POLL. The flag wins.`
	root.Example = `  weft dev &
  weft segment export hosts --file /etc/hosts &
  weft segment get n1/hosts
  weft status`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(usageError)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return applyVariables(cmd.Flags()) }
	addCompletions(root)
	return root
}

// section adds commands that the help lists under one title.
func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// group returns a command that only holds others. Unlike cobra's default, it
// fails on a subcommand that it does not know.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: try \"%s %s\", or see \"%[2]s --help\"", args[0], cmd.CommandPath(), near[0])
			}
			return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
		SuggestionsMinimumDistance: 2,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	var examples []string // the first of each
	for _, sub := range commands {
		first, _, _ := strings.Cut(sub.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	return cmd
}

// arguments accepts from least to most positional arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: use %q", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q: use %q", args[most], cmd.UseLine())
		}
		return nil
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w: see \"%s --help\"", err, cmd.CommandPath())
}

// applyVariables gives each flag that was not set its WEFT_* variable's value.
func applyVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		variable := "WEFT_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := os.Getenv(variable)
		if err != nil || f.Changed || value == "" || f.Name == "help" || f.Name == "version" {
			return
		}
		if setErr := flags.Set(f.Name, value); setErr != nil {
			err = fmt.Errorf("%w: correct or unset %s", setErr, variable)
		}
	})
	return err
}

// untilSignal returns a context that Ctrl-C, SIGTERM or a hang-up ends, for a
// command that has something to tidy. A second signal kills the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
