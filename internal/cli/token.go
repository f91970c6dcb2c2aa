package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type tokenRow struct {
	ID      string    `json:"id"`
	Node    string    `json:"node,omitempty"`
	Uses    uint32    `json:"uses"`
	MaxUses uint32    `json:"max_uses,omitempty"`
	Expires time.Time `json:"expires"`
	Creator string    `json:"creator"`
	// Token is known only when it is made.
	Token string `json:"token,omitempty"`
}

func newTokenRow(t *weftv1.Token) tokenRow {
	return tokenRow{ID: t.GetId(), Node: t.GetNode(), Uses: t.GetUses(), MaxUses: t.GetMaxUses(), Expires: t.GetExpires().AsTime(), Creator: t.GetCreator()}
}

func (r tokenRow) cells() []string {
	uses := strconv.FormatUint(uint64(r.Uses), 10)
	if r.MaxUses != 0 {
		uses += fmt.Sprint("/", r.MaxUses)
	}
	return []string{r.ID, r.Node, uses, r.Expires.Local().Format(time.DateTime), r.Creator}
}

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a join token, and print it",
		Long: `Make a join token, and print it. It cannot be printed again. Only a token made with
--node can take the name of a node that exists, which replaces that node's agent.`,
		Example: `  weft token create --node n3 --max-uses 1 >token
  weft agent --node n3 --token-file token --controller ctl.example.com:7400`,
	}
	request := &weftv1.CreateTokenRequest{}
	ttl := cmd.Flags().Duration("ttl", time.Hour, "how long the token lasts, up to 8760h")
	cmd.Flags().StringVar(&request.Node, "node", "", "let it give only the name `NAME`")
	cmd.Flags().Uint32Var(&request.MaxUses, "max-uses", 0, "allow at most `N` joins (default: any number)")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		request.Ttl = durationpb.New(*ttl)
		made, err := client.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		if output == formatJSON {
			r := newTokenRow(made.GetToken())
			r.Token = made.GetText()
			return printLine(os.Stdout, output, r)
		}
		_, err = fmt.Println(made.GetText())
		return err
	})
}

func tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tokens that have not expired", Example: "  weft token list"}
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		tokens, err := client.Tokens(ctx)
		if err != nil {
			return err
		}
		var rows []tokenRow
		for _, token := range tokens {
			rows = append(rows, newTokenRow(token))
		}
		return printList(os.Stdout, output, []string{"ID", "NODE", "USES", "EXPIRES", "CREATOR"}, rows)
	})
}

// revokedIDRow is a token or a sign-in that has been revoked.
type revokedIDRow struct {
	ID string `json:"id"`
}

func (r revokedIDRow) cells() []string { return []string{"revoked " + r.ID} }

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "Delete a token",
		Long:    "Delete a token, given its id or the whole of it. Nodes that joined with it stay.",
		Example: "  weft token revoke k3xq7m2a5d",
		Args:    arguments(1, 1),
	}
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		id := cmd.Flags().Arg(0)
		if token, err := pki.ParseToken(id); err == nil {
			id = token.ID
		}
		if err := client.RevokeToken(ctx, id); err != nil {
			return err
		}
		return printLine(os.Stdout, output, revokedIDRow{ID: id})
	})
}
