//go:build rdma

package rdma

import (
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// The groups of announcements, whose scope is the organisation.
var (
	udGroup4 = netip.MustParseAddr("239.192.87.70")
	udGroup6 = netip.MustParseAddr("ff18::5746")
)

// join enters the group, on RoCE v2 only. On InfiniBand the subnet manager gives
// out groups, and verbs have no call that asks it.
func (p *udPort) join() error {
	gid := p.choice.GID
	if gid.Type != device.RoCEv2 || p.choice.Limits.MulticastGroups == 0 {
		return nil
	}
	group := udGroup6
	if gid.Addr().Is4() {
		group = udGroup4
	}
	if err := p.tellSwitches(group); err != nil {
		return fault.New(fault.Unreachable, "cannot join the multicast group %v on %s: %v", group, gid.Interface, err)
	}
	if err := p.queues.Attach(group.As16(), 0); err != nil {
		return err
	}
	p.undo = append(p.undo, func() error { return p.queues.Detach(group.As16(), 0) })
	var err error
	p.group, err = p.dial(datagramAddress{GID: group.As16(), QPN: verbs.MulticastQPN, MTU: p.choice.MTU})
	return err
}

// tellSwitches has the kernel speak IGMP or MLD for the group. The socket is
// never bound, and so receives nothing.
func (p *udPort) tellSwitches(group netip.Addr) error {
	netdev, err := net.InterfaceByName(p.choice.GID.Interface)
	if err != nil {
		return err
	}
	family := unix.AF_INET6
	if group.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	p.undo = append(p.undo, func() error { return unix.Close(fd) })
	if group.Is4() {
		return unix.SetsockoptIPMreqn(fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(netdev.Index)})
	}
	return unix.SetsockoptIPv6Mreq(fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(netdev.Index)})
}

func (p *udPort) Announce(packet []byte) error {
	if p.group == nil {
		return p.groupErr
	}
	return p.group.Send(packet)
}
