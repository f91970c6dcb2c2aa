//go:build rdma

#include "batch.h"

#include <endian.h>
#include <errno.h>

// CHUNK entries are converted on the stack and given to the provider at a time.
enum { CHUNK = 64 };

static int chunk(int left) { return left < CHUNK ? left : CHUNK; }

// Providers return an errno, its negative, or -1 with errno set.
static int errno_of(int status) { return status == -1 && errno ? errno : status < 0 ? -status : status; }

static void convert(struct ibv_send_wr *w, struct weft_send *r, bool datagram) {
	*w = (struct ibv_send_wr){
		.wr_id = r->id,
		.sg_list = &r->local,
		.num_sge = r->local.length > 0, // to some devices, a length of 0 means 2 GiB
		.opcode = r->op,
		.send_flags = r->flags,
		.imm_data = htobe32(r->immediate),
	};
	if (datagram) {
		w->wr.ud.ah = (struct ibv_ah *)(uintptr_t)r->to;
		w->wr.ud.remote_qpn = r->remote_qpn;
		w->wr.ud.remote_qkey = r->qkey;
	} else if (r->op == IBV_WR_ATOMIC_CMP_AND_SWP || r->op == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		w->wr.atomic.remote_addr = r->remote_address;
		w->wr.atomic.rkey = r->remote_key;
		w->wr.atomic.compare_add = r->compare_or_add;
		w->wr.atomic.swap = r->swap;
	} else {
		w->wr.rdma.remote_addr = r->remote_address;
		w->wr.rdma.rkey = r->remote_key;
	}
}

struct weft_result weft_post_send(struct ibv_qp *qp, struct weft_send *requests, int count) {
	struct ibv_send_wr list[CHUNK];
	bool datagram = qp->qp_type == IBV_QPT_UD;
	for (int done = 0; done < count; done += CHUNK) {
		int n = chunk(count - done);
		for (int i = 0; i < n; i++) {
			if (datagram && !requests[done + i].to) // the provider would follow the pointer
				return (struct weft_result){done, EDESTADDRREQ};
			convert(&list[i], &requests[done + i], datagram);
			list[i].next = i + 1 < n ? &list[i + 1] : NULL;
		}
		struct ibv_send_wr *bad = NULL;
		errno = 0;
		int status = ibv_post_send(qp, list, &bad);
		if (status) // with no bad entry, all were queued and the doorbell failed
			return (struct weft_result){done + (bad ? bad - list : n), errno_of(status)};
	}
	return (struct weft_result){count, 0};
}

struct weft_result weft_post_receive(struct ibv_qp *qp, struct ibv_srq *srq, struct weft_receive *requests, int count) {
	struct ibv_recv_wr list[CHUNK];
	for (int done = 0; done < count; done += CHUNK) {
		int n = chunk(count - done);
		for (int i = 0; i < n; i++) {
			struct weft_receive *r = &requests[done + i];
			list[i] = (struct ibv_recv_wr){
				.wr_id = r->id,
				.next = i + 1 < n ? &list[i + 1] : NULL,
				.sg_list = &r->local,
				.num_sge = r->local.length > 0,
			};
		}
		struct ibv_recv_wr *bad = list;
		errno = 0;
		int status = qp ? ibv_post_recv(qp, list, &bad) : ibv_post_srq_recv(srq, list, &bad);
		if (status)
			return (struct weft_result){done + (bad ? bad - list : 0), errno_of(status)};
	}
	return (struct weft_result){count, 0};
}

struct weft_result weft_poll(struct ibv_cq *cq, struct weft_completion *completions, int count) {
	struct ibv_wc list[CHUNK];
	int done = 0;
	for (int n = CHUNK; n == CHUNK && done < count;) {
		n = ibv_poll_cq(cq, chunk(count - done), list);
		if (n < 0)
			return (struct weft_result){done, EIO};
		for (struct ibv_wc *c = list; c < list + n; c++)
			completions[done++] = (struct weft_completion){
				.id = c->wr_id,
				.status = c->status,
				.vendor_error = c->vendor_err,
				.kind = c->opcode,
				.bytes = c->byte_len,
				.immediate = be32toh(c->imm_data),
				.qpn = c->qp_num,
				.source_qpn = c->src_qp,
				.source_lid = c->slid,
				.has_immediate = c->wc_flags & IBV_WC_WITH_IMM,
				.route = c->wc_flags & IBV_WC_GRH,
			};
	}
	return (struct weft_result){done, 0};
}
