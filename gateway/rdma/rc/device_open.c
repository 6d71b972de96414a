#include "rdma/rc/device_open.h"

#include <fcntl.h>

#include "base/thread.h"
#include "rdma/rc/device_events.h"

static int set_up(struct rc_device *device, const union net_addr *local, struct err *err)
	REQUIRES(conn_entry_lock)
{
	int ret = rc_route_bind(device->rc->channel, local, NULL, &device->keepalive_id, err);
	struct ibv_device_attr attr;
	struct ibv_context *verbs;

	if (ret)
		return ret;
	verbs = device->keepalive_id->verbs;
	errno = ibv_query_device(verbs, &attr);
	if (errno)
		return err_sys(err, "cannot query the device");
	device->reads_max = attr.max_qp_init_rd_atom;
	device->pd = ibv_alloc_pd(verbs);
	if (!device->pd)
		return err_sys(err, "cannot allocate a protection domain");
	if (fcntl(verbs->async_fd, F_SETFL, O_NONBLOCK))
		return err_sys(err, "cannot read the device's events");
	device->events = (struct fd_watch){ verbs->async_fd, rc_on_device_events };
	return event_thread_watch(&device->rc->event_thread, &device->events, err);
}

static int set_up_once(struct rc_device *device, struct rc_initiator *rc,
		       const union net_addr *local, struct err *err)
{
	LOCK_GUARD(&device->entry.lock);
	int ret;

	if (device->rc)
		return device->lost ? err_set(err, -ENODEV, "the RDMA device has failed") : 0;
	device->rc = rc;
	ret = set_up(device, local, err);
	if (ret) {
		device->lost = true;
		conn_cache_evict(&device->entry);
	}
	return ret;
}

int rc_device_get(struct rc_initiator *rc, struct ibv_context *verbs, const union net_addr *local,
		  struct rc_device **out, struct err *err)
{
	uintptr_t key = (uintptr_t)verbs;
	struct rc_device *device;
	struct conn_cache_entry *entry;
	int ret = conn_cache_get(&rc->devices, &key, sizeof(key), &entry);

	if (ret)
		return err_set(err, ret, "no room for another device");
	device = container_of(entry, struct rc_device, entry);
	ret = set_up_once(device, rc, local, err);
	if (ret)
		conn_cache_put(entry);
	else
		*out = device;
	return ret;
}

void rc_device_destroy(struct conn_cache_entry *entry)
{
	struct rc_device *device = container_of(entry, struct rc_device, entry);

	for (unsigned i = 0; i < BOUNCE_BUFFERS_MAX; i++)
		if (device->buffer_mrs[i])
			ibv_dereg_mr(device->buffer_mrs[i]);
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->keepalive_id)
		rdma_destroy_id(device->keepalive_id);
}
