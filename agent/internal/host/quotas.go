package host

import (
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// freeFrameBytes is the longest frame that is not charged as memory, so that a
// client at its quota can still give things back.
const freeFrameBytes = 32 << 10

// maxOpeningsOfEach is how many of a session's opens in progress one identity may
// have; more wait. Connects that wait for a name would otherwise take them all.
const maxOpeningsOfEach = mux.MaxOpening * 3 / 4

// openingKey is an identity and the node that it connects to.
type openingKey struct {
	who  quota.Key
	node string
}

// connectionCost is the socket, and the four descriptors that can come with a
// frame that is still being read.
var connectionCost = quota.Amounts{quota.Connections: 1, quota.Descriptors: 5}

// requestCost is the most that a request holds, from when it is read until its
// reply has been written.
func requestCost(op local.Op) quota.Amounts {
	cost := quota.Amounts{quota.Requests: 1}
	if op == local.OpImport || op == local.OpDial || op == local.OpPublish {
		cost[quota.Descriptors] = 4
	}
	return cost
}

// newLedger returns a ledger whose refusals are logged and reported.
func newLedger(config Config, machine quota.Machine) *quota.Ledger {
	return quota.NewLedger(config.Node, config.Quotas, machine, func(r quota.Refusal) {
		config.Log.Warn("refused a client", "reason", r.Reason.Message, "repeats", r.Unreported)
		config.Fabric.Report(Event{Type: Refused, Peer: r.Who, Quota: r.Resource.Describe().Name, Reason: r.Reason.Message, Repeats: r.Unreported})
	})
}

// Usage lists what each identity holds of the agent, those of other nodes too.
func (h *Host) Usage() []quota.Usage { return h.registry.ledger.Usage() }

// Clients returns how many clients are attached.
func (h *Host) Clients() int {
	h.registry.mu.Lock()
	defer h.registry.mu.Unlock()
	return len(h.registry.clients)
}

func (c *client) quotas() (all []local.Quota) {
	limits, used := c.host.registry.ledger.Limits(), c.account.Used()
	for r := range quota.Resources {
		all = append(all, local.Quota{Name: r.Describe().Name, Flag: r.Describe().Flag, Limit: limits[r], Used: used[r]})
	}
	return all
}
