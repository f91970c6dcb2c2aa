package agent

import (
	"context"
	"net/netip"
	"sync"

	"github.com/weftfabric/weft/agent/internal/peers"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/fabricconfig"
)

// rdmaDevices is the peers.RDMA. It touches no device before its first use, which
// never comes while links.rdma is off.
type rdmaDevices struct {
	options rdma.Options

	mu     sync.Mutex
	fabric *rdma.Fabric // nil until open succeeds
}

func (d *rdmaDevices) open() (_ *rdma.Fabric, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fabric == nil {
		d.fabric, err = rdma.Open(d.options)
	}
	return d.fabric, err
}

// close comes after every user has stopped.
func (d *rdmaDevices) close() {
	if d.fabric != nil {
		_ = d.fabric.Close() // the process is about to end
	}
}

func (d *rdmaDevices) Ports() ([]peers.RDMAPort, error) {
	fabric, err := d.open()
	if err != nil {
		return nil, err
	}
	usable, err := fabric.Ports()
	var ports []peers.RDMAPort
	for _, port := range usable {
		ports = append(ports, rdmaPort{port, fabric})
	}
	return ports, err
}

// check makes half a link, which also meets limits such as that on locked memory.
func (d *rdmaDevices) check() error {
	ports, err := d.Ports()
	for _, port := range ports {
		var offer peers.RDMAOffer
		if offer, err = port.Offer(); err == nil {
			return offer.Close()
		}
	}
	return err
}

// startRDMA opens the devices whenever the policy comes to use them, so that the log
// has the choice of ports, or why there is none, before any session needs one.
func startRDMA(config Config, f *fabric) (run func(context.Context) error, err error) {
	if o := config.RDMA; o.Device != "" || o.Port != 0 || o.GIDIndex != nil || o.PKey != 0 || o.MTU != 0 {
		// An override that can never work is refused at the start.
		if _, err := f.rdma.open(); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context) error {
		for before := fabricconfig.RDMAOff; ctx.Err() == nil; {
			changed, policy := f.members.Changed(), f.members.RDMA()
			if policy != before && policy != fabricconfig.RDMAOff {
				if err := f.rdma.check(); err != nil {
					config.Log.Warn("no RDMA link can be made", "policy", policy, "error", err)
				}
			}
			before = policy
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
		return nil
	}, nil
}

// literalAddresses returns the hosts of those host:ports that are not names.
func literalAddresses(advertised []string) (addresses []netip.Addr) {
	for _, text := range advertised {
		if address, err := netip.ParseAddrPort(text); err == nil {
			addresses = append(addresses, address.Addr())
		}
	}
	return addresses
}

type rdmaPort struct {
	rdma.Port
	fabric *rdma.Fabric
}

func (p rdmaPort) Offer() (peers.RDMAOffer, error) {
	pending, err := p.fabric.Offer(p.Port)
	if err != nil {
		return nil, err
	}
	return rdmaOffer{pending}, nil
}

type rdmaOffer struct{ *rdma.Pending }

func (o rdmaOffer) Connect(theirs []byte) (link.Link, error) { return o.Pending.Connect(theirs) }
