//go:build rdma

package verbs

/*
#cgo LDFLAGS: -libverbs
#cgo noescape weft_post_send
#cgo nocallback weft_post_send
#cgo noescape weft_post_receive
#cgo nocallback weft_post_receive
#cgo noescape weft_poll
#cgo nocallback weft_poll
#include "batch.h"
*/
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/weftfabric/weft/dataplane/fault"
)

// The Go types are the size of their twins in batch.h.
var (
	_ [C.sizeof_struct_weft_send]byte       = [unsafe.Sizeof(SendRequest{})]byte{}
	_ [C.sizeof_struct_weft_receive]byte    = [unsafe.Sizeof(ReceiveRequest{})]byte{}
	_ [C.sizeof_struct_weft_completion]byte = [unsafe.Sizeof(Completion{})]byte{}
)

// ErrQueueFull is the error of a post that found no room for all its requests.
var ErrQueueFull error = fault.New(fault.WouldBlock, "the RDMA work queue is full: poll for completions first")

// PostSend queues requests in order, and returns how many it queued.
func (q *QP) PostSend(requests []SendRequest) (int, error) {
	first := (*C.struct_weft_send)(unsafe.Pointer(unsafe.SliceData(requests)))
	return outcome("post a send", C.weft_post_send(q.c, first, C.int(len(requests))))
}

// PostReceive queues requests in order, and returns how many it queued. The
// queue pair must have no shared receive queue.
func (q *QP) PostReceive(requests []ReceiveRequest) (int, error) {
	return postReceive(q.c, nil, requests)
}

// PostReceive queues requests in order, and returns how many it queued.
func (s *SRQ) PostReceive(requests []ReceiveRequest) (int, error) {
	return postReceive(nil, s.c, requests)
}

func postReceive(q *C.struct_ibv_qp, s *C.struct_ibv_srq, requests []ReceiveRequest) (int, error) {
	first := (*C.struct_weft_receive)(unsafe.Pointer(unsafe.SliceData(requests)))
	return outcome("post a receive", C.weft_post_receive(q, s, first, C.int(len(requests))))
}

// Poll fills into with the completions that are ready, and returns their number.
func (q *CQ) Poll(into []Completion) (int, error) {
	first := (*C.struct_weft_completion)(unsafe.Pointer(unsafe.SliceData(into)))
	return outcome("poll for completions", C.weft_poll(q.c, first, C.int(len(into))))
}

func outcome(action string, r C.struct_weft_result) (int, error) {
	switch errno := syscall.Errno(r.error); errno {
	case 0:
		return int(r.count), nil
	case syscall.ENOMEM, syscall.ENOSPC:
		return int(r.count), ErrQueueFull
	default:
		return int(r.count), failure(action, errno)
	}
}
