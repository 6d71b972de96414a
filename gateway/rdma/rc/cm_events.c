#include "rdma/rc/cm_events.h"

#include "base/thread.h"
#include "rdma/rc/connect.h"
#include "rdma/rc/device_events.h"

static bool has_keepalive_id(struct rc_device *device, const struct rdma_cm_id *id)
{
	LOCK_GUARD(&device->entry.lock);

	return device->keepalive_id == id;
}

static void handle_removal(struct rc_initiator *rc, const struct rdma_cm_id *keepalive_id)
{
	for (struct conn_cache_entry *each = conn_cache_newest(&rc->devices); each;
	     each = each->older) {
		struct rc_device *device = container_of(each, struct rc_device, entry);

		if (has_keepalive_id(device, keepalive_id))
			rc_on_device_lost(device, "it is being removed");
	}
}

void rc_on_cm_events(struct fd_watch *watch)
{
	struct rc_initiator *rc = container_of(watch, struct rc_initiator, channel_watch);
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	struct rc_conn *conn;

	if (rdma_get_cm_event(rc->channel, &event))
		return;
	type = event->event;
	id = event->id;
	conn = id->context;
	/*
	 * Acknowledge the event before taking the connection's lock. A thread that fails to bind
	 * destroys its RDMA CM id while holding that lock, and rdma_destroy_id() waits for the
	 * acknowledgement.
	 */
	rdma_ack_cm_event(event);
	if (conn)
		rc_conn_on_event(conn, type);
	else if (type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		handle_removal(rc, id);
}
