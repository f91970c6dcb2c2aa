// Twins of the Go types in work.go, and the calls that take them in batches.
#include <infiniband/verbs.h>
#include <stdbool.h>

struct weft_send {
	uint64_t id;
	struct ibv_sge local;
	uint32_t op, flags;
	uint64_t remote_address;
	uint32_t remote_key, immediate;
	uint64_t compare_or_add, swap;
	uint64_t to;
	uint32_t remote_qpn, qkey;
};

struct weft_receive {
	uint64_t id;
	struct ibv_sge local;
};

struct weft_completion {
	uint64_t id;
	uint32_t status, vendor_error, kind, bytes, immediate, qpn, source_qpn;
	uint16_t source_lid;
	bool has_immediate, route;
};

// How many entries were done, and the errno that stopped the rest.
struct weft_result {
	int count, error;
};

struct weft_result weft_post_send(struct ibv_qp *qp, struct weft_send *requests, int count);
// Posts to srq if qp is NULL.
struct weft_result weft_post_receive(struct ibv_qp *qp, struct ibv_srq *srq, struct weft_receive *requests, int count);
struct weft_result weft_poll(struct ibv_cq *cq, struct weft_completion *completions, int count);
