// Package rdma makes links of reliable queue pairs. It is not API.
package rdma

import (
	"fmt"
	"log/slog"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
)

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
	// MTU caps the path MTU, in bytes.
	MTU int
	// Log hears of the ports chosen and of the devices' events. It may be nil.
	Log *slog.Logger
}

// A Port is a port that links can use. Ports are comparable.
type Port struct {
	Device string
	Number int
}

func (p Port) String() string { return fmt.Sprintf("%s/%d", p.Device, p.Number) }

// A Fabric is this host's RDMA devices. Any goroutine may call its methods.
type Fabric struct{}

var errNotBuilt = fault.New(fault.Invalid, "this weft was built without RDMA; build it with CGO_ENABLED=1 go build -tags rdma")

// Open starts to follow the host's devices. It succeeds even if there is none yet.
func Open(Options) (*Fabric, error) { return nil, errNotBuilt }

// Ports lists the ports that are usable now, best first, or says why none is.
func (f *Fabric) Ports() ([]Port, error) { return nil, errNotBuilt }

// Changed returns a channel that is closed when Ports next changes.
func (f *Fabric) Changed() <-chan struct{} { return nil }

// Offer makes one end of a link. It may be slow.
func (f *Fabric) Offer(Port) (*Pending, error) { return nil, errNotBuilt }

// Close closes every link, and lets go of the devices.
func (f *Fabric) Close() error { return nil }

// Pending is one end of a link that is not connected yet.
type Pending struct{}

// Params is what the other end passes to Connect. It holds a key, so it must
// travel over an authenticated and encrypted connection.
func (p *Pending) Params() []byte { return nil }

// Connect returns the link, or closes p.
func (p *Pending) Connect(theirs []byte) (link.OneSided, error) { return nil, errNotBuilt }

// Close gives p up. It does nothing after Connect.
func (p *Pending) Close() error { return nil }
