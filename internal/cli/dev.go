package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/dev"
)

func devCommand() *cobra.Command {
	options := dev.Options{Stderr: os.Stderr}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole fabric on this host",
		Long: `Run a controller with embedded etcd, and agents n1 to nN, as child processes on
free loopback ports, with a CA of their own. A child that dies is restarted. Once
every node is up, a line starting with "ready" is printed, and then a link that
signs in to the dashboard as an admin, for 7 days.

DIR/env holds shell exports for the other commands, which need none if there was no
--dir, and WEFT_API_URL and WEFT_API_TOKEN for curl. DIR/nK/agent.sock is a node's
socket. DIR/nK and DIR/controller each hold a pid and a log. The state in DIR lasts
from one run to the next.`,
		Example: `  weft dev
  weft dev --nodes 5 --dir /tmp/fabric &
  . /tmp/fabric/env`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			// Whoever read the ready line may have closed the pipe since.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return dev.Run(ctx, options, func(r dev.Running) {
				fmt.Printf("ready: %d nodes, controller at %s; to use it: . %s\ndashboard: %s\n",
					options.Nodes, r.Controller, dev.ShellWord(r.Dir.Env()), r.SignIn.GetLink())
			})
		},
	}
	cmd.Flags().IntVar(&options.Nodes, "nodes", 3, "run `N` agents")
	cmd.Flags().StringVar(&options.Dir, "dir", "", "keep the fabric in `DIR` (default: a folder of yours that the other commands know)")
	cmd.Flags().BoolVar(&options.RDMA, "rdma", false, "carry every session over RDMA, or fail to start (sets links.rdma to require)")
	linkFlags(cmd, &options.Plaintext, &options.BusyPoll)
	return cmd
}
