/*
 * keeper.h: a bounded cache of things that are dear to set up, such as connections and keys.
 *
 * An entry is retired when it fails, when it has been idle for long, or when its room is needed.
 * From then on its key gets a new entry. Taking the old one down is slow, and so is left to the one
 * thread that sweeps: it halts the entry at once, and destroys it when its last user has gone.
 *
 * Ownership: entries are reference counted. The thread that sweeps needs no reference.
 * Threading: any thread. The keeper's lock is a leaf; no callback runs under it.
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

/* The first member of an entry. */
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

/* Each callback runs once for an entry, even for one that was never set up. */
struct conn_cache_policy {
	size_t entry_size; /* of the whole struct that embeds the entry */
	/* The most live entries. Live and evicted entries together are limited to twice this. */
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
	/* Entries that only their @defer_destroy keeps alive. Each sweep checks them again. */
	struct conn_cache_entry *deferred GUARDED_BY(conn_cache_lock);
	int64_t next_sweep GUARDED_BY(conn_cache_lock);
};

/* @bell is a borrowed eventfd. It is rung when a sweep is due sooner than the last one said. */
void conn_cache_init(struct conn_cache *cache, const struct conn_cache_policy *policy, int wake_fd);
void conn_cache_fini(struct conn_cache *cache); /* no entry may be in use */

/*
 * Take a reference to the entry for @key. A new one is zeroed, for its first user to set up.
 * Return: 0, -ENOMEM, or -EBUSY if the keeper is full of entries that are in use.
 */
int conn_cache_get(struct conn_cache *cache, const void *key, size_t len,
		   struct conn_cache_entry **out);
void conn_cache_put(struct conn_cache_entry *entry);

/* May be repeated. References stay good. */
void conn_cache_evict(struct conn_cache_entry *entry);

unsigned conn_cache_count_live(struct conn_cache *cache);

/* Halt and destroy what is due at @now. Return: when to sweep again, or FOREVER. */
int64_t conn_cache_sweep(struct conn_cache *cache, int64_t now);

/* The thread that sweeps, and no other, may follow ->older from here through all entries. */
struct conn_cache_entry *conn_cache_newest(struct conn_cache *cache);
