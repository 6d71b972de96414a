/* upstream.h: the state of the upstream back end, which the files of this folder share. */
#pragma once

#include "backend/proxy.h"
#include "base/lock.h"
#include "common/fair_semaphore.h"
#include "transport/relay.h"

LOCK_CLASS(upstream_health_lock);

struct upstream {
	struct proxy proxy;
	struct aws_settings settings;
	struct s3_relay *relay;

	/* Limits the requests in flight, since each of them holds buffers in libcurl. */
	struct fair_semaphore semaphore;

	/* The earliest time at which to log another warning that @semaphore has no free slot. */
	_Atomic int64_t quiet_until;

	/* The cached result of the last health check. The lock is held while the store is asked. */
	struct upstream_health_lock health_lock;
	int health GUARDED_BY(upstream_health_lock); /* 0 or a negative errno */
	int64_t health_expires GUARDED_BY(upstream_health_lock);
};

static inline struct upstream *upstream_of(struct proxy *proxy)
{
	return container_of(proxy, struct upstream, proxy);
}
