package rdma

import (
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// A device's links share receiveSlots receives. These have no buffers, as they
// only take notices, and each is posted again as soon as its completion is
// polled. If links that nobody polls leave fewer than receiveLowWater, the
// device says so and the fabric polls them all.
const (
	receiveSlots    = 1024
	receiveLowWater = receiveSlots / 2
)

// hardware is what the package needs of libibverbs, which only the build tag
// rdma brings in. All that is built on it is plain Go.
type hardware interface {
	devices() ([]device.Device, error)
	open(name string) (adapter, error)
}

// An adapter is an open device, with its shared receive queue.
type adapter interface {
	newEndpoint() (endpoint, error)
	// nextEvent sleeps until there is an event, or the adapter fails or closes.
	nextEvent() (verbs.Event, error)
	// armLowWater asks for one verbs.EventSRQLimit.
	armLowWater() error
	close() error
}

// An endpoint is a queue pair with a protection domain, a completion queue and
// a completion channel of its own.
type endpoint interface {
	number() uint32
	inlineBytes() int
	start(qp.Values) error
	register([]byte, qp.Access) (registration, error)
	post([]verbs.SendRequest) error
	// poll replaces the receives that it finds completed.
	poll([]verbs.Completion) (int, error)
	// arm has the next completion end a wait.
	arm() error
	wait() error
	// interrupt makes wait fail from now on.
	interrupt()
	// halt moves the queue pair to ERR.
	halt()
	// close comes after that of every registration.
	close() error
}

type registration interface {
	LocalKey() uint32
	RemoteKey() uint32
	Close() error
}
