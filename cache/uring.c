#include "cache/uring.h"

#include <liburing.h>
#include <string.h>

static int run_nop(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;
	int ret;

	io_uring_prep_nop(io_uring_get_sqe(ring));
	ret = io_uring_submit(ring);
	if (ret >= 0)
		ret = io_uring_wait_cqe(ring, &cqe);
	return ret ? ret : cqe->res;
}

int uring_probe(struct err *err)
{
	struct io_uring ring;
	int ret = io_uring_queue_init(1, &ring, 0);

	if (ret)
		return err_set(err, ret, "cannot set up a ring: %s", strerror(-ret));
	ret = run_nop(&ring);
	io_uring_queue_exit(&ring);
	return ret ? err_set(err, ret, "cannot run a request: %s", strerror(-ret)) : 0;
}
