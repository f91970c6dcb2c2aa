package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/quota"
)

// quotaFlags adds a flag for each of an agent's quotas.
func quotaFlags(cmd *cobra.Command, config *quota.Config) {
	flags := cmd.Flags()
	for r := range quota.Resources {
		about, unit := r.Describe(), "N"
		if about.IsBytes {
			unit = "SIZE"
		}
		usage := fmt.Sprintf("let each identity have `%s` %s", unit, about.Counts)
		if about.Default == 0 {
			usage += " (default: three quarters of those for clients)"
		}
		config.Each[r] = about.Default
		flags.Var(quotaValue{&config.Each[r], about.IsBytes}, about.Flag, usage)
	}
	config.PeerMemory, config.TotalMemory = quota.DefaultPeerMemory, quota.DefaultTotalMemory
	flags.Var(quotaValue{&config.PeerMemory, true}, quota.PeerMemoryFlag, "allocate up to `SIZE` for all the clients of one other node")
	flags.Var(quotaValue{&config.TotalMemory, true}, quota.TotalMemoryFlag, "allocate up to `SIZE` for all clients and nodes together")
}

// quotaValue is a flag that holds a positive count or size.
type quotaValue struct {
	value   *int64
	isBytes bool
}

func (q quotaValue) Type() string { return "quota" }

func (q quotaValue) String() string {
	if q.isBytes {
		return humanize.IBytes(uint64(*q.value))
	}
	return strconv.FormatInt(*q.value, 10)
}

func (q quotaValue) Set(text string) error {
	if q.isBytes {
		if err := (*size)(q.value).Set(text); err != nil {
			return err
		}
	} else {
		*q.value, _ = strconv.ParseInt(text, 10, 64) // zero if malformed
	}
	if *q.value < 1 {
		return errors.New("a quota is a whole number, at least 1")
	}
	return nil
}
