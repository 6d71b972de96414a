/*
 * conn_cache.h: a bounded cache of connections, and of other things that are slow to set up, such
 * as opened devices and unpacked UCX remote keys.
 *
 * An entry is evicted when it fails, when it has been idle for too long, or when the cache is full.
 * From then on, a lookup of its key makes a new entry. Tearing down the old entry is slow, so the
 * fabric's event thread does that in its next "sweep". The sweep "halts" the entry, which makes its
 * current users fail. The entry is destroyed after the last user has released it.
 *
 * Ownership: entries are reference counted. The event thread needs no reference, because it alone
 *            destroys entries.
 * Threading: any thread. No other lock is taken, and no callback runs, under the cache's lock.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"
#include "base/lock.h"

LOCK_CLASS(conn_cache_lock);
LOCK_CLASS(conn_entry_lock);

/* Each cached struct embeds this as its first member. */
struct conn_cache_entry {
	/* These two protect the struct that embeds the entry. The cache itself never uses them. */
	struct conn_entry_lock lock;
	pthread_cond_t changed;

	/*
	 * The policy's halt() may set this pointer. While the flag that it points to is true, a
	 * sweep does not destroy the entry, though conn_cache_fini() does.
	 */
	const atomic_bool *defer_destroy;

	/*
	 * The links of the list of all entries. They change under the cache's lock, but the event
	 * thread may follow @older without it: see conn_cache_newest().
	 */
	struct conn_cache_entry *older, *newer;

	/* The rest is private to the cache. */
	struct conn_cache *cache;
	bool halted; /* only the event thread uses this */

	/* Under the cache's lock. */
	UT_hash_handle hh GUARDED_BY(conn_cache_lock);
	unsigned users GUARDED_BY(conn_cache_lock);
	bool evicted GUARDED_BY(conn_cache_lock);
	int64_t idle_since GUARDED_BY(conn_cache_lock);
	/* The links of the idle, due or deferred list, whichever the entry is in. */
	struct conn_cache_entry *prev GUARDED_BY(conn_cache_lock);
	struct conn_cache_entry *next GUARDED_BY(conn_cache_lock);
};

/* Each callback runs exactly once for every entry, even for an entry that was never set up. */
struct conn_cache_policy {
	size_t entry_size; /* of the whole struct that embeds the entry */
	/*
	 * The maximum number of live (not evicted) entries. Live and evicted entries together are
	 * limited to twice this number.
	 */
	unsigned limit;
	int64_t idle_time; /* an entry that is unused for this long is evicted */

	/* Make the entry's current users fail, so that they release it. This may be NULL. */
	void (*halt)(struct conn_cache_entry *entry);
	/* Free the entry's resources. The cache frees the memory of the entry itself. */
	void (*destroy)(struct conn_cache_entry *entry);
};

struct conn_cache {
	struct conn_cache_policy policy;
	int wake_fd;

	/* The lock guards all that follows. */
	struct conn_cache_lock lock;
	/* The live entries, by key. */
	struct conn_cache_entry *table GUARDED_BY(conn_cache_lock);
	/* Every entry, live or evicted, newest first; and how many there are. */
	struct conn_cache_entry *all GUARDED_BY(conn_cache_lock);
	unsigned count GUARDED_BY(conn_cache_lock);
	/* The live entries that have no users, least recently used first. */
	struct conn_cache_entry *idle GUARDED_BY(conn_cache_lock);
	/* Evicted entries that the next sweep will halt or destroy. */
	struct conn_cache_entry *due GUARDED_BY(conn_cache_lock);
	/*
	 * Evicted entries that have no users, but whose *@defer_destroy was true. Each sweep checks
	 * them again.
	 */
	struct conn_cache_entry *deferred GUARDED_BY(conn_cache_lock);
	int64_t next_sweep GUARDED_BY(conn_cache_lock);
};

/*
 * @wake_fd is a borrowed eventfd. The cache writes to it when a sweep is needed earlier than the
 * time that conn_cache_sweep() last returned.
 */
void conn_cache_init(struct conn_cache *cache, const struct conn_cache_policy *policy, int wake_fd);
void conn_cache_fini(struct conn_cache *cache); /* no entry may be in use */

/*
 * Take a reference to the entry for @key. If there is none, a zeroed entry is added, and its first
 * user must set it up.
 * Return: 0, -ENOMEM, or -EBUSY if the cache is full of entries that are in use or not yet
 * destroyed.
 */
int conn_cache_get(struct conn_cache *cache, const void *key, size_t len,
		   struct conn_cache_entry **out);
void conn_cache_put(struct conn_cache_entry *entry);

/* Evict @entry, unless it has been evicted already. References to it remain valid. */
void conn_cache_evict(struct conn_cache_entry *entry);

unsigned conn_cache_count_live(struct conn_cache *cache);

/*
 * Evict the entries that have been idle for too long at @now, and halt and destroy evicted ones.
 * Return: the time at which the next sweep is needed, or FOREVER.
 */
int64_t conn_cache_sweep(struct conn_cache *cache, int64_t now);

/*
 * Return the newest entry. The event thread, and no other, may follow ->older from it to visit all
 * entries. That needs no lock, as other threads only add entries at the front.
 */
struct conn_cache_entry *conn_cache_newest(struct conn_cache *cache);
