#include "rdma/rc/conn.h"

#include <sys/eventfd.h>

#include "base/log.h"
#include "base/thread.h"
#include "rdma/common/completion_wait.h"

/*
 * How long to wait for the work requests of a failed connection to be flushed. It takes this long
 * only if the device or the completion queue is dead.
 */
#define FLUSH_TIME (2 * SEC)

/*
 * A work request's id is the address of its struct rc_slot. This bit is set in the id of an RDMA
 * write, because the slot is not done until the read that follows the write has completed.
 */
#define READBACK_FOLLOWS ((uintptr_t)1)

void rc_conn_fail_locked(struct rc_conn *conn, int error, const char *why)
{
	char ip[INET6_ADDRSTRLEN];

	if (conn->error)
		return;
	conn->error = err_set(&conn->why, error, "%s", why);
	conn_cache_evict(&conn->entry);
	if (conn->polling)
		eventfd_write(conn->failure_fd, 1);
	pthread_cond_broadcast(&conn->entry.changed);
	if (conn->established && error != -ENETDOWN) {
		net_addr_format(&conn->listener, ip);
		log_info("rc: dropping a connection to %s: %s", ip, why);
	}
}

static void complete(struct rc_conn *conn, const struct ibv_wc *wc) REQUIRES(conn_entry_lock)
{
	struct rc_slot *slot = (struct rc_slot *)(uintptr_t)(wc->wr_id & ~READBACK_FOLLOWS);

	slot->done = !(wc->wr_id & READBACK_FOLLOWS);
	if (slot->status == IBV_WC_SUCCESS)
		slot->status = wc->status;
	if (wc->status != IBV_WC_SUCCESS)
		rc_conn_fail_locked(conn, -ECOMM, ibv_wc_status_str(wc->status));
}

/* Return: whether there was any completion. */
static bool poll_completions(struct rc_conn *conn) REQUIRES(conn_entry_lock)
{
	struct ibv_wc wcs[2 * RC_SLOTS];
	int count = ibv_poll_cq(conn->cq, ARRAY_SIZE(wcs), wcs);

	if (count < 0)
		rc_conn_fail_locked(conn, -EIO, "cannot poll the completion queue");
	for (int i = 0; i < count; i++)
		complete(conn, &wcs[i]);
	return count > 0;
}

static int sleep_on_channel(struct rc_conn *conn, int64_t deadline) REQUIRES(conn_entry_lock)
{
	struct pollfd fds[] = {
		{ .fd = conn->comp_channel->fd, .events = POLLIN },
		{ .fd = conn->error ? -1 : conn->failure_fd, .events = POLLIN },
	};
	struct ibv_cq *cq;
	void *context;
	int ret;

	conn->polling = true;
	ret = wait_asleep(&conn->entry.lock, fds, ARRAY_SIZE(fds), deadline);
	conn->polling = false;
	if (fds[0].revents && ibv_get_cq_event(conn->comp_channel, &cq, &context) == 0)
		ibv_ack_cq_events(cq, 1);
	poll_completions(conn);
	return ret;
}

/*
 * Wait for a completion or a failure. If another thread is asleep on the completion channel, wait
 * for that thread to wake us. Otherwise poll the completion queue on behalf of all waiting threads.
 */
static int progress(struct rc_conn *conn, int64_t deadline) REQUIRES(conn_entry_lock)
{
	int error = conn->error, ret = 0;

	if (conn->rc->base.config->busy_poll)
		return poll_completions(conn) ? 0 : wait_busy(&conn->entry.lock, deadline);
	if (conn->polling)
		return cond_wait_until(&conn->entry.changed, &conn->entry.lock.mutex, deadline);
	if (ibv_req_notify_cq(conn->cq, 0))
		rc_conn_fail_locked(conn, -EIO, "cannot arm the completion queue");
	if (!poll_completions(conn) && conn->error == error)
		ret = sleep_on_channel(conn, deadline);
	pthread_cond_broadcast(&conn->entry.changed);
	return ret;
}

static void post(struct rc_conn *conn, struct rc_slot *slot, uint32_t lkey, uint64_t addr,
		 uint32_t rkey, const struct transfer_step *step) REQUIRES(conn_entry_lock)
{
	struct ibv_send_wr *bad_wr = NULL;

	slot->done = false;
	slot->status = IBV_WC_SUCCESS;
	slot->data_sge = (struct ibv_sge){ (uintptr_t)step->buffer->data, step->len, lkey };
	slot->data.wr_id = (uintptr_t)slot | (step->to_peer ? READBACK_FOLLOWS : 0);
	slot->data.opcode = step->to_peer ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
	slot->data.send_flags = step->to_peer ? 0 : IBV_SEND_SIGNALED;
	slot->data.next = step->to_peer ? &slot->readback : NULL;
	slot->data.wr.rdma.remote_addr = addr;
	slot->readback.wr.rdma.remote_addr = addr + step->len - 1;
	slot->data.wr.rdma.rkey = slot->readback.wr.rdma.rkey = rkey;
	if (!ibv_post_send(conn->id->qp, &slot->data, &bad_wr))
		return;
	rc_conn_fail_locked(conn, -EIO, "cannot post to the send queue");
	slot->status = IBV_WC_WR_FLUSH_ERR;
	slot->done = bad_wr == &slot->data;
}

/*
 * Wait until the work requests of @slot have completed or been flushed. If neither happens, revoke
 * the buffer's registration. Either way, the device can no longer touch the bounce buffer.
 */
static void await_completion(struct rc_conn *conn, struct rc_slot *slot,
			     const struct transfer_step *step) REQUIRES(conn_entry_lock)
{
	int64_t flush_by;

	while (!slot->done && !conn->error)
		if (progress(conn, step->deadline) && !slot->done)
			rc_conn_fail_locked(conn, -ETIMEDOUT, "the peer did not answer in time");
	flush_by = clock_now() + FLUSH_TIME;
	while (!slot->done && progress(conn, flush_by) == 0)
		;
	if (slot->done)
		return;
	log_warn("rc: work has not flushed; revoking the key to its buffer");
	rc_device_revoke_buffer(conn->device, step->buffer);
}

/*
 * Set the error for a step whose connection has failed, although the step itself got no error from
 * the peer. -ESTALE asks the caller to retry on a new connection. That is pointless after a
 * time-out, since a peer that did not answer on this connection would not answer on another.
 */
static int report_conn_failure(const struct rc_conn *conn, struct err *err)
	REQUIRES(conn_entry_lock)
{
	return err_set(err, conn->error == -ETIMEDOUT ? -ETIMEDOUT : -ESTALE, "%s", conn->why.msg);
}

static int run_step(struct rc_conn *conn, uint32_t lkey, uint64_t addr, uint32_t rkey,
		    const struct transfer_step *step, struct err *err) REQUIRES(conn_entry_lock)
{
	struct rc_slot *slot;

	while (!conn->error && !conn->free)
		if (cond_wait_until(&conn->entry.changed, &conn->entry.lock.mutex, step->deadline))
			return err_set(err, -ETIMEDOUT, "the send queue stayed full");
	if (conn->error)
		return report_conn_failure(conn, err);
	slot = conn->free;
	conn->free = slot->next;
	post(conn, slot, lkey, addr, rkey, step);
	await_completion(conn, slot, step);
	if (!slot->done || slot->status == IBV_WC_WR_FLUSH_ERR)
		return report_conn_failure(conn, err);
	if (slot->status != IBV_WC_SUCCESS)
		return err_set(err, -ECOMM, "%s", ibv_wc_status_str(slot->status));
	LL_PREPEND(conn->free, slot);
	pthread_cond_broadcast(&conn->entry.changed);
	return 0;
}

int rc_conn_move(struct rc_conn *conn, uint64_t addr, uint32_t rkey,
		 const struct transfer_step *step, struct err *err)
{
	uint32_t lkey;
	int ret = rc_device_buffer_lkey(conn->device, step->buffer, &lkey, err);

	if (ret)
		return ret;
	LOCK(&conn->entry.lock);
	ret = run_step(conn, lkey, addr, rkey, step, err);
	UNLOCK(&conn->entry.lock);
	return ret;
}
