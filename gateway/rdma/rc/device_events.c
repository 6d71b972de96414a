#include "rdma/rc/device_events.h"

#include "base/thread.h"
#include "rdma/rc/conn.h"

#define ANY_PORT 0 /* ports count from 1 */

static void fail_conn(struct rc_conn *conn, const char *why)
{
	LOCK_GUARD(&conn->entry.lock);

	rc_conn_fail_locked(conn, -EIO, why);
}

static void fail_conns_on(struct rc_device *device, uint8_t port, const char *why)
{
	for (struct conn_cache_entry *each = conn_cache_newest(&device->rc->conns); each;
	     each = each->older) {
		struct rc_conn *conn = container_of(each, struct rc_conn, entry);
		LOCK_GUARD(&each->lock);

		if (conn->device == device && (port == ANY_PORT || port == conn->id->port_num))
			rc_conn_fail_locked(conn, -ENETDOWN, why);
	}
}

void rc_on_device_lost(struct rc_device *device, const char *why)
{
	rc_device_mark_lost(device, why);
	fail_conns_on(device, ANY_PORT, "the RDMA device is lost");
}

/* A port event may be out of date by the time that we read it, so query the port itself. */
static void recheck_port(struct rc_device *device, uint8_t port)
{
	size_t message_max;
	struct err why;

	if (rc_device_check_port(device, port, &message_max, &why))
		fail_conns_on(device, port, why.msg);
}

static void handle_device_event(struct rc_device *device, const struct ibv_async_event *event)
{
	const char *what = ibv_event_type_str(event->event_type);

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		fail_conn(event->element.qp->qp_context, what);
		break;
	case IBV_EVENT_CQ_ERR:
		fail_conn(event->element.cq->cq_context, what);
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
		recheck_port(device, event->element.port_num);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		rc_on_device_lost(device, what);
		break;
	default:
		break;
	}
}

void rc_on_device_events(struct fd_watch *watch)
{
	struct rc_device *device = container_of(watch, struct rc_device, events);
	struct ibv_async_event event;

	if (ibv_get_async_event(device->keepalive_id->verbs, &event) == 0) {
		handle_device_event(device, &event);
		ibv_ack_async_event(&event);
	} else if (errno != EAGAIN) {
		rc_on_device_lost(device, strerror(errno));
	}
}
