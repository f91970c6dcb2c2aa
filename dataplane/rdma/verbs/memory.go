//go:build rdma

package verbs

/*
#include <infiniband/verbs.h>

static struct ibv_mr *reg_mr(struct ibv_pd *pd, uintptr_t address, size_t length, uint64_t iova, unsigned access) {
	return ibv_reg_mr_iova2(pd, (void *)address, length, iova, access);
}
*/
import "C"

import (
	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// PD is a protection domain. A key works only on the queue pairs of its own.
type PD struct{ c *C.struct_ibv_pd }

// NewPD makes a protection domain.
func (c *Context) NewPD() (*PD, error) {
	pd, err := C.ibv_alloc_pd(c.c)
	if pd == nil {
		return nil, failure("make a protection domain", err)
	}
	return &PD{pd}, nil
}

// Close fails while anything made in the domain is open.
func (p *PD) Close() error {
	return release("a protection domain", &p.c, func(c *C.struct_ibv_pd) C.int { return C.ibv_dealloc_pd(c) })
}

// MR is registered memory.
type MR struct {
	c                   *C.struct_ibv_mr
	memory              []byte
	localKey, remoteKey uint32
}

// Register pins memory, which must stay mapped until Close. Past the
// locked-memory limit, the error is a fault.NoMemory that names it.
func (p *PD) Register(memory []byte, rights qp.Access) (*MR, error) {
	m := &MR{memory: memory}
	var err error
	if m.c, err = C.reg_mr(p.c, C.uintptr_t(m.Address()), C.size_t(len(memory)), C.uint64_t(m.Address()), C.unsigned(rights)); m.c == nil {
		return nil, failure("register "+humanize.IBytes(uint64(len(memory))), err)
	}
	m.localKey, m.remoteKey = uint32(m.c.lkey), uint32(m.c.rkey)
	return m, nil
}

// Bytes returns the memory.
func (m *MR) Bytes() []byte { return m.memory }

// Address returns the address of the first byte, here and for a peer.
func (m *MR) Address() uint64 { return AddressOf(m.memory) }

// LocalKey returns the key for Spans.
func (m *MR) LocalKey() uint32 { return m.localKey }

// RemoteKey returns the key for a peer.
func (m *MR) RemoteKey() uint32 { return m.remoteKey }

// Span returns a part of the memory, and panics if it is out of range.
func (m *MR) Span(offset, length int) Span {
	_ = m.memory[offset : offset+length : len(m.memory)]
	return Span{Address: m.Address() + uint64(offset), Length: uint32(length), Key: m.localKey}
}

// Close kills the keys and unpins the memory.
func (m *MR) Close() error {
	return release("a memory registration", &m.c, func(c *C.struct_ibv_mr) C.int { return C.ibv_dereg_mr(c) })
}
