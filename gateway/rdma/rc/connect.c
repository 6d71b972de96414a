#include "rdma/rc/connect.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "rdma/rc/device_open.h"

enum {
	QUEUE_DEPTH = 2 * RC_SLOTS,
	RETRIES = 7,
	/*
	 * The time-out for resolving the address, and again for resolving the route. The two
	 * together fit within a request's deadline for connecting.
	 */
	RESOLVE_MS = 4000,
};

/*
 * Bind to the local address first. That tells us the RDMA port before any packet is sent, so a port
 * that is down fails at once instead of after a time-out.
 */
static int start(struct rc_conn *conn, struct err *err) REQUIRES(conn_entry_lock)
{
	union net_addr local;
	int ret = rc_route_source(&conn->listener, &local, err);

	if (!ret)
		ret = rc_route_bind(conn->rc->channel, &local, conn, &conn->id, err);
	if (!ret)
		ret = rc_device_get(conn->rc, conn->id->verbs, &local, &conn->device, err);
	if (!ret)
		ret = rc_device_check_port(conn->device, conn->id->port_num, &conn->message_max,
					   err);
	if (!ret && rdma_resolve_addr(conn->id, NULL, &conn->listener.sa, RESOLVE_MS))
		ret = err_sys(err, "cannot resolve the address");
	return ret;
}

static int create_queues(struct rc_conn *conn, struct err *err) REQUIRES(conn_entry_lock)
{
	struct ibv_qp_init_attr qp = {
		.qp_context = conn,
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_send_sge = 1,
			 .max_recv_wr = 1,
			 .max_recv_sge = 1 },
	};
	struct ibv_context *verbs = conn->id->verbs;

	conn->failure_fd = eventfd(0, EFD_CLOEXEC);
	if (conn->failure_fd < 0)
		return err_sys(err, "cannot create an eventfd");
	conn->comp_channel = ibv_create_comp_channel(verbs);
	if (!conn->comp_channel || fcntl(conn->comp_channel->fd, F_SETFL, O_NONBLOCK))
		return err_sys(err, "cannot create a completion channel");
	conn->cq = ibv_create_cq(verbs, QUEUE_DEPTH, conn, conn->comp_channel, 0);
	if (!conn->cq)
		return err_sys(err, "cannot create a completion queue");
	qp.send_cq = qp.recv_cq = conn->cq;
	if (rdma_create_qp(conn->id, conn->device->pd, &qp))
		return err_sys(err, "cannot create a queue pair");
	conn->readback_mr =
		ibv_reg_mr(conn->device->pd, &conn->readback_byte, 1, IBV_ACCESS_LOCAL_WRITE);
	return conn->readback_mr ? 0 : err_sys(err, "cannot register a byte (see ulimit -l)");
}

static void prepare_slots(struct rc_conn *conn) REQUIRES(conn_entry_lock)
{
	for (struct rc_slot *slot = conn->slots; slot < conn->slots + RC_SLOTS; slot++) {
		slot->data = (struct ibv_send_wr){
			.sg_list = &slot->data_sge,
			.num_sge = 1,
		};
		slot->readback_sge = (struct ibv_sge){ (uintptr_t)&conn->readback_byte, 1,
						       conn->readback_mr->lkey };
		slot->readback = (struct ibv_send_wr){
			.wr_id = (uintptr_t)slot,
			.sg_list = &slot->readback_sge,
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_READ,
			.send_flags = IBV_SEND_SIGNALED,
		};
		LL_PREPEND(conn->free, slot);
	}
}

static int request_connection(struct rc_conn *conn, struct err *err) REQUIRES(conn_entry_lock)
{
	struct rdma_conn_param param = {
		.initiator_depth = MIN(conn->device->reads_max, RC_SLOTS),
		.retry_count = RETRIES,
		.rnr_retry_count = RETRIES,
	};
	int ret = create_queues(conn, err);

	if (ret)
		return ret;
	prepare_slots(conn);
	return rdma_connect(conn->id, &param) ? err_sys(err, "cannot connect") : 0;
}

static int advance(struct rc_conn *conn, enum rdma_cm_event_type event, struct err *err)
	REQUIRES(conn_entry_lock)
{
	switch (event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(conn->id, RESOLVE_MS))
			return err_sys(err, "cannot resolve the route");
		return 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return request_connection(conn, err);
	case RDMA_CM_EVENT_ESTABLISHED:
		conn->established = true;
		pthread_cond_broadcast(&conn->entry.changed);
		return 0;
	case RDMA_CM_EVENT_DISCONNECTED:
		return err_set(err, -ECONNRESET, "the peer has disconnected");
	default:
		return err_set(err, -ECONNABORTED, "%s", rdma_event_str(event));
	}
}

void rc_conn_on_event(struct rc_conn *conn, enum rdma_cm_event_type event)
{
	LOCK_GUARD(&conn->entry.lock);
	struct err why;
	int ret = conn->error ? 0 : advance(conn, event, &why);

	if (ret)
		rc_conn_fail_locked(conn, -ECONNABORTED, why.msg);
}

int rc_conn_connect(struct rc_conn *conn, struct rc_initiator *rc, const union net_addr *listener,
		    int64_t deadline, struct err *err)
{
	LOCK_GUARD(&conn->entry.lock);

	if (!conn->rc) {
		int ret;

		conn->rc = rc;
		conn->listener = *listener;
		conn->failure_fd = -1;
		ret = start(conn, err);
		/*
		 * Do not pass on the kernel's -EINVAL, which callers would take to mean that the
		 * token is malformed.
		 */
		if (ret)
			rc_conn_fail_locked(conn, ret == -ENETDOWN ? ret : -EHOSTUNREACH, err->msg);
	}
	while (!conn->established && !conn->error)
		if (cond_wait_until(&conn->entry.changed, &conn->entry.lock.mutex, deadline))
			rc_conn_fail_locked(conn, -ETIMEDOUT, "the peer did not answer in time");
	if (conn->error)
		return err_set(err, conn->established ? -ESTALE : conn->error, "%s", conn->why.msg);
	return 0;
}

/*
 * Put the queue pair in the error state, which flushes its outstanding work requests.
 *
 * rdma_disconnect() does that, and also tells the peer. But while the port is down its message
 * would be lost, and on Soft-RoCE sending that message breaks the connection manager permanently.
 * In that case we only change the queue pair's state, and defer destroying the connection until the
 * port is up again.
 */
void rc_conn_halt(struct conn_cache_entry *entry)
{
	struct rc_conn *conn = container_of(entry, struct rc_conn, entry);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	size_t message_max;
	struct err err;

	if (!conn->cq || !conn->id->qp)
		return;
	if (rc_device_check_port(conn->device, conn->id->port_num, &message_max, &err) == 0) {
		rdma_disconnect(conn->id);
		return;
	}
	ibv_modify_qp(conn->id->qp, &attr, IBV_QP_STATE);
	entry->defer_destroy = &conn->device->port_down[conn->id->port_num];
}

/*
 * No work request is outstanding, because each step holds a reference to the connection until the
 * step's work requests have completed or been flushed.
 */
void rc_conn_destroy(struct conn_cache_entry *entry)
{
	struct rc_conn *conn = container_of(entry, struct rc_conn, entry);

	if (conn->id && conn->id->qp)
		rdma_destroy_qp(conn->id);
	if (conn->readback_mr)
		ibv_dereg_mr(conn->readback_mr);
	if (conn->cq)
		ibv_destroy_cq(conn->cq);
	if (conn->comp_channel)
		ibv_destroy_comp_channel(conn->comp_channel);
	if (conn->rc && conn->failure_fd >= 0)
		close(conn->failure_fd);
	if (conn->id)
		rdma_destroy_id(conn->id);
	if (conn->device)
		conn_cache_put(&conn->device->entry);
}
