//go:build rdma

package verbs

// #include <infiniband/verbs.h>
import "C"

import (
	"unsafe"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// AH is an address handle, by which UD sends reach a port or a multicast group.
type AH struct{ c *C.struct_ibv_ah }

// NewAH makes an address handle. On RoCE it may block for a second or so, while
// the kernel finds the neighbour.
func (p *PD) NewAH(to qp.Address) (*AH, error) {
	a := addressVector(to)
	ah, err := C.ibv_create_ah(p.c, &a)
	if ah == nil {
		return nil, failure("make an address handle", err)
	}
	return &AH{ah}, nil
}

// Destination returns the handle as a SendRequest takes it.
func (h *AH) Destination() Destination { return Destination(uintptr(unsafe.Pointer(h.c))) }

// Close must wait until the sends that use the handle have completed.
func (h *AH) Close() error {
	return release("an address handle", &h.c, func(c *C.struct_ibv_ah) C.int { return C.ibv_destroy_ah(c) })
}

func addressVector(to qp.Address) C.struct_ibv_ah_attr {
	a := C.struct_ibv_ah_attr{dlid: C.uint16_t(to.LID), sl: C.uint8_t(to.ServiceLevel), port_num: C.uint8_t(to.Port)}
	if to.GID != [16]byte{} {
		a.is_global = 1
		a.grh = C.struct_ibv_global_route{
			dgid: to.GID, sgid_index: C.uint8_t(to.GIDIndex), hop_limit: C.uint8_t(to.HopLimit), traffic_class: C.uint8_t(to.TrafficClass),
		}
	}
	return a
}

// Attach makes a UD queue pair receive what reaches its port for a multicast
// group. It does not tell the switches: that takes IGMP or MLD on RoCE, and the
// subnet manager on InfiniBand.
func (q *QP) Attach(group [16]byte, lid uint16) error {
	if q.kind != qp.UD {
		return fault.New(fault.Invalid, "an %v queue pair cannot join a multicast group: use UD", q.kind)
	}
	status, err := C.ibv_attach_mcast(q.c, &group, C.uint16_t(lid))
	return check("join a multicast group", status, err)
}

// Detach undoes Attach.
func (q *QP) Detach(group [16]byte, lid uint16) error {
	status, err := C.ibv_detach_mcast(q.c, &group, C.uint16_t(lid))
	return check("leave a multicast group", status, err)
}
