/*
 * device.h: what all connections through one RDMA device share: a protection domain, the
 * registrations of the bounce buffers, and the state of the ports.
 *
 * A device stays in the cache until it is lost, which means that it has failed or been removed.
 *
 * Threading: any thread.
 */
#pragma once

#include "rdma/rc/state.h"

struct rc_device {
	struct conn_cache_entry entry;

	/*
	 * The first thread to use the device sets these, under @entry.lock. After that they do not
	 * change.
	 */
	struct rc_initiator *rc; /* NULL until the device's first use */
	/*
	 * An RDMA CM id that is bound to the device and never connected. Without such an id,
	 * librdmacm could close the verbs context of a removed device while we still use it.
	 */
	struct rdma_cm_id *keepalive_id;
	struct ibv_pd *pd;
	unsigned reads_max; /* the most RDMA reads that one queue pair can have in flight */
	struct fd_watch events;

	/*
	 * The registration of each bounce buffer, by the buffer's index. Only the thread that holds
	 * a buffer uses that buffer's element.
	 */
	struct ibv_mr *buffer_mrs[BOUNCE_BUFFERS_MAX];

	/* The device has failed or been removed, and has been evicted. This is never cleared. */
	bool lost GUARDED_BY(conn_entry_lock);
	/*
	 * Indexed by port number. The flags are written under @entry.lock, but conn_cache_sweep()
	 * reads them without the lock, through a connection's @defer_destroy.
	 */
	atomic_bool port_down[UINT8_MAX + 1];
};

/*
 * Query a port, and log if it has gone down or come up since the last query.
 * Return: 0, with the port's largest message size in *@message_max; or -ENETDOWN.
 */
int rc_device_check_port(struct rc_device *device, uint8_t port, size_t *message_max,
			 struct err *err);

/*
 * Mark the device as lost and evict it, if that has not been done. Only the event thread may call
 * this.
 */
void rc_device_mark_lost(struct rc_device *device, const char *why);

/* Get the local key (lkey) of @buffer. The first call for a buffer registers it with the device. */
int rc_device_buffer_lkey(struct rc_device *device, const struct bounce_buffer *buffer,
			  uint32_t *lkey, struct err *err);

/* Deregister @buffer, so that work requests that still refer to it can no longer access it. */
void rc_device_revoke_buffer(struct rc_device *device, const struct bounce_buffer *buffer);
