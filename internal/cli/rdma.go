package cli

import (
	"strconv"

	"github.com/spf13/pflag"

	"github.com/weftfabric/weft/agent"
)

func rdmaFlags(flags *pflag.FlagSet, config *agent.Config) {
	o := &config.RDMA
	flags.StringVar(&o.Device, "rdma-device", "", "use only the RDMA device `NAME` (default: every usable one)")
	flags.IntVar(&o.Port, "rdma-port", 0, "use only port `N` of an RDMA device (default: every active one)")
	flags.Func("rdma-gid-index", "use entry `N` of the port's GID table (default: a routable one)", func(text string) error {
		index, err := strconv.ParseUint(text, 10, 8)
		o.GIDIndex = new(int(index))
		return err
	})
	flags.Uint16Var(&o.PKey, "rdma-pkey", 0, "use the partition of P_Key `KEY`, such as 0x8001 (default: the port's first)")
	flags.IntVar(&o.MTU, "rdma-mtu", 0, "send RDMA packets of at most `BYTES`: 256, 512, 1024, 2048 or 4096 (default: the port's)")
}
