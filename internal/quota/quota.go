// Package quota counts what each identity holds of an agent, and refuses what
// would starve the others. It is consulted when something is set up or given
// back, not for each message.
package quota

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/shm"
)

// Resource is something that an identity has a quota of.
type Resource int

// The resources. All but Rate are held and given back.
const (
	Connections Resource = iota
	Names
	Channels
	Descriptors
	Mappings
	Memory
	Mapped
	Exports
	Requests
	Rate
	// Resources is how many there are.
	Resources
)

// Amounts is so much of each resource.
type Amounts [Resources]int64

// Description says what a Resource is.
type Description struct {
	// Name is API: Client.Limits reports it.
	Name string
	// Flag is the option of weft agent that sets the quota.
	Flag string
	// Counts completes "an identity may have N ...".
	Counts  string
	IsBytes bool
	// Default is zero where it depends on the machine.
	Default int64
}

var descriptions = [Resources]Description{
	Connections: {"connections", "quota-connections", "connections to the agent", false, 2048},
	Names:       {"names", "quota-names", "published names", false, 16384},
	Channels:    {"channels", "quota-channels", "channels, circuits and imports that the agent carries", false, 12288},
	Descriptors: {"descriptors", "quota-descriptors", "of the agent's open files", false, 0},
	Mappings:    {"mappings", "quota-mappings", "of the agent's memory mappings", false, 0},
	Memory:      {"memory", "quota-memory", "of memory that the agent allocates", true, 1 << 30},
	Mapped:      {"mapped", "quota-mapped", "of its own memory mapped by the agent", true, 4 * shm.MaxBytes},
	Exports:     {"exports", "grpc-export-limit", "exported through gRPC", true, 1 << 30},
	Requests:    {"requests", "quota-requests", "requests in progress", false, 4096},
	Rate:        {"rate", "quota-rate", "requests a second", false, 20000},
}

// Describe returns what r is.
func (r Resource) Describe() Description { return descriptions[r] }

func (r Resource) format(n int64) string {
	if r.Describe().IsBytes {
		return humanize.IBytes(uint64(n))
	}
	return strconv.FormatInt(n, 10)
}

// The defaults and flags of what identities share.
const (
	DefaultPeerMemory  = 1 << 30
	DefaultTotalMemory = 8 << 30
	PeerMemoryFlag     = "quota-peer-memory"
	TotalMemoryFlag    = "quota-total-memory"
)

// Config sets the quotas. Zero stands for the default throughout.
type Config struct {
	// Each is what one identity may have.
	Each Amounts
	// PeerMemory bounds Memory for all the identities of one other node, whose
	// agent could make up any number of them.
	PeerMemory int64
	// TotalMemory bounds Memory and Exports for everybody together.
	TotalMemory int64
}

// Machine is what the kernel allows the agent's process.
type Machine struct{ OpenFiles, Mappings int64 }

// ThisMachine returns the present process's limits.
func ThisMachine() (Machine, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return Machine{}, fmt.Errorf("read the limit on open files: %w", err)
	}
	m := Machine{OpenFiles: int64(min(files.Cur, 1<<30))}
	text, err := os.ReadFile("/proc/sys/vm/max_map_count")
	if err == nil {
		_, err = fmt.Sscan(string(text), &m.Mappings)
	}
	if err != nil {
		return Machine{}, fmt.Errorf("read the limit on mappings (is /proc mounted?): %w", err)
	}
	return m, nil
}

// forClients leaves the agent a quarter of a limit, up to 8,192, for links, the
// controller and its own runtime.
func forClients(limit int64) int64 { return limit - min(limit/4, 8192) }

// withDefaults fills in what is zero.
func (c Config) withDefaults(m Machine) Config {
	c.Each[Descriptors] = cmp.Or(c.Each[Descriptors], forClients(m.OpenFiles)*3/4)
	c.Each[Mappings] = cmp.Or(c.Each[Mappings], forClients(m.Mappings)*3/4)
	for r := range Resources {
		c.Each[r] = cmp.Or(c.Each[r], r.Describe().Default)
	}
	c.PeerMemory = cmp.Or(c.PeerMemory, DefaultPeerMemory)
	c.TotalMemory = cmp.Or(c.TotalMemory, DefaultTotalMemory)
	return c
}
