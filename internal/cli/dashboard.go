package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type signInRow struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Role    string    `json:"role"`
	Expires time.Time `json:"expires"`
	// Token and Link are known only when it is made.
	Token string `json:"token,omitempty"`
	Link  string `json:"link,omitempty"`
}

func newSignInRow(s *weftv1.SignIn) signInRow {
	return signInRow{ID: s.GetId(), Name: s.GetName(), Role: s.GetRole(), Expires: s.GetExpires().AsTime()}
}

func (r signInRow) cells() []string {
	return []string{r.ID, r.Name, r.Role, r.Expires.Local().Format(time.DateTime)}
}

func dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Print a link that signs in to the dashboard",
		Long: `Print a link that signs a browser in to the dashboard, with the name and role of
these credentials. Whoever has the link has that role until it expires, which is
no later than the credentials do. The controller needs --http-listen.`,
		Example: `  weft dashboard
  weft dashboard --role viewer --ttl 1h
  curl -H "Authorization: Bearer $(weft dashboard --bearer)" "$WEFT_API_URL/v1/status"`,
	}
	request := &weftv1.CreateSignInRequest{}
	cmd.Flags().StringVar(&request.Role, "role", "", "sign in as `ROLE`: admin or viewer (default: that of the credentials)")
	ttl := cmd.Flags().Duration("ttl", 12*time.Hour, "how long the link lasts, up to 168h")
	base := cmd.Flags().String("url", "", "begin the link with `URL`, as for a forwarded port (default: the controller's)")
	bearer := cmd.Flags().Bool("bearer", false, "print only the bearer token, for a REST client")
	cmd.AddCommand(signInListCommand(), signInRevokeCommand())
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		request.Ttl = durationpb.New(*ttl)
		made, err := client.CreateSignIn(ctx, request)
		if err != nil {
			return err
		}
		r := newSignInRow(made.GetSignIn())
		r.Token, r.Link = made.GetToken(), made.GetLink()
		if *base != "" {
			r.Link = strings.TrimSuffix(*base, "/") + "/sign-in#" + r.Token
		}
		switch {
		case r.Link == "" && !*bearer:
			return errors.Join(errors.New("the controller serves no dashboard: start it with --http-listen"), client.RevokeSignIn(ctx, r.ID))
		case output == formatJSON:
			return printLine(os.Stdout, output, r)
		case *bearer:
			_, err = fmt.Println(r.Token)
		default:
			fmt.Fprintf(os.Stderr, "signs in as %s/%s until %s:\n", r.Role, r.Name, r.Expires.Local().Format(time.DateTime))
			_, err = fmt.Println(r.Link)
		}
		return err
	})
}

func signInListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the sign-ins that have not expired", Example: "  weft dashboard list"}
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		signIns, err := client.SignIns(ctx)
		if err != nil {
			return err
		}
		var rows []signInRow
		for _, s := range signIns {
			rows = append(rows, newSignInRow(s))
		}
		return printList(os.Stdout, output, []string{"ID", "NAME", "ROLE", "EXPIRES"}, rows)
	})
}

func signInRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a sign-in, for every browser and client that has it",
		Example: "  weft dashboard revoke k3xq7m2a5d",
		Args:    arguments(1, 1),
	}
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		id := cmd.Flags().Arg(0)
		if err := client.RevokeSignIn(ctx, id); err != nil {
			return err
		}
		return printLine(os.Stdout, output, revokedIDRow{ID: id})
	})
}
