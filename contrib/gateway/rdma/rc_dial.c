/* Setting up a connection by RDMA CM, and taking it down. */
#include <fcntl.h>

#include "rdma/rc_conn.h"
#include "rdma/wait.h"

enum {
	QUEUE_DEPTH = 2 * RC_SLOTS,
	RETRIES = 7,
};

static int set_nonblocking(int fd)
{
	return fcntl(fd, F_SETFL, O_NONBLOCK);
}

static int expect(struct rc_conn *conn, enum rdma_cm_event_type wanted, int64_t deadline,
		  struct err *err)
{
	struct pollfd ready = { .fd = conn->events->fd, .events = POLLIN };
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(conn->events, &event)) {
		if (errno != EAGAIN)
			return err_sys(err, "cannot read a connection event");
		if (poll_until(&ready, 1, deadline))
			return err_set(err, -ETIMEDOUT, "no %s in time", rdma_event_str(wanted));
	}
	type = event->event;
	rdma_ack_cm_event(event);
	return type == wanted ? 0 : err_set(err, -ECONNREFUSED, "%s", rdma_event_str(type));
}

static int resolve(struct rc_conn *conn, union net_addr listener, int64_t deadline, struct err *err)
{
	int timeout_ms = MAX(1, (deadline - clock_now()) / MSEC / 2);
	int ret;

	conn->events = rdma_create_event_channel();
	if (!conn->events || set_nonblocking(conn->events->fd) ||
	    rdma_create_id(conn->events, &conn->id, NULL, RDMA_PS_TCP))
		return err_sys(err, "cannot use the connection manager");
	if (rdma_resolve_addr(conn->id, NULL, &listener.sa, timeout_ms))
		return err_sys(err, "cannot resolve the address");
	ret = expect(conn, RDMA_CM_EVENT_ADDR_RESOLVED, deadline, err);
	if (ret)
		return ret;
	if (rdma_resolve_route(conn->id, timeout_ms))
		return err_sys(err, "cannot resolve the route");
	return expect(conn, RDMA_CM_EVENT_ROUTE_RESOLVED, deadline, err);
}

static int create_queues(struct rc_conn *conn, struct err *err)
{
	struct ibv_qp_init_attr qp = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_send_sge = 1,
			 .max_recv_wr = 1,
			 .max_recv_sge = 1 },
	};
	struct ibv_context *verbs = conn->id->verbs;
	struct ibv_port_attr port;

	errno = ibv_query_port(verbs, conn->id->port_num, &port);
	if (errno)
		return err_sys(err, "cannot query the port");
	conn->message_max = port.max_msg_sz ?: STAGE_SIZE;
	conn->completions = ibv_create_comp_channel(verbs);
	if (!conn->completions || set_nonblocking(conn->completions->fd))
		return err_sys(err, "cannot create a completion channel");
	conn->cq = ibv_create_cq(verbs, QUEUE_DEPTH, NULL, conn->completions, 0);
	if (!conn->cq)
		return err_sys(err, "cannot create a completion queue");
	qp.send_cq = qp.recv_cq = conn->cq;
	if (rdma_create_qp(conn->id, conn->device->pd, &qp))
		return err_sys(err, "cannot create a queue pair");
	conn->probe_mr = ibv_reg_mr(conn->device->pd, &conn->probed, 1, IBV_ACCESS_LOCAL_WRITE);
	return conn->probe_mr ? 0 : err_sys(err, "cannot register a byte (see ulimit -l)");
}

static void prepare_slots(struct rc_conn *conn)
{
	for (struct rc_slot *slot = conn->slots; slot < conn->slots + RC_SLOTS; slot++) {
		slot->data = (struct ibv_send_wr){
			.wr_id = (uintptr_t)slot,
			.sg_list = &slot->data_sge,
			.num_sge = 1,
		};
		slot->probe_sge =
			(struct ibv_sge){ (uintptr_t)&conn->probed, 1, conn->probe_mr->lkey };
		slot->probe = (struct ibv_send_wr){
			.wr_id = (uintptr_t)slot,
			.sg_list = &slot->probe_sge,
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_READ,
			.send_flags = IBV_SEND_SIGNALED,
		};
		LL_PREPEND(conn->free, slot);
	}
}

int rc_conn_dial(struct rc_conn *conn, struct rc_devices *devices, const union net_addr *listener,
		 int64_t deadline, struct err *err)
{
	struct rdma_conn_param param = { .retry_count = RETRIES, .rnr_retry_count = RETRIES };
	int ret = resolve(conn, *listener, deadline, err);

	if (!ret)
		ret = rc_device_get(devices, conn->id->verbs, &conn->device, err);
	if (!ret)
		ret = create_queues(conn, err);
	if (ret)
		return ret;
	prepare_slots(conn);
	param.initiator_depth = MIN(conn->device->reads_max, RC_SLOTS);
	if (rdma_connect(conn->id, &param))
		return err_sys(err, "cannot connect");
	return expect(conn, RDMA_CM_EVENT_ESTABLISHED, deadline, err);
}

void rc_conn_destroy(struct kept *kept)
{
	struct rc_conn *conn = container_of(kept, struct rc_conn, kept);

	if (conn->connected && !conn->error)
		rdma_disconnect(conn->id);
	if (conn->id && conn->id->qp)
		rdma_destroy_qp(conn->id);
	if (conn->probe_mr)
		ibv_dereg_mr(conn->probe_mr);
	if (conn->cq)
		ibv_destroy_cq(conn->cq);
	if (conn->completions)
		ibv_destroy_comp_channel(conn->completions);
	if (conn->id)
		rdma_destroy_id(conn->id);
	if (conn->events)
		rdma_destroy_event_channel(conn->events);
}
