package device

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// merit ranks GIDs, best first.
type merit uint8

const (
	overridden merit = iota
	native
	advertised
	besideAdvertised4
	besideAdvertised6
	ownInterface4
	ownInterface6
	otherInterface4
	otherInterface6
	unroutable
)

var reasons = [unroutable]string{
	overridden:        "the index asked for",
	native:            "the port's own GID",
	advertised:        "an address that the agent advertises",
	besideAdvertised4: "routable IPv4 on an interface that the agent advertises",
	besideAdvertised6: "routable IPv6 on an interface that the agent advertises",
	ownInterface4:     "routable IPv4 on the port's own interface",
	ownInterface6:     "routable IPv6 on the port's own interface, which has no IPv4 entry",
	otherInterface4:   "routable IPv4 on another interface, as the port's own has no routable entry",
	otherInterface6:   "routable IPv6 on another interface, as there is no other routable entry",
}

func chooseGID(p Port, o Options) (best GID, m merit, err error) {
	if o.GIDIndex != nil {
		i := slices.IndexFunc(p.GIDs, func(g GID) bool { return g.Index == *o.GIDIndex })
		if i < 0 {
			return best, 0, fmt.Errorf("the GID index %d is empty: ibv_devinfo -v lists those in use", *o.GIDIndex)
		}
		return p.GIDs[i], overridden, nil
	}
	m = unroutable
	for _, g := range p.GIDs {
		if rank := p.rank(g, o.Addresses); rank < m {
			best, m = g, rank
		}
	}
	if m == unroutable {
		return best, 0, errors.New("the port has no routable RoCE v2 or InfiniBand GID: give its interface an IP address, or name a GID index")
	}
	return best, m, nil
}

func (p Port) rank(g GID, addresses []netip.Addr) merit {
	isAdvertised := func(g GID) bool {
		return slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap().WithZone("") == g.Addr() })
	}
	var ipv6 merit
	if g.Addr().Is6() {
		ipv6 = 1
	}
	switch {
	case !p.Ethernet:
		return native
	case g.Type != RoCEv2 || !g.Addr().IsGlobalUnicast():
		return unroutable
	case isAdvertised(g):
		return advertised
	case slices.ContainsFunc(p.GIDs, func(h GID) bool { return h.Interface == g.Interface && isAdvertised(h) }):
		return besideAdvertised4 + ipv6
	case g.Interface == p.GIDs[0].Interface:
		// Linux puts the default GIDs first, and they belong to the port's own interface.
		return ownInterface4 + ipv6
	}
	return otherInterface4 + ipv6
}
