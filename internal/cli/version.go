package cli

import (
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/version"
)

type versionRow struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	RDMA     bool   `json:"rdma"`
}

func thisBuild() versionRow {
	return versionRow{Version: version.String(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, RDMA: rdma.BuiltIn}
}

func (r versionRow) cells() []string {
	with := "without"
	if r.RDMA {
		with = "with"
	}
	return []string{fmt.Sprintf("weft %s (%s, %s, %s RDMA)", r.Version, r.Go, r.Platform, with)}
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Long:    `Print this program's version. "weft status" has the controller's, and "weft top NODE" an agent's.`,
		Example: "  weft version\n  weft version -o json | jq .rdma",
		Args:    arguments(0, 0),
	}
	output := formatFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error { return printLine(os.Stdout, *output, thisBuild()) }
	return cmd
}
