//go:build !rdma

package rdma

import "github.com/weftfabric/weft/dataplane/fault"

// BuiltIn is whether this program has the build tag rdma.
const BuiltIn = false

func hostHardware() (hardware, error) {
	return nil, fault.New(fault.Invalid, "this weft was built without RDMA: install libibverbs-dev, and build it with CGO_ENABLED=1 go build -tags rdma")
}
