// Package device chooses the ports, GIDs, P_Keys and MTUs that RDMA links use.
// It is a pure function of the tables that package verbs reads.
//
// It is not API.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// Options narrow the choice. The zero value of each field leaves it open.
type Options struct {
	Device string
	Port   uint8
	// GIDIndex is taken even if its entry is link-local or RoCE v1.
	GIDIndex *uint8
	// PKey names a partition. Its membership bit is ignored.
	PKey PKey
	// MTU may be below a port's active MTU, but not above.
	MTU qp.MTU
	// Addresses are those at which other nodes reach this one. RoCE entries for
	// them, and then for their interfaces, come first.
	Addresses []netip.Addr
}

// Choice is a usable port and how to use it.
type Choice struct {
	Device       string
	Limits       Limits
	Port         uint8
	LID          uint16
	GID          GID
	PKeyIndex    uint16
	PKey         PKey
	MTU          qp.MTU
	MessageBytes uint32
	// Reason says why this GID was taken.
	Reason string

	merit merit
}

// Name returns the device and port, as in mlx5_0/1.
func (c Choice) Name() string { return fmt.Sprintf("%s/%d", c.Device, c.Port) }

// String returns the choice and its reason, for the log.
func (c Choice) String() string {
	return fmt.Sprintf("%s, %v, GID %d (%v: %s), P_Key %#04x, MTU %d",
		c.Name(), c.GID.Type, c.GID.Index, c.GID.Addr(), c.Reason, uint16(c.PKey), c.MTU)
}

// PathTo returns the address of a remote port as seen from this one.
func (c Choice) PathTo(gid [16]byte, lid uint16) qp.Address {
	const hopLimit = 64
	return qp.Address{Port: c.Port, GIDIndex: c.GID.Index, GID: gid, LID: lid, HopLimit: hopLimit}
}

// Choose returns the usable ports, best first, and why each other port that the
// options admit is unusable. With none usable, the error is a fault.NotFound
// that has those reasons.
func Choose(devices []Device, o Options) (usable []Choice, skipped []string, err error) {
	if o.MTU != 0 && !o.MTU.Valid() {
		return nil, nil, fault.New(fault.Invalid, "%d is no RDMA MTU: use 256, 512, 1024, 2048 or 4096", o.MTU)
	}
	if o.PKey == fullMember {
		return nil, nil, fault.New(fault.Invalid, "the P_Key 0x8000 names no partition: use 0x0001 to 0x7fff")
	}
	var present []string
	for _, d := range devices {
		wanted := o.Device == "" || o.Device == d.Name
		if d.Err != nil && wanted {
			skipped = append(skipped, fmt.Sprintf("%s: %v", d.Name, d.Err))
		}
		for _, p := range d.Ports {
			c := Choice{Device: d.Name, Limits: d.Limits, Port: p.Number, LID: p.LID, MessageBytes: p.MessageBytes}
			if present = append(present, c.Name()); !wanted || o.Port != 0 && o.Port != p.Number {
				continue
			}
			if err := c.complete(p, o); err != nil {
				skipped = append(skipped, fmt.Sprintf("%s: %v", c.Name(), err))
			} else {
				usable = append(usable, c)
			}
		}
	}
	slices.SortFunc(usable, func(a, b Choice) int {
		return cmp.Or(cmp.Compare(a.merit, b.merit), cmp.Compare(b.MTU, a.MTU), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Port, b.Port))
	})
	switch {
	case len(usable) > 0:
		return usable, skipped, nil
	case len(skipped) > 0:
		return nil, skipped, fault.New(fault.NotFound, "no RDMA port is usable (%s)", strings.Join(skipped, "; "))
	case len(present) > 0:
		return nil, nil, fault.New(fault.NotFound, "no RDMA port has the device name and port number asked for: choose among %s", strings.Join(present, ", "))
	}
	return nil, nil, fault.New(fault.NotFound, "this host has no RDMA device: load its driver and ib_uverbs, install its libibverbs provider, and check with ibv_devices")
}

func (c *Choice) complete(p Port, o Options) (err error) {
	switch c.MTU = cmp.Or(o.MTU, p.MTU); {
	case !p.Active && p.Ethernet:
		return errors.New("the port is down: check its cable and its network interface")
	case !p.Active || !p.Ethernet && p.LID == 0:
		return errors.New("the port is not active: check its cable and that a subnet manager runs")
	case c.MTU > p.MTU:
		return fmt.Errorf("the MTU %d is over the port's %d: ask for less, or raise the network's", c.MTU, p.MTU)
	}
	if c.PKeyIndex, err = choosePKey(p.PKeys, o.PKey); err != nil {
		return err
	}
	c.PKey = p.PKeys[c.PKeyIndex]
	if c.GID, c.merit, err = chooseGID(p, o); err != nil {
		return err
	}
	c.Reason = reasons[c.merit]
	return nil
}

// choosePKey prefers full membership, since limited members cannot talk to each
// other, and then the default partition.
func choosePKey(table []PKey, wanted PKey) (uint16, error) {
	for _, good := range []func(PKey) bool{
		func(k PKey) bool { return k == fullMember|defaultPartition },
		func(k PKey) bool { return k&fullMember != 0 },
		func(k PKey) bool { return k == defaultPartition },
		func(PKey) bool { return true },
	} {
		for i, k := range table {
			if k.partition() != 0 && (wanted == 0 || k.partition() == wanted.partition()) && good(k) {
				return uint16(i), nil
			}
		}
	}
	if wanted != 0 {
		return 0, fmt.Errorf("the port is not in the partition %#04x: add it in the subnet manager, or ask for another P_Key", uint16(wanted))
	}
	return 0, errors.New("the port is in no partition: add it to one in the subnet manager")
}
