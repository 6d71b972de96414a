#include "rdma/rc/device.h"

#include "base/log.h"
#include "base/thread.h"

static const char *name_of(const struct rc_device *device)
{
	return ibv_get_device_name(device->keepalive_id->verbs->device);
}

int rc_device_check_port(struct rc_device *device, uint8_t port, size_t *message_max,
			 struct err *err)
{
	LOCK_GUARD(&device->entry.lock);
	struct ibv_port_attr attr;
	bool down;

	if (device->lost)
		return err_set(err, -ENETDOWN, "%s is lost", name_of(device));
	down = ibv_query_port(device->keepalive_id->verbs, port, &attr) ||
	       attr.state < IBV_PORT_ACTIVE;
	if (down && !device->port_down[port])
		log_warn("rc: port %u of %s is down", port, name_of(device));
	else if (!down && device->port_down[port])
		log_info("rc: port %u of %s is up", port, name_of(device));
	device->port_down[port] = down;
	if (down)
		return err_set(err, -ENETDOWN, "port %u of %s is down", port, name_of(device));
	*message_max = attr.max_msg_sz ?: BOUNCE_BUFFER_SIZE;
	return 0;
}

void rc_device_mark_lost(struct rc_device *device, const char *why)
{
	LOCK_GUARD(&device->entry.lock);

	if (device->lost)
		return;
	device->lost = true;
	/*
	 * rc_conn_halt() defers destroying a connection while its port is marked as down. No port
	 * of this device will come up again, so clear the marks to let those connections be
	 * destroyed.
	 */
	for (size_t i = 0; i < ARRAY_SIZE(device->port_down); i++)
		device->port_down[i] = false;
	log_warn("rc: %s is lost: %s", name_of(device), why);
	event_thread_unwatch(&device->rc->event_thread, &device->events);
	conn_cache_evict(&device->entry);
}

int rc_device_buffer_lkey(struct rc_device *device, const struct bounce_buffer *buffer,
			  uint32_t *lkey, struct err *err)
{
	struct ibv_mr **mr = &device->buffer_mrs[buffer->index];

	if (!*mr)
		*mr = ibv_reg_mr(device->pd, buffer->data, BOUNCE_BUFFER_SIZE,
				 IBV_ACCESS_LOCAL_WRITE);
	if (!*mr)
		return err_sys(err, "cannot register a buffer (see ulimit -l)");
	*lkey = (*mr)->lkey;
	return 0;
}

void rc_device_revoke_buffer(struct rc_device *device, const struct bounce_buffer *buffer)
{
	ibv_dereg_mr(device->buffer_mrs[buffer->index]);
	device->buffer_mrs[buffer->index] = NULL;
}
