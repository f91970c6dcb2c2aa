package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Replace the fabric's configuration",
		Long: `Replace the fabric's configuration: its members, partitions, relays and join policy.

Every live agent checks it first, and if one refuses, nothing changes.`,
		Example: `  weft config get >fabric.yaml
  weft apply -f fabric.yaml --dry-run
  weft apply -f fabric.yaml`,
	}
	path := cmd.Flags().StringP("file", "f", "", "the configuration as YAML or JSON, or - for standard input")
	dryRun := dryRunFlag(cmd)
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		file, err := readConfig(*path)
		if err != nil {
			return err
		}
		return file.Locate(changeConfig(ctx, client, output,
			&weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_Apply{Apply: file.Config}, DryRun: *dryRun}))
	})
}

func readConfig(path string) (*fabricconfig.File, error) {
	switch path {
	case "":
		return nil, errors.New("no file is given: use -f FILE, or -f - for standard input")
	case "-":
		return fabricconfig.Read("stdin", os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return fabricconfig.Read(path, file)
}

func configGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get",
		Short:   `Print the configuration in the form that "weft apply" reads`,
		Example: "  weft config get >fabric.yaml\n  weft config get --previous -o json",
	}
	previous := cmd.Flags().Bool("previous", false, "print the revision that a rollback would return to")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		config, err := client.Config(ctx, *previous)
		if err != nil {
			return err
		}
		if output == formatJSON {
			data, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(config)
			if err != nil {
				return err
			}
			return printIndented(json.RawMessage(data))
		}
		data, err := fabricconfig.Format(config)
		if err == nil {
			_, err = os.Stdout.Write(data)
		}
		return err
	})
}

func configRollbackCommand() *cobra.Command {
	return changeCommand(&cobra.Command{
		Use:     "rollback",
		Short:   "Return to the content of the previous revision, as a new revision",
		Example: "  weft config rollback --dry-run\n  weft config rollback",
	}, func(request *weftv1.ChangeConfigRequest, _ string) {
		request.Change = &weftv1.ChangeConfigRequest_Rollback{Rollback: &weftv1.Rollback{}}
	})
}

func dryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "show the difference, and change nothing")
}

// changeCommand makes cmd send the request that fill makes of its argument.
func changeCommand(cmd *cobra.Command, fill func(request *weftv1.ChangeConfigRequest, argument string)) *cobra.Command {
	dryRun := dryRunFlag(cmd)
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		request := &weftv1.ChangeConfigRequest{DryRun: *dryRun}
		fill(request, cmd.Flags().Arg(0))
		return changeConfig(ctx, client, output, request)
	})
}

type changeResult struct {
	Revision    uint64   `json:"revision"`
	Cookie      string   `json:"cookie"`
	DryRun      bool     `json:"dry_run"`
	Differences []string `json:"differences"`
	Agents      uint32   `json:"agents"`
	Lagging     uint32   `json:"lagging"`
}

func changeConfig(ctx context.Context, client *admin.Client, output format, request *weftv1.ChangeConfigRequest) error {
	response, err := client.ChangeConfig(ctx, request)
	if err != nil {
		return err
	}
	r := changeResult{
		Revision: response.GetRevision(), Cookie: response.GetCookie(), DryRun: request.GetDryRun(),
		Differences: append([]string{}, response.GetDifferences()...), Agents: response.GetAgents(), Lagging: response.GetLagging(),
	}
	if output == formatJSON {
		return printIndented(r)
	}
	for _, line := range r.Differences {
		fmt.Println(printable(line))
	}
	switch {
	case len(r.Differences) == 0:
		fmt.Printf("no change: revision %d stays, cookie %s\n", r.Revision, r.Cookie)
	case r.DryRun:
		fmt.Printf("dry run: this would be revision %d, cookie %s\n", r.Revision, r.Cookie)
	default:
		fmt.Printf("revision %d is enabled on %d of %d attached agents, cookie %s\n", r.Revision, r.Agents, r.Agents+r.Lagging, r.Cookie)
	}
	return nil
}
