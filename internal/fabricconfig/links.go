package fabricconfig

import (
	"cmp"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// RDMAPolicy is a value of links.rdma.
type RDMAPolicy string

// The policies.
const (
	// RDMAOff uses no RDMA. It is the default, since RDMA is not encrypted.
	RDMAOff RDMAPolicy = "off"
	// RDMAPrefer uses RDMA where it works, and TCP or a relay elsewhere.
	RDMAPrefer RDMAPolicy = "prefer"
	// RDMARequire lets sessions use nothing else.
	RDMARequire RDMAPolicy = "require"
)

// RDMAOf returns the policy of settings that have passed Check.
func RDMAOf(links *weftv1.LinkSettings) RDMAPolicy {
	return cmp.Or(RDMAPolicy(links.GetRdma()), RDMAOff)
}

func (p *Problems) checkLinks(links *weftv1.LinkSettings) {
	switch path, policy := []string{"links", "rdma"}, RDMAOf(links); {
	case policy == RDMAOff:
	case policy != RDMAPrefer && policy != RDMARequire:
		p.addf(path, "%.64q is not a policy: use off, prefer or require", policy)
	case links.GetRequireEncryption():
		p.addf(path, "RDMA links are not encrypted, and links.require_encryption is set: turn one of the two off")
	}
}
