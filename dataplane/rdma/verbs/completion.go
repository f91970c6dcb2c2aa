//go:build rdma

package verbs

/*
#include <errno.h>
#include <infiniband/verbs.h>

// take_notice acknowledges at once, since destroying the queue waits for that.
static int take_notice(struct ibv_comp_channel *channel) {
	struct ibv_cq *cq;
	void *context;
	errno = 0;
	if (ibv_get_cq_event(channel, &cq, &context))
		return errno ? errno : EIO;
	ibv_ack_cq_events(cq, 1);
	return 0;
}
*/
import "C"

import "time"

// Channel is a completion channel, on which to sleep for one or more CQs: Arm
// them, Poll once more, and only then Wait.
type Channel struct {
	c       *C.struct_ibv_comp_channel
	notices readiness
}

// NewChannel makes a completion channel.
func (c *Context) NewChannel() (*Channel, error) {
	channel, err := C.ibv_create_comp_channel(c.c)
	if channel == nil {
		return nil, failure("make a completion channel", err)
	}
	notices, err := watch(int(channel.fd))
	if err != nil {
		C.ibv_destroy_comp_channel(channel)
		return nil, err
	}
	return &Channel{channel, notices}, nil
}

// Wait sleeps in Go's poller until an armed CQ has had a completion, which may
// have been polled already. Past the deadline it returns os.ErrDeadlineExceeded.
func (h *Channel) Wait() error {
	return h.notices.await(func() error { return errnoOf(C.take_notice(h.c)) })
}

// SetDeadline bounds present and later Waits. The zero time lifts the bound.
func (h *Channel) SetDeadline(t time.Time) {
	_ = h.notices.file.SetReadDeadline(t) // fails only once Wait does
}

// Interrupt makes present and later Waits return ErrClosed.
func (h *Channel) Interrupt() { h.notices.close() }

// Close interrupts Waits, and fails while a CQ uses the channel.
func (h *Channel) Close() error {
	h.Interrupt()
	return release("a completion channel", &h.c, func(c *C.struct_ibv_comp_channel) C.int { return C.ibv_destroy_comp_channel(c) })
}

// CQ is a completion queue. It fails for good if it overflows.
type CQ struct{ c *C.struct_ibv_cq }

// NewCQ makes a queue of at least depth entries. The channel may be nil.
func (c *Context) NewCQ(depth int, channel *Channel) (*CQ, error) {
	var notify *C.struct_ibv_comp_channel
	if channel != nil {
		notify = channel.c
	}
	cq, err := C.ibv_create_cq(c.c, C.int(depth), nil, notify, 0)
	if cq == nil {
		return nil, failure("make a completion queue", err)
	}
	return &CQ{cq}, nil
}

// Arm makes the next completion, but none already queued, wake the channel once.
func (q *CQ) Arm() error {
	status, err := C.ibv_req_notify_cq(q.c, 0)
	return check("arm a completion queue", status, err)
}

// Close fails while a queue pair uses the queue.
func (q *CQ) Close() error {
	return release("a completion queue", &q.c, func(c *C.struct_ibv_cq) C.int { return C.ibv_destroy_cq(c) })
}
