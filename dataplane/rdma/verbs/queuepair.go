//go:build rdma

package verbs

// #include <infiniband/verbs.h>
import "C"

import (
	"fmt"
	"math/bits"
	"sync"

	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// SRQ is a receive queue that queue pairs share.
type SRQ struct{ c *C.struct_ibv_srq }

// NewSRQ makes a queue of at least depth entries.
func (p *PD) NewSRQ(depth int) (*SRQ, error) {
	srq, err := C.ibv_create_srq(p.c, &C.struct_ibv_srq_init_attr{attr: C.struct_ibv_srq_attr{max_wr: C.uint32_t(depth), max_sge: 1}})
	if srq == nil {
		return nil, failure("make a shared receive queue", err)
	}
	return &SRQ{srq}, nil
}

// Arm asks for one EventSRQLimit when fewer than limit requests are left.
func (s *SRQ) Arm(limit int) error {
	status, err := C.ibv_modify_srq(s.c, &C.struct_ibv_srq_attr{srq_limit: C.uint32_t(limit)}, C.IBV_SRQ_LIMIT)
	return check("arm a shared receive queue", status, err)
}

// Close fails while a queue pair uses the queue.
func (s *SRQ) Close() error {
	return release("a shared receive queue", &s.c, func(c *C.struct_ibv_srq) C.int { return C.ibv_destroy_srq(c) })
}

// QPConfig describes a queue pair. The device may give more than is asked.
type QPConfig struct {
	Type              qp.Type
	SendCQ, ReceiveCQ *CQ
	// SRQ, if not nil, takes the place of ReceiveDepth.
	SRQ                     *SRQ
	SendDepth, ReceiveDepth int
	InlineBytes             int
}

// QP is a queue pair.
type QP struct {
	c           *C.struct_ibv_qp
	kind        qp.Type
	number      uint32
	inlineBytes int
	moving      sync.Mutex
}

// NewQP makes a queue pair in RESET.
func (p *PD) NewQP(config QPConfig) (*QP, error) {
	a := C.struct_ibv_qp_init_attr{
		qp_type: uint32(config.Type), send_cq: config.SendCQ.c, recv_cq: config.ReceiveCQ.c,
		cap: C.struct_ibv_qp_cap{max_send_wr: C.uint32_t(config.SendDepth), max_send_sge: 1, max_inline_data: C.uint32_t(config.InlineBytes)},
	}
	if config.SRQ != nil {
		a.srq = config.SRQ.c
	} else {
		a.cap.max_recv_wr, a.cap.max_recv_sge = C.uint32_t(config.ReceiveDepth), 1
	}
	c, err := C.ibv_create_qp(p.c, &a)
	if c == nil {
		return nil, failure("make a queue pair", err)
	}
	return &QP{c: c, kind: config.Type, number: uint32(c.qp_num), inlineBytes: int(a.cap.max_inline_data)}, nil
}

// Number returns the QPN.
func (q *QP) Number() uint32 { return q.number }

// InlineBytes returns the most that an Inline request may carry.
func (q *QP) InlineBytes() int { return q.inlineBytes }

// State asks the device, which enters ERR and SQE by itself.
func (q *QP) State() (qp.State, error) {
	q.moving.Lock() // libibverbs stores the answer in the queue pair
	defer q.moving.Unlock()
	state, _, err := q.state()
	return state, err
}

// state also tells whether the send queue still drains, which goes on for a while
// after a move to SQD. Until that ends, a device refuses every move but the one to ERR.
func (q *QP) state() (state qp.State, draining bool, err error) {
	var a C.struct_ibv_qp_attr
	status, err := C.ibv_query_qp(q.c, &a, C.IBV_QP_STATE, new(C.struct_ibv_qp_init_attr))
	return qp.State(a.qp_state), a.sq_draining != 0, check("query a queue pair", status, err)
}

// Move makes the moves in order, up to the first that package qp or the device refuses.
func (q *QP) Move(moves ...qp.Move) error {
	q.moving.Lock()
	defer q.moving.Unlock()
	for _, m := range moves {
		from, _, err := q.state()
		if err != nil {
			return err
		}
		if err := m.Check(q.kind, from); err != nil {
			return err
		}
		if err := q.modify(from, m); err != nil {
			return err
		}
	}
	return nil
}

// Start takes the queue pair from RESET to RTS.
func (q *QP) Start(v qp.Values) error {
	moves := qp.Startup(q.kind, v)
	return q.Move(moves[:]...)
}

func (q *QP) modify(from qp.State, m qp.Move) error {
	a := C.struct_ibv_qp_attr{
		qp_state: uint32(m.To), cur_qp_state: uint32(from), en_sqd_async_notify: 1,
		qp_access_flags: C.uint(m.AccessRights), pkey_index: C.uint16_t(m.PKeyIndex), port_num: C.uint8_t(m.Port), qkey: C.uint32_t(m.QKey),
		ah_attr: addressVector(m.Path), path_mtu: uint32(bits.Len16(uint16(m.PathMTU >> 8))), dest_qp_num: C.uint32_t(m.RemoteQPN),
		sq_psn: C.uint32_t(m.SendPSN), rq_psn: C.uint32_t(m.ReceivePSN), timeout: C.uint8_t(m.AckTimeout),
		retry_cnt: C.uint8_t(m.RetryCount), rnr_retry: C.uint8_t(m.RNRRetryCount), min_rnr_timer: C.uint8_t(m.RNRTimer),
		max_rd_atomic: C.uint8_t(m.InitiatorDepth), max_dest_rd_atomic: C.uint8_t(m.ResponderResources),
	}
	status, err := C.ibv_modify_qp(q.c, &a, C.int(m.Given)|C.IBV_QP_STATE)
	return check(fmt.Sprintf("move a queue pair from %v to %v", from, m.To), status, err)
}

// Close destroys the queue pair, after which the device touches no memory for
// it. It fails while the queue pair is in a multicast group.
func (q *QP) Close() error {
	return release("a queue pair", &q.c, func(c *C.struct_ibv_qp) C.int { return C.ibv_destroy_qp(c) })
}
