package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/pki"
)

// withController gives cmd the flags that find a controller, and -o, and makes
// it call run with a client. It takes no arguments unless cmd.Args says so.
func withController(cmd *cobra.Command, run func(context.Context, *admin.Client, format) error) *cobra.Command {
	const orDev = ` (default: that of "weft dev")`
	addresses := cmd.Flags().StringSlice("controller", nil, controllerUsage+orDev)
	credentials := cmd.Flags().String("credentials", "", credentialsUsage+orDev)
	ca := cmd.Flags().String("ca", "", "with no --credentials, act as an admin that the CA in `DIR` certifies")
	fabric := cmd.Flags().String("fabric", defaultFabric, "the fabric's `NAME`, for --ca")
	dial := func() (*admin.Client, error) {
		if *ca != "" && *credentials == "" {
			return dialWithAuthority(*addresses, *ca, *fabric)
		}
		return dialController(*addresses, *credentials)
	}
	output := formatFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = arguments(0, 0)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := dial()
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd.Context(), client, *output)
	}
	return cmd
}

func dialWithAuthority(addresses []string, ca, fabric string) (*admin.Client, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no controller is known: give --controller along with --ca")
	}
	identity, err := selfIssue(ca, fabric, pki.RoleAdmin)
	if err != nil {
		return nil, err
	}
	return admin.DialAs(addresses, identity)
}

func dialController(addresses []string, credentials string) (*admin.Client, error) {
	if len(addresses) > 0 && credentials != "" {
		return admin.Dial(addresses, credentials)
	}
	dir, err := dev.DefaultDir()
	if err != nil {
		return nil, err
	}
	address, err := dir.ControllerAddress()
	if err != nil {
		return nil, errors.New(`no controller is known: start "weft dev", source its DIR/env, or give both --controller and --credentials`)
	}
	if len(addresses) == 0 {
		addresses = []string{address}
	}
	if credentials == "" {
		credentials = dir.AdminCredentials()
	}
	return admin.Dial(addresses, credentials)
}

// word turns an enum such as NODE_STATE_UP into "up".
func word(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

// incarnationID gives a random 64-bit id as text: jq and JavaScript would round
// it as a number.
func incarnationID(id uint64) string { return fmt.Sprintf("%016x", id) }
