package host

import (
	"os"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// budget charges what a port or a served import holds to an identity.
type budget struct{ hold *quota.Hold }

func amountsOf(c port.Cost) quota.Amounts {
	return quota.Amounts{quota.Memory: c.Allocated, quota.Mapped: c.Mapped, quota.Mappings: c.Mappings}
}

func (b budget) Take(c port.Cost) error { return b.hold.Grow(amountsOf(c)) }
func (b budget) Give(c port.Cost)       { b.hold.Shrink(amountsOf(c)) }
func (b budget) Close()                 { b.hold.Release() }

// portCost is what the agent holds to carry a port with rings of that many bytes,
// which are quota.Memory if it made them and quota.Mapped if not.
func portCost(rings quota.Resource, bytes int64) quota.Amounts {
	cost := quota.Amounts{quota.Channels: 1, quota.Descriptors: 1, quota.Mappings: 1}
	cost[rings] = bytes
	return cost
}

// openPort returns the agent's side of a port that it is to carry for the client.
// It takes over the socket, even on failure.
func (c *client) openPort(kind local.Kind, socket, memory *os.File) (*port.Port, error) {
	rings := quota.Mapped
	if kind == local.KindSegment {
		rings = quota.Memory
	}
	var hold *quota.Hold
	info, err := memory.Stat()
	if err == nil {
		hold, err = c.account.Take(portCost(rings, info.Size()))
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return port.OpenWithin(budget{hold}, port.Acceptor, socket, memory)
}
