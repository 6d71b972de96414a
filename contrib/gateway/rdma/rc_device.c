#include "rdma/rc_device.h"

#include "base/hash.h"
#include "base/thread.h"

void rc_devices_init(struct rc_devices *devices)
{
	devices->list = NULL;
	pthread_mutex_init(&devices->lock, NULL);
}

void rc_devices_fini(struct rc_devices *devices)
{
	struct rc_device *device, *next;

	LL_FOREACH_SAFE(devices->list, device, next) {
		for (unsigned i = 0; i < STAGES_MAX; i++)
			if (device->stages[i])
				ibv_dereg_mr(device->stages[i]);
		ibv_dealloc_pd(device->pd);
		free(device);
	}
	pthread_mutex_destroy(&devices->lock);
}

static int device_create(struct ibv_context *verbs, struct rc_device **out, struct err *err)
{
	struct ibv_device_attr attr;
	struct rc_device *device;
	int ret = -ibv_query_device(verbs, &attr);

	if (ret)
		return err_set(err, ret, "cannot query the device: %s", strerror(-ret));
	device = calloc(1, sizeof(*device));
	if (!device)
		return err_nomem(err);
	device->reads_max = attr.max_qp_init_rd_atom;
	device->pd = ibv_alloc_pd(verbs);
	if (!device->pd) {
		ret = err_sys(err, "cannot allocate a protection domain");
		free(device);
		return ret;
	}
	*out = device;
	return 0;
}

int rc_device_get(struct rc_devices *devices, struct ibv_context *verbs, struct rc_device **out,
		  struct err *err)
{
	LOCK_GUARD(&devices->lock);
	int ret;

	LL_FOREACH(devices->list, *out)
		if ((*out)->pd->context == verbs)
			return 0;
	ret = device_create(verbs, out, err);
	if (!ret)
		LL_PREPEND(devices->list, *out);
	return ret;
}

int rc_device_key(struct rc_device *device, const struct stage *stage, uint32_t *lkey,
		  struct err *err)
{
	struct ibv_mr **mr = &device->stages[stage->index];

	if (!*mr)
		*mr = ibv_reg_mr(device->pd, stage->data, STAGE_SIZE, IBV_ACCESS_LOCAL_WRITE);
	if (!*mr)
		return err_sys(err, "cannot register a buffer (see ulimit -l)");
	*lkey = (*mr)->lkey;
	return 0;
}

void rc_device_revoke(struct rc_device *device, const struct stage *stage)
{
	ibv_dereg_mr(device->stages[stage->index]);
	device->stages[stage->index] = NULL;
}
