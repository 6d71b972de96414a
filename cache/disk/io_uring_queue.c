/*
 * Only one thread submits at a time. Of the threads that are waiting for completions, one (the
 * reaper) sleeps in the kernel and collects the completions for all of them.
 *
 * Each caller submits its own requests and waits until they end, because the kernel may fail the
 * requests of a thread that has exited.
 */
#include "io_uring_queue.h"

#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "cache/uring.h"
#include "io_uring_buffers.h"

#define RING_DEPTH 128
#define RING_BATCH 32 /* the most requests that one caller has in flight */

LOCK_CLASS(uring_submit_lock);
LOCK_CLASS(uring_reap_lock);

struct uring_queue {
	struct io_uring uring;
	struct uring_buffers *buffers;
	atomic_int failure; /* a negative errno; once set, nothing more is submitted */

	struct uring_submit_lock submit_lock; /* guards the submission queue of @uring */

	/* This lock guards the fields below, and the counters that io_op.pending points to. */
	struct uring_reap_lock lock;
	pthread_cond_t reaped;
	/* At most RING_DEPTH, so that the completion queue cannot overflow. */
	unsigned in_flight GUARDED_BY(uring_reap_lock);
	/* Some thread is waiting in the kernel for completions. */
	bool has_reaper GUARDED_BY(uring_reap_lock);
};

static int run_nop(struct io_uring *uring)
{
	struct io_uring_cqe *cqe;
	int ret;

	io_uring_prep_nop(io_uring_get_sqe(uring));
	ret = io_uring_submit(uring);
	if (ret >= 0)
		ret = io_uring_wait_cqe(uring, &cqe);
	if (ret)
		return ret;
	ret = cqe->res;
	io_uring_cqe_seen(uring, cqe);
	return ret;
}

/*
 * Set up a ring and test it with a no-op request, because a seccomp filter may allow
 * io_uring_setup(2) but block io_uring_enter(2).
 */
static int set_up_ring(struct io_uring *uring, struct err *err)
{
	int ret = io_uring_queue_init(RING_DEPTH, uring, 0);

	if (ret)
		return err_set(err, ret, "cannot set up a ring: %s", strerror(-ret));
	ret = run_nop(uring);
	if (ret)
		err_format(err, "cannot run a request: %s", strerror(-ret));
	else if (!(uring->features & IORING_FEAT_RW_CUR_POS)) /* implies IORING_OP_READ exists */
		ret = err_set(err, -ENOSYS, "it needs Linux 5.6 or later");
	if (ret)
		io_uring_queue_exit(uring);
	return ret;
}

int uring_probe(struct err *err)
{
	struct io_uring uring;
	int ret = set_up_ring(&uring, err);

	if (!ret)
		io_uring_queue_exit(&uring);
	return ret;
}

int uring_queue_open(struct pool *pool, struct uring_queue **out, struct err *err)
{
	struct uring_queue *ring = calloc(1, sizeof(*ring));
	int ret = ring ? set_up_ring(&ring->uring, err) : err_nomem(err);

	if (ret) {
		free(ring);
		return ret;
	}
	ring->buffers = uring_buffers_create(&ring->uring, pool);
	pthread_mutex_init(&ring->submit_lock.mutex, NULL);
	pthread_mutex_init(&ring->lock.mutex, NULL);
	pthread_cond_init(&ring->reaped, NULL);
	*out = ring;
	return 0;
}

void uring_queue_close(struct uring_queue *ring)
{
	if (!ring)
		return;
	uring_buffers_destroy(ring->buffers);
	io_uring_queue_exit(&ring->uring);
	pthread_cond_destroy(&ring->reaped);
	pthread_mutex_destroy(&ring->lock.mutex);
	pthread_mutex_destroy(&ring->submit_lock.mutex);
	free(ring);
}

void uring_queue_status(struct uring_queue *ring, struct disk_status *out)
{
	int failure = ring->failure;

	out->uring = !failure;
	out->registered_bytes = uring_buffers_registered_bytes(ring->buffers);
	if (failure)
		err_format(&out->reason, "cannot submit: %s", strerror(-failure));
}

static void prepare(struct io_uring_sqe *sqe, enum io_direction direction, struct io_op *op,
		    int index)
{
	unsigned len = MIN(range_len(op->piece.range), GIB);
	uint64_t offset = op->piece.range.start;
	int fd = io_op_fd(op);

	if (direction == IO_WRITE && index >= 0)
		io_uring_prep_write_fixed(sqe, fd, op->piece.data, len, offset, index);
	else if (direction == IO_WRITE)
		io_uring_prep_write(sqe, fd, op->piece.data, len, offset);
	else if (index >= 0)
		io_uring_prep_read_fixed(sqe, fd, op->piece.data, len, offset, index);
	else
		io_uring_prep_read(sqe, fd, op->piece.data, len, offset);
	io_uring_sqe_set_data(sqe, op);
}

/*
 * Hand @count prepared requests to the kernel. Return: how many it took.
 *
 * Requests that the kernel did not take cannot be removed from the submission queue, and a later
 * submit would run them. So after a permanent error, nothing is ever submitted to this ring again.
 */
static unsigned flush_submissions(struct uring_queue *ring, unsigned count)
	REQUIRES(uring_submit_lock)
{
	unsigned sent = 0;

	while (sent < count && !ring->failure) {
		int ret = io_uring_submit(&ring->uring);

		if (ret > 0) {
			sent += ret;
		} else if (!ret || ret == -EINTR || ret == -EAGAIN || ret == -EBUSY) {
			usleep(1000);
		} else {
			log_warn("io_uring failed (%s); plain reads and writes take over",
				 strerror(-ret));
			ring->failure = ret;
		}
	}
	return sent;
}

/* Return: how many of @ops the kernel took. */
static unsigned submit(struct uring_queue *ring, enum io_direction direction, struct io_op *ops,
		       unsigned count)
{
	int indexes[RING_BATCH];

	for (unsigned i = 0; i < count; i++)
		indexes[i] = uring_buffers_index(ring->buffers, &ops[i].piece);

	LOCK_GUARD(&ring->submit_lock);
	for (unsigned i = 0; i < count && !ring->failure; i++)
		prepare(io_uring_get_sqe(&ring->uring), direction, &ops[i], indexes[i]);
	return flush_submissions(ring, count);
}

static void reap_completions(struct uring_queue *ring) REQUIRES(uring_reap_lock)
{
	struct io_uring_cqe *cqe;
	int ret;

	ring->has_reaper = true;
	UNLOCK(&ring->lock);
	ret = io_uring_wait_cqe(&ring->uring, &cqe);
	if (ret && ret != -EINTR)
		usleep(1000); /* the kernel may still use our buffers, so we must keep waiting */
	LOCK(&ring->lock);
	while (io_uring_peek_cqe(&ring->uring, &cqe) == 0) {
		struct io_op *op = io_uring_cqe_get_data(cqe);

		op->done = MAX(cqe->res, 0);
		--*op->pending;
		ring->in_flight--;
		io_uring_cqe_seen(&ring->uring, cqe);
	}
	ring->has_reaper = false;
	pthread_cond_broadcast(&ring->reaped);
}

static void wait_for_capacity(struct uring_queue *ring, struct io_op *ops, unsigned *pending)
{
	LOCK_GUARD(&ring->lock);

	while (ring->in_flight + *pending > RING_DEPTH)
		pthread_cond_wait(&ring->reaped, &ring->lock.mutex);
	ring->in_flight += *pending;
	for (unsigned i = 0; i < *pending; i++)
		ops[i].pending = pending;
}

/* Wait until the caller's requests have ended. @unsent of them never reached the kernel. */
static void wait_for_completions(struct uring_queue *ring, unsigned *pending, unsigned unsent)
{
	LOCK_GUARD(&ring->lock);

	*pending -= unsent;
	ring->in_flight -= unsent;
	if (unsent)
		pthread_cond_broadcast(&ring->reaped);
	while (*pending) {
		if (ring->has_reaper)
			pthread_cond_wait(&ring->reaped, &ring->lock.mutex);
		else
			reap_completions(ring);
	}
}

void uring_queue_run(struct uring_queue *ring, enum io_direction direction, struct io_op *ops,
		     size_t count)
{
	for (size_t first = 0; first < count && !ring->failure; first += RING_BATCH) {
		unsigned batch = MIN(count - first, RING_BATCH), pending = batch;

		wait_for_capacity(ring, ops + first, &pending);
		wait_for_completions(ring, &pending,
				     batch - submit(ring, direction, ops + first, batch));
	}
}
