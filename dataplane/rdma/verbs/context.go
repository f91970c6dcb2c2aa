//go:build rdma

package verbs

/*
#include <errno.h>
#include <infiniband/verbs.h>

// These are macros or inline functions over symbols that cgo cannot name.
static int query_port(struct ibv_context *c, uint8_t port, struct ibv_port_attr *a) { return ibv_query_port(c, port, a); }

struct event { int type, port; uint32_t qpn; };

// take_event acknowledges at once, since destroying an object waits for that.
static int take_event(struct ibv_context *c, struct event *out) {
	struct ibv_async_event e;
	errno = 0;
	if (ibv_get_async_event(c, &e))
		return errno ? errno : EIO;
	out->type = e.event_type;
	switch (e.event_type) {
	case IBV_EVENT_QP_FATAL: case IBV_EVENT_QP_REQ_ERR: case IBV_EVENT_QP_ACCESS_ERR: case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED: case IBV_EVENT_PATH_MIG: case IBV_EVENT_PATH_MIG_ERR: case IBV_EVENT_QP_LAST_WQE_REACHED:
		out->qpn = e.element.qp->qp_num;
		break;
	case IBV_EVENT_PORT_ACTIVE: case IBV_EVENT_PORT_ERR: case IBV_EVENT_LID_CHANGE: case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_SM_CHANGE: case IBV_EVENT_CLIENT_REREGISTER: case IBV_EVENT_GID_CHANGE:
		out->port = e.element.port_num;
		break;
	default:
		break;
	}
	ibv_ack_async_event(&e);
	return 0;
}
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// Context is an open device.
type Context struct {
	c      *C.struct_ibv_context
	name   string
	events readiness
}

// Without this setting, libibverbs never frees the objects of a removed device.
var allowDestroyAfterRemoval = sync.OnceValue(func() error { return os.Setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1") })

func eachDevice(visit func(name string, d *C.struct_ibv_device)) error {
	if err := allowDestroyAfterRemoval(); err != nil {
		return fault.From(err)
	}
	var count C.int
	list, err := C.ibv_get_device_list(&count)
	if list == nil {
		if errors.Is(err, syscall.ENOSYS) { // the kernel has no RDMA modules loaded
			return nil
		}
		return failure("list devices", err)
	}
	defer C.ibv_free_device_list(list)
	for _, d := range unsafe.Slice(list, count) {
		visit(C.GoString(C.ibv_get_device_name(d)), d)
	}
	return nil
}

// Devices returns the present tables of every device, for device.Choose.
func Devices() (devices []device.Device, err error) {
	err = eachDevice(func(name string, d *C.struct_ibv_device) {
		var tables device.Device
		c, err := open(name, d)
		if err == nil {
			tables, err = c.Query()
			_ = c.Close() // nothing was made in it
		}
		tables.Name, tables.Err = name, err
		devices = append(devices, tables)
	})
	return devices, err
}

// Open opens a device by name.
func Open(name string) (c *Context, err error) {
	err = fault.New(fault.NotFound, "there is no RDMA device %q: ibv_devices lists them", name)
	if listErr := eachDevice(func(found string, d *C.struct_ibv_device) {
		if found == name {
			c, err = open(name, d)
		}
	}); listErr != nil {
		return nil, listErr
	}
	return c, err
}

func open(name string, d *C.struct_ibv_device) (*Context, error) {
	if d.transport_type != C.IBV_TRANSPORT_IB {
		return nil, fault.New(fault.Refused, "the device is neither InfiniBand nor RoCE: use another")
	}
	c, err := C.ibv_open_device(d)
	if c == nil {
		return nil, failure("open "+name, err)
	}
	events, err := watch(int(c.async_fd))
	if err != nil {
		C.ibv_close_device(c)
		return nil, err
	}
	return &Context{c: c, name: name, events: events}, nil
}

// Close makes NextEvent return ErrClosed, and closes the device.
func (c *Context) Close() error {
	if c.c == nil {
		return nil
	}
	c.events.close()
	status, err := C.ibv_close_device(c.c)
	c.c = nil
	return check("close "+c.name, status, err)
}

// NextEvent sleeps until the device has an asynchronous event. After an error
// there are no more.
func (c *Context) NextEvent() (Event, error) {
	var e C.struct_event
	err := c.events.await(func() error { return errnoOf(C.take_event(c.c, &e)) })
	return Event{Type: EventType(e._type), Port: uint8(e.port), QPN: uint32(e.qpn)}, err
}

func errnoOf(status C.int) error {
	if status == 0 {
		return nil
	}
	return syscall.Errno(status)
}

// Query returns the device's present tables.
func (c *Context) Query() (device.Device, error) {
	var a C.struct_ibv_device_attr
	if status, err := C.ibv_query_device(c.c, &a); status != 0 {
		return device.Device{}, check("query "+c.name, status, err)
	}
	d := device.Device{Name: c.name, Limits: device.Limits{
		Atomics: device.Atomics(a.atomic_cap), RegionBytes: uint64(a.max_mr_size),
		QueueDepth: int(a.max_qp_wr), SharedQueueDepth: int(a.max_srq_wr), CompletionDepth: int(a.max_cqe),
		InitiatorDepth:     uint8(min(a.max_qp_init_rd_atom, math.MaxUint8)),
		ResponderResources: uint8(min(a.max_qp_rd_atom, math.MaxUint8)),
		MulticastGroups:    int(a.max_mcast_grp),
	}}
	for i := range uint8(a.phys_port_cnt) {
		port, err := c.queryPort(i + 1)
		if err != nil {
			return device.Device{}, err
		}
		d.Ports = append(d.Ports, port)
	}
	return d, nil
}

func (c *Context) queryPort(number uint8) (device.Port, error) {
	var a C.struct_ibv_port_attr
	if status, err := C.query_port(c.c, C.uint8_t(number), &a); status != 0 {
		return device.Port{}, check("query a port of "+c.name, status, err)
	}
	p := device.Port{
		Number: number, Active: a.state == C.IBV_PORT_ACTIVE, Ethernet: a.link_layer == C.IBV_LINK_LAYER_ETHERNET,
		LID: uint16(a.lid), MTU: qp.MTU(128) << a.active_mtu, MessageBytes: uint32(a.max_msg_sz),
	}
	var entry C.struct_ibv_gid_entry
	for i := range min(a.gid_tbl_len, math.MaxUint8+1) { // an address has 8 bits for the index
		status, err := C.ibv_query_gid_ex(c.c, C.uint32_t(number), C.uint32_t(i), &entry, 0)
		if status == C.ENODATA {
			continue
		} else if status != 0 {
			return p, check("read a GID of "+c.name, status, err)
		}
		gid := device.GID{Index: uint8(i), Value: entry.gid, Type: device.GIDType(entry.gid_type)}
		if netdev, err := net.InterfaceByIndex(int(entry.ndev_ifindex)); err == nil { // InfiniBand has none
			gid.Interface = netdev.Name
		}
		p.GIDs = append(p.GIDs, gid)
	}
	for i := range C.int(a.pkey_tbl_len) {
		var key [2]byte
		if status, err := C.ibv_query_pkey(c.c, C.uint8_t(number), i, (*C.__be16)(unsafe.Pointer(&key))); status != 0 {
			return p, check("read a P_Key of "+c.name, status, err)
		}
		p.PKeys = append(p.PKeys, device.PKey(binary.BigEndian.Uint16(key[:])))
	}
	return p, nil
}

// release destroys *object unless it is gone already. One that is busy stays.
func release[T any](noun string, object **T, destroy func(*T) C.int) error {
	if *object == nil {
		return nil
	}
	if err := check("destroy "+noun, destroy(*object), nil); err != nil {
		return err
	}
	*object = nil
	return nil
}
