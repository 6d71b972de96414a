/*
 * rc_device.h: what all connections through one RDMA device share: a protection domain, and the
 * registrations of the stages.
 *
 * Threading: any thread. A stage's registration belongs to whoever holds the stage.
 */
#pragma once

#include <infiniband/verbs.h>

#include "base/err.h"
#include "rdma/stage.h"

struct rc_device {
	struct ibv_pd *pd;
	unsigned reads_max; /* in flight on one queue pair */
	struct ibv_mr *stages[STAGES_MAX];
	struct rc_device *next;
};

struct rc_devices {
	pthread_mutex_t lock; /* a leaf */
	struct rc_device *list;
};

void rc_devices_init(struct rc_devices *devices);
void rc_devices_fini(struct rc_devices *devices); /* after all connections are gone */

/* The device lives as long as @devices. */
int rc_device_get(struct rc_devices *devices, struct ibv_context *verbs, struct rc_device **out,
		  struct err *err);

/* Give the local key of @stage, registering it on first use. */
int rc_device_key(struct rc_device *device, const struct stage *stage, uint32_t *lkey,
		  struct err *err);

/* Shut the device out of @stage, whatever work still names it. */
void rc_device_revoke(struct rc_device *device, const struct stage *stage);
