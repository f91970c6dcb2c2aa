package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/doctor"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/pki"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out why Weft does not work from this host or pod",
		Long: `Check the agent's socket, limits and quotas, certificates, the clock, RDMA, and that the
controller and other nodes answer. Each problem comes with its remedy. What does not
apply is skipped: an application needs only the socket, and an operator only the
controller. It changes nothing, and exits 1 if a check fails, but 0 after warnings.`,
		Example: `  weft doctor
  weft doctor --role node --credentials /var/lib/weft/agent/identity --controller ctl.example.com:7400
  weft doctor -o json | jq '.[] | select(.result == "failed")'`,
		Args: arguments(0, 0),
	}
	socket := agentFlag(cmd)
	controllerFlags(cmd)
	role := choiceFlag(cmd, "role", "in place of an operator's credentials, expect those of a", "", roles...)
	timeout := cmd.Flags().Duration("timeout", 3*time.Second, "how long to wait for each answer")
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout <= 0 || *timeout > time.Hour {
			return usageError(cmd, errors.New("--timeout must be over 0 and at most 1h"))
		}
		target := controllerOf(cmd)
		options := doctor.Options{
			Socket: cmp.Or(*socket, local.DefaultSocket()), AgentOptional: *socket == "" && len(target.addresses) > 0,
			Role: pki.Role(*role), Timeout: *timeout,
		}
		// Whoever names a part of a set-up does not mean "weft dev" for the rest.
		if *socket == "" && len(target.addresses) == 0 && !target.hasCredentials() && options.Socket != local.SystemSocket {
			if withDev, err := target.orDev(); err == nil {
				target = withDev
			}
		}
		if options.Controllers = target.addresses; target.hasCredentials() {
			options.Credentials = target.load
		}
		return printFindings(*output, doctor.Run(cmd.Context(), options))
	}
	return cmd
}

func printFindings(output format, findings []doctor.Finding) (err error) {
	var lines, failed []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%-7s  %-13s  %s", f.Result, f.Check, f.Summary))
		if f.Remedy != "" {
			lines = append(lines, fmt.Sprintf("%24sremedy: %s", "", f.Remedy))
		}
		if f.Result == doctor.Failed {
			failed = append(failed, f.Check)
		}
	}
	if output == formatJSON {
		err = printIndented(findings)
	} else {
		err = printText(os.Stdout, lines...)
	}
	if err != nil || len(failed) == 0 {
		return err
	}
	first := findings[slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Result == doctor.Failed })]
	return fmt.Errorf("failed: %s. Begin with this: %s", strings.Join(failed, ", "), first.Remedy)
}
