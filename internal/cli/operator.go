package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/pki"
)

var roles = []string{string(pki.RoleNode), string(pki.RoleController), string(pki.RoleAdmin), string(pki.RoleViewer)}

// withController gives cmd the flags that find a controller, and -o, and makes
// it call run with a client. It takes no arguments unless cmd.Args says so.
func withController(cmd *cobra.Command, run func(context.Context, *admin.Client, format) error) *cobra.Command {
	controllerFlags(cmd)
	output := formatFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = arguments(0, 0)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return controllerOf(cmd).use(func(client *admin.Client) error { return run(cmd.Context(), client, *output) })
	}
	return cmd
}

func controllerFlags(cmd *cobra.Command) {
	const orDev = ` (default: that of "weft dev")`
	cmd.Flags().StringSlice("controller", nil, controllerUsage+orDev)
	cmd.Flags().String("credentials", "", credentialsUsage+orDev)
	cmd.Flags().String("ca", "", "with no --credentials, act as an admin that the CA in `DIR` certifies")
	cmd.Flags().String("fabric", "", "the fabric's `NAME`, for --ca"+orCAsFabric)
}

// controllerChoice is what the controllerFlags say.
type controllerChoice struct {
	addresses               []string
	credentials, ca, fabric string
}

func controllerOf(cmd *cobra.Command) controllerChoice {
	text := func(name string) string { return cmd.Flag(name).Value.String() }
	addresses, _ := cmd.Flags().GetStringSlice("controller") // it has that type
	return controllerChoice{addresses: addresses, credentials: text("credentials"), ca: text("ca"), fabric: text("fabric")}
}

func (c controllerChoice) hasCredentials() bool { return c.credentials != "" || c.ca != "" }

func (c controllerChoice) load() (*pki.Credentials, error) {
	if c.credentials == "" {
		return selfIssue(c.ca, c.fabric, pki.RoleAdmin)
	}
	return pki.Load(c.credentials)
}

// orDev fills in what is missing from "weft dev".
func (c controllerChoice) orDev() (controllerChoice, error) {
	switch {
	case len(c.addresses) > 0 && c.hasCredentials():
		return c, nil
	case c.ca != "" && c.credentials == "":
		return c, errors.New("no controller is known: give --controller along with --ca")
	}
	dir, err := dev.DefaultDir()
	if err != nil {
		return c, err
	}
	address, err := dir.ControllerAddress()
	switch {
	case err != nil && len(c.addresses) > 0:
		return c, errors.New(`there are no credentials to show the controller: give --credentials a folder from "weft cert issue", or --ca the fabric's CA`)
	case err != nil:
		return c, errors.New(`no controller is known: start "weft dev", source its DIR/env, or give both --controller and --credentials`)
	}
	if len(c.addresses) == 0 {
		c.addresses = []string{address}
	}
	c.credentials = cmp.Or(c.credentials, dir.AdminCredentials())
	return c, nil
}

// use calls run with a client.
func (c controllerChoice) use(run func(*admin.Client) error) error {
	c, err := c.orDev()
	if err != nil {
		return err
	}
	identity, err := c.load()
	if err != nil {
		return err
	}
	client, err := admin.DialAs(c.addresses, identity)
	if err != nil {
		return err
	}
	defer client.Close()
	return run(client)
}

// word turns an enum such as NODE_STATE_UP into "up".
func word(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

// incarnationID gives a random 64-bit id as text: jq and JavaScript would round
// it as a number.
func incarnationID(id uint64) string { return fmt.Sprintf("%016x", id) }
