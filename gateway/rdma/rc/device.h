/*
 * rc_device.h: what all connections through one RDMA device share: a protection domain, the
 * registrations of the stages, and the state of the ports. A device is kept until it is lost.
 *
 * Threading: any thread. A stage's registration belongs to whoever holds the stage.
 */
#pragma once

#include "rdma/rc/state.h"

struct rc_device {
	struct conn_cache_entry entry;
	struct rc_initiator *rc; /* NULL until its first use */
	struct rdma_cm_id
		*keepalive_id; /* or librdmacm could close the context of a removed device */
	struct ibv_pd *pd;
	unsigned reads_max; /* in flight on one queue pair */
	struct fd_watch events;
	struct ibv_mr *buffer_mrs[BOUNCE_BUFFERS_MAX];

	/* Under the lock. */
	bool lost; /* final; the device has been retired */
	atomic_bool port_down[UINT8_MAX + 1];
};

/*
 * Ask the device about a port, and log if that has gone down or come up.
 * Return: 0, with the size of its largest message in *@message_max; or -ENETDOWN.
 */
int rc_device_check_port(struct rc_device *device, uint8_t port, size_t *message_max,
			 struct err *err);

/* For the reaper. Retires the device; may be repeated. */
void rc_device_mark_lost(struct rc_device *device, const char *why);

/* Give the local key of @stage, registering it on first use. */
int rc_device_buffer_lkey(struct rc_device *device, const struct bounce_buffer *buffer,
			  uint32_t *lkey, struct err *err);

/* Shut the device out of @stage, whatever work still names it. */
void rc_device_revoke_buffer(struct rc_device *device, const struct bounce_buffer *buffer);
