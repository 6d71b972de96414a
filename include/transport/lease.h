/*
 * lease.h: locks that hold across nodes, with no server but the bucket.
 *
 * A lease is a small hidden object, which its holder rewrites several times in each "term". Another
 * node takes it over once it has seen it unchanged for a whole term, so no clocks need agree.
 *
 * A lease belongs to the mount. Several callers on one mount may hold it at once, so they must
 * exclude each other by other means.
 *
 * A holder that cannot renew in time may have been replaced. Until it knows, its lease is "in
 * doubt", and if it has been, the lease is "lost". In either case the whole mount is fenced off
 * from the bucket: there is no telling which of its programs rely on the lock.
 *
 * Every function accepts NULL for the table or the lease, which stands for locks that stay on this
 * node.
 *
 * Threading: any thread. The table's lock is a leaf.
 * Blocking:  calls marked "quick" never sleep, and may be made under a lock.
 */
#pragma once

#include "base/clock.h"
#include "transport/store.h"

#define LEASE_TERM_MIN SEC
#define LEASE_TERM_MAX (3600 * SEC)

struct lease;
struct lease_table;

/* Return: 0 if @store can keep leases; -EOPNOTSUPP if it cannot; or the error of the trial. */
int lease_check_store(struct store *store, struct err *err);

/* @store is borrowed. It must be the bucket itself, with no cache or queue in front of it. */
int lease_table_create(struct store *store, int64_t term, struct lease_table **out);

/* Give back every lease that has no holder, and send no more requests. */
void lease_table_stop(struct lease_table *table);

/* Every lease must have been released, and the store must have no writes in progress. */
void lease_table_destroy(struct lease_table *table);

/* Leases of different kinds on one file have nothing to do with each other. */
enum lease_kind {
	LEASE_FLOCK,
	LEASE_CREATE, /* the right to create the file, for O_EXCL */
	LEASE_UPLOAD, /* the right to complete a multipart upload */
};

/* How to wait for a lock that somebody else holds. */
struct lock_wait {
	int64_t deadline; /* by clock_now() */

	/*
	 * If set, this is called every LOCK_WAIT_POLL during a wait, with no lock held. A negative
	 * errno from it ends the wait, and is its result.
	 */
	int (*poll)(struct lock_wait *wait);
};

#define LOCK_WAIT_POLL (100 * MSEC)

/*
 * Take the lease of @kind on the file @key. If its holder seems to have died, this goes on past the
 * deadline, for up to a term, to find out.
 *
 * Return: 0; -EWOULDBLOCK if another node holds it at the deadline; or the store's error, which is
 * logged. If the store or the keys cannot keep leases, that is logged once, the result is 0, and
 * *@out is NULL.
 */
int lease_acquire(struct lease_table *table, enum lease_kind kind, const char *key,
		  struct lock_wait *wait, struct lease **out);

/*
 * Some stores enforce the conditions of a PUT, but not those that end a multipart upload. Unless
 * the store is known to enforce that of @finish, take a lease under which to check it and end the
 * upload. Otherwise *@out is NULL.
 */
int lease_acquire_for_upload(struct lease_table *table, const struct store_req *finish,
			     int64_t timeout, struct lease **out);

/* Return once another node can take the lease, or after a failure. Then it lapses by itself. */
void lease_release(struct lease *lease);
void lease_release_later(struct lease *lease); /* quick */

/* For the store to ask before each write. It is shut while a lease is in doubt or lost. */
struct store_gate *lease_table_gate(struct lease_table *table);

/* Wait for up to @timeout until no lease is in doubt. Return: 0 if the gate is open, or -EIO. */
int lease_table_check(struct lease_table *table, int64_t timeout);

struct lease_status {
	unsigned held;	   /* how many leases this mount holds */
	unsigned lost;	   /* how many others it has lost, whose holders have yet to unlock */
	struct err reason; /* why the last lock had to stay on this node; empty if it did not */
};

void lease_table_status(struct lease_table *table, struct lease_status *out); /* quick */
