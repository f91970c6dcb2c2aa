//go:build !rdma

package rdma

import "github.com/weftfabric/weft/dataplane/rdma/device"

func openUD(device.Choice, <-chan struct{}) (DatagramPort, error) {
	_, err := hostHardware()
	return nil, err
}
