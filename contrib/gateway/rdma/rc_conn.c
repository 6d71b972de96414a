/* Work on a connection. All that is static here runs under its lock. */
#include "rdma/rc_conn.h"

#include "base/thread.h"
#include "rdma/wait.h"

/* The first failure stands. Disconnecting flushes the queue, which wakes the thread that polls. */
static void fail(struct rc_conn *conn, int error, const char *why)
{
	if (conn->error)
		return;
	conn->error = err_set(&conn->why, error, "%s", why);
	keeper_forget(&conn->kept);
	if (conn->connected)
		rdma_disconnect(conn->id);
	pthread_cond_broadcast(&conn->kept.changed);
}

/* Once a connection is up, the connection manager has only bad news. */
static void check_events(struct rc_conn *conn)
{
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(conn->events, &event) == 0) {
		enum rdma_cm_event_type type = event->event;

		rdma_ack_cm_event(event);
		fail(conn, -ECONNRESET, rdma_event_str(type));
	}
}

/* Return: whether there was any completion. */
static bool reap(struct rc_conn *conn)
{
	struct ibv_wc wcs[2 * RC_SLOTS];
	int count = ibv_poll_cq(conn->cq, ARRAY_SIZE(wcs), wcs);

	if (count < 0)
		fail(conn, -EIO, "cannot poll the completion queue");
	for (int i = 0; i < count; i++) {
		if (wcs[i].status == IBV_WC_SUCCESS)
			((struct rc_slot *)(uintptr_t)wcs[i].wr_id)->done = true;
		else
			fail(conn, -ECOMM, ibv_wc_status_str(wcs[i].status));
	}
	return count;
}

static int sleep_on_channels(struct rc_conn *conn, int64_t deadline)
{
	struct pollfd fds[] = {
		{ .fd = conn->completions->fd, .events = POLLIN },
		{ .fd = conn->events->fd, .events = POLLIN },
	};
	struct ibv_cq *cq;
	void *context;
	int ret;

	conn->polling = true;
	pthread_mutex_unlock(&conn->kept.lock);
	ret = poll_until(fds, ARRAY_SIZE(fds), deadline);
	if (fds[0].revents && ibv_get_cq_event(conn->completions, &cq, &context) == 0)
		ibv_ack_cq_events(cq, 1);
	pthread_mutex_lock(&conn->kept.lock);
	conn->polling = false;
	reap(conn);
	if (fds[1].revents)
		check_events(conn);
	return ret;
}

/* Wait for something to change, as the thread that polls if there is none yet. */
static int progress(struct rc_conn *conn, int64_t deadline)
{
	int ret = 0;

	if (conn->polling)
		return cond_wait_until(&conn->kept.changed, &conn->kept.lock, deadline);
	if (ibv_req_notify_cq(conn->cq, 0))
		fail(conn, -EIO, "cannot arm the completion queue");
	else if (!reap(conn))
		ret = sleep_on_channels(conn, deadline);
	pthread_cond_broadcast(&conn->kept.changed);
	return ret;
}

static void post(struct rc_conn *conn, struct rc_slot *slot, uint32_t lkey, uint64_t addr,
		 uint32_t rkey, const struct step *step)
{
	struct ibv_send_wr *refused;

	slot->done = false;
	slot->data_sge = (struct ibv_sge){ (uintptr_t)step->stage->data, step->len, lkey };
	slot->data.opcode = step->to_peer ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
	slot->data.send_flags = step->to_peer ? 0 : IBV_SEND_SIGNALED;
	slot->data.next = step->to_peer ? &slot->probe : NULL;
	slot->data.wr.rdma.remote_addr = addr;
	slot->probe.wr.rdma.remote_addr = addr + step->len - 1;
	slot->data.wr.rdma.rkey = slot->probe.wr.rdma.rkey = rkey;
	if (ibv_post_send(conn->id->qp, &slot->data, &refused))
		fail(conn, -EIO, "cannot post to the send queue");
}

static int run(struct rc_conn *conn, uint32_t lkey, uint64_t addr, uint32_t rkey,
	       const struct step *step, struct err *err)
{
	LOCK_GUARD(&conn->kept.lock);
	struct rc_slot *slot;

	while (!conn->error && !conn->free)
		if (cond_wait_until(&conn->kept.changed, &conn->kept.lock, step->deadline))
			return err_set(err, -ETIMEDOUT, "the send queue stayed full");
	if (conn->error)
		return err_set(err, conn->error, "%s", conn->why.msg);
	slot = conn->free;
	conn->free = slot->next;
	post(conn, slot, lkey, addr, rkey, step);
	while (!conn->error && !slot->done)
		if (progress(conn, step->deadline) && !slot->done)
			fail(conn, -ETIMEDOUT, "the peer did not answer in time");
	if (!slot->done)
		return err_set(err, conn->error, "%s", conn->why.msg);
	LL_PREPEND(conn->free, slot);
	pthread_cond_broadcast(&conn->kept.changed);
	return 0;
}

int rc_conn_move(struct rc_conn *conn, uint64_t addr, uint32_t rkey, const struct step *step,
		 struct err *err)
{
	uint32_t lkey;
	int ret = rc_device_key(conn->device, step->stage, &lkey, err);

	if (ret)
		return ret;
	ret = run(conn, lkey, addr, rkey, step, err);
	if (ret)
		rc_device_revoke(conn->device, step->stage); /* the work may not have flushed yet */
	return ret;
}

int rc_conn_ensure(struct rc_conn *conn, struct rc_devices *devices, const union net_addr *listener,
		   int64_t deadline, struct err *err)
{
	LOCK_GUARD(&conn->kept.lock);

	if (conn->connected) {
		check_events(conn);
	} else if (!conn->error) {
		conn->connected = rc_conn_dial(conn, devices, listener, deadline, err) == 0;
		if (!conn->connected)
			fail(conn, -EHOSTUNREACH, err->msg);
	}
	if (conn->error)
		return err_set(err, conn->connected ? -ESTALE : conn->error, "%s", conn->why.msg);
	return 0;
}
