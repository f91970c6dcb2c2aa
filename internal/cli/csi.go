package cli

import (
	"github.com/spf13/pflag"

	"github.com/weftfabric/weft/agent"
)

func csiFlags(flags *pflag.FlagSet, config *agent.Config) {
	flags.StringVar(&config.KubeletDir, "kubelet-dir", "", "give pods their sockets, as a CSI driver of the kubelet whose root is `DIR`")
	flags.StringVar(&config.CSIDriver, "csi-driver", "csi.weftfabric.io", "the `NAME` of that driver")
}
