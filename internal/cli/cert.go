package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/pki"
)

const (
	defaultFabric = "weft"
	orCAsFabric   = ` (default: the one that "weft cert ca" was given, or weft)`
	// selfIssuedLifetime bounds the use of a key that is taken from a process's memory.
	selfIssuedLifetime = time.Hour
)

// chooseFabric gives --fabric its default, which depends on the CA.
func chooseFabric(flag, caDir string) string {
	return cmp.Or(flag, pki.AuthorityFabric(caDir), defaultFabric)
}

// selfIssue returns credentials, named for this host, that the CA in dir signs.
func selfIssue(dir, fabric string, role pki.Role) (*pki.Credentials, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	return pki.SelfIssue(dir, pki.Identity{Fabric: chooseFabric(fabric, dir), Role: role, Name: host}, selfIssuedLifetime)
}

func certCommand() *cobra.Command {
	var caDir, fabric string
	var hosts []string
	create := &cobra.Command{
		Use:     "ca",
		Short:   "Create a fabric's certificate authority",
		Long:    "Create a fabric's certificate authority. One that is there already is kept.",
		Example: "  weft cert ca --ca certs/ca --fabric prod",
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := pki.OpenAuthority(caDir, cmp.Or(fabric, defaultFabric))
			return err
		},
	}
	issue := &cobra.Command{
		Use:   "issue ROLE NAME DIR",
		Short: "Issue credentials",
		Long: `Write ca.crt, tls.crt and tls.key into DIR, replacing any that are there. ROLE is
node, controller, admin or viewer. A node's NAME is its name in the fabric.`,
		Example: `  weft cert issue controller c1 certs/c1 --ca certs/ca --host ctl.example.com
  weft cert issue node n1 certs/n1 --ca certs/ca
  weft cert issue admin alice certs/alice --ca certs/ca`,
		Args: arguments(3, 3),
		RunE: func(_ *cobra.Command, args []string) error {
			role := pki.Role(args[0])
			if !slices.Contains([]pki.Role{pki.RoleNode, pki.RoleController, pki.RoleAdmin, pki.RoleViewer}, role) {
				return fmt.Errorf("unknown role %q: use node, controller, admin or viewer", role)
			}
			if len(hosts) > 0 && role != pki.RoleController {
				return fmt.Errorf("with --host, this %s could pass for the dashboard: give it only to a controller", role)
			}
			// A mistyped path must not make a second authority.
			authority, err := pki.LoadAuthority(caDir, chooseFabric(fabric, caDir))
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s holds no certificate authority: correct --ca, or run \"weft cert ca\"", caDir)
			}
			if err != nil {
				return err
			}
			return authority.Issue(args[2], role, args[1], hosts...)
		},
	}
	issue.Flags().StringSliceVar(&hosts, "host", nil, "name a controller's `HOST` or address too, which browsers, curl and grpcurl check; repeat it for more")
	cmd := group("cert", "Make the credentials of daemons and operators", create, issue)
	cmd.PersistentFlags().StringVar(&caDir, "ca", "ca", "the authority's `DIR`")
	create.Flags().StringVar(&fabric, "fabric", "", "the fabric's `NAME`, which later commands take from the CA (default: weft)")
	issue.Flags().StringVar(&fabric, "fabric", "", "the fabric's `NAME`"+orCAsFabric)
	return cmd
}
