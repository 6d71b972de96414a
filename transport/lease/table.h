/*
 * table.h: the leases that one mount holds, wants or has lately seen, for the sources behind
 * transport/lease.h.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/workq.h"
#include "protocol.h"

LOCK_CLASS(lease_lock);

enum lease_standing {
	LEASE_FREE, /* or another node's */
	LEASE_HELD,
	LEASE_LOST, /* only while it has holders */
};

struct lease {
	struct lease_table *table;
	char *name; /* for messages: the file's key, or else the lease's own */

	/* Only the thread that has set @busy uses this. Its key never changes. */
	struct lease_state state;
	bool busy GUARDED_BY(lease_lock);

	enum lease_standing standing GUARDED_BY(lease_lock);
	unsigned holders GUARDED_BY(lease_lock);
	unsigned callers GUARDED_BY(lease_lock);   /* threads that are acquiring or releasing it */
	int64_t safe_until GUARDED_BY(lease_lock); /* if held, it is in doubt after this */
	int64_t usable_at GUARDED_BY(lease_lock);
	int64_t stepped_at GUARDED_BY(lease_lock); /* when its last request ended */
	bool is_litter GUARDED_BY(lease_lock);	   /* its object may be left with no live holder */

	struct work job;
	UT_hash_handle hh;
};

struct lease_table {
	struct lease_owner owner;
	struct store_gate gate;
	struct workq *workers;
	pthread_t keeper;
	struct work sweep;
	_Atomic int64_t next_sweep;

	struct lease_lock lock;
	pthread_cond_t changed; /* a step has ended, or a lease has been released */
	pthread_cond_t wake_keeper;
	struct lease *leases GUARDED_BY(lease_lock); /* by the key of the object */
	/* No lease is in doubt or lost before this time. It may be earlier than it need be. */
	int64_t open_until GUARDED_BY(lease_lock);
	struct err reason GUARDED_BY(lease_lock); /* see struct lease_status */
	bool stopping GUARDED_BY(lease_lock);
};

/* Return: the lease whose object is @key, which is added if need be; or NULL. */
struct lease *lease_find_locked(struct lease_table *table, const char *key, const char *name)
	REQUIRES(lease_lock);
void lease_free_locked(struct lease *lease) REQUIRES(lease_lock);

enum lease_step {
	LEASE_TAKE,
	LEASE_TAKE_LITTER,
	LEASE_RENEW,
	LEASE_GIVE_BACK,
};

/*
 * Run a step of protocol.h, and record the outcome. The lease must not be busy, unless the caller
 * has made it so. The lock is released meanwhile.
 */
int lease_step_locked(struct lease *lease, enum lease_step step, struct err *err)
	REQUIRES(lease_lock);
