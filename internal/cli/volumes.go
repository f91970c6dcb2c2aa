package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/weftfabric/weft/internal/volumes"
)

func uninstallCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall-check",
		Short: "Fail while a Kubernetes pod has Weft's volume",
		Long: `Exit 1, naming the pods, if any in the cluster has Weft's volume: kubelet could not
delete them once the agents have gone. The Helm chart runs this before an uninstall,
in a pod that may list pods.`,
		Example: `  weft uninstall-check --csi-driver csi.weftfabric.io`,
		Args:    arguments(0, 0),
	}
	driver := cmd.Flags().String("csi-driver", "csi.weftfabric.io", "the `NAME` of the volumes' driver")
	patience := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait for pods that are being deleted")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := rest.InClusterConfig()
		if err != nil {
			return fmt.Errorf("this works only in a pod that has its service account's token mounted: %w", err)
		}
		return volumes.AwaitNone(cmd.Context(), config, *driver, *patience)
	}
	return cmd
}
