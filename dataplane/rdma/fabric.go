// Package rdma makes links of reliable queue pairs. It is not API.
//
// Each agent calls Offer, the two trade their Params, and each calls Connect.
// The link carries a stream as RDMA writes into a ring at the peer (ring.go),
// and one-sided operations straight on registered memory (onesided.go). Without
// the build tag rdma the API is the same, and Open fails.
package rdma

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// scanInterval is how often the devices are listed. No event tells of a new
// device, and some drivers send none for a removed one.
const scanInterval = time.Second

var errFabricClosed = fault.New(fault.Closed, "the RDMA devices have been closed")

// Options override the choice of ports. The zero value chooses everything.
type Options struct {
	// Device names the only device to use.
	Device string
	// Port is the only port number to use.
	Port int
	// GIDIndex picks the entry of the port's GID table.
	GIDIndex *int
	// PKey is the partition key.
	PKey uint16
	// MTU is the path MTU in bytes, up to the port's.
	MTU int
	// Addresses are those at which other nodes reach this one. Their GIDs come first.
	Addresses []netip.Addr
	// Log hears of the ports chosen and of the devices' events. It may be nil.
	Log *slog.Logger
}

func (o Options) narrow() (device.Options, error) {
	d := device.Options{Device: o.Device, Port: uint8(o.Port), PKey: device.PKey(o.PKey), MTU: qp.MTU(o.MTU), Addresses: o.Addresses}
	if int(d.Port) != o.Port {
		return d, fault.New(fault.Invalid, "%d is no RDMA port number: use 1 to %d", o.Port, math.MaxUint8)
	}
	if int(d.MTU) != o.MTU {
		return d, fault.New(fault.Invalid, "%d is no RDMA MTU: use 256, 512, 1024, 2048 or 4096", o.MTU)
	}
	if o.GIDIndex != nil {
		if d.GIDIndex = new(uint8(*o.GIDIndex)); int(*d.GIDIndex) != *o.GIDIndex {
			return d, fault.New(fault.Invalid, "%d is no GID index: use 0 to %d", *o.GIDIndex, math.MaxUint8)
		}
	}
	if _, _, err := device.Choose(nil, d); fault.Has(err, fault.Invalid) {
		return d, err
	}
	return d, nil
}

// A Port is a port that links can use. Ports are comparable.
type Port struct {
	Device string
	Number int
}

func (p Port) String() string { return fmt.Sprintf("%s/%d", p.Device, p.Number) }

func portOf(c device.Choice) Port { return Port{c.Device, int(c.Port)} }

// A Fabric is this host's RDMA devices. Any goroutine may call its methods.
type Fabric struct {
	hardware hardware
	options  device.Options
	log      *slog.Logger
	scanDue  chan struct{}
	stop     context.CancelFunc
	scanner  sync.WaitGroup

	// offering is held shared over each Offer, and alone to set closed.
	offering sync.RWMutex
	closed   bool

	mu      sync.Mutex
	usable  []device.Choice
	whyNone error
	changed chan struct{}
	// hubs has the devices that have links. Only the newest of a name can be sound.
	hubs []*hub
}

// Open starts to follow the host's devices. It succeeds even if there is none yet.
func Open(o Options) (*Fabric, error) {
	h, err := hostHardware()
	if err != nil {
		return nil, err
	}
	return openOn(h, o)
}

func openOn(h hardware, o Options) (*Fabric, error) {
	options, err := o.narrow()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	f := &Fabric{
		hardware: h, options: options, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		scanDue: make(chan struct{}, 1), stop: stop, changed: make(chan struct{}),
	}
	f.scan()
	f.scanner.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-f.scanDue:
			case <-time.After(scanInterval):
			}
			f.scan()
		}
	})
	return f, nil
}

// Choices is Ports, with how each port is used.
func (f *Fabric) Choices() ([]device.Choice, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.usable), f.whyNone
}

// Ports lists the ports that are usable now, best first, or says why none is.
func (f *Fabric) Ports() (ports []Port, err error) {
	usable, err := f.Choices()
	for _, c := range usable {
		ports = append(ports, portOf(c))
	}
	return ports, err
}

// Changed returns a channel that is closed when Choices next changes. Call it
// before Ports or Choices, so as to miss no change.
func (f *Fabric) Changed() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.changed
}

func (f *Fabric) scanSoon() {
	select {
	case f.scanDue <- struct{}{}:
	default:
	}
}

// scan reads the devices' tables, and ends the links that have lost their port.
func (f *Fabric) scan() {
	hubs := f.openHubs() // before the listing, which then covers them all
	devices, err := f.hardware.devices()
	if err != nil {
		f.publish(nil, err)
		return
	}
	usable, _, err := device.Choose(devices, f.options)
	f.publish(usable, err)
	for _, h := range hubs {
		if i := slices.IndexFunc(devices, func(d device.Device) bool { return d.Name == h.name }); i < 0 {
			// The kernel may hold the removal up until the device is closed.
			_ = h.closeLinks("the device was removed") // each link keeps its error for its own user
		} else {
			h.review(devices[i])
		}
	}
}

func (f *Fabric) publish(usable []device.Choice, whyNone error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(usable, f.usable) {
		for _, c := range usable {
			f.log.Info("an RDMA port is usable", "port", c.String())
		}
		if whyNone != nil && !errors.Is(whyNone, errFabricClosed) {
			f.log.Warn("RDMA is lost", "reason", whyNone)
		}
		close(f.changed)
		f.changed = make(chan struct{})
	}
	f.usable, f.whyNone = usable, whyNone
}

func (f *Fabric) openHubs() []*hub {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.hubs)
}

// Close closes every link, and lets go of the devices.
func (f *Fabric) Close() (err error) {
	f.stop()
	f.scanner.Wait()
	f.offering.Lock()
	f.closed = true
	f.offering.Unlock()
	f.publish(nil, errFabricClosed)
	for _, h := range f.openHubs() {
		err = errors.Join(err, h.closeLinks("the agent let go of the device"))
	}
	return err
}
