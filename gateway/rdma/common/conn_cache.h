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

/* The first member of an entry. */
struct conn_cache_entry {
	pthread_mutex_t lock; /* the user's, for setting the entry up and whatever else it likes */
	pthread_cond_t changed;
	struct conn_cache_entry *older; /* see conn_cache_newest() */
	const atomic_bool
		*defer_destroy; /* halt() may set it: while true, only conn_cache_fini() destroys */

	/* Private to the keeper. */
	struct conn_cache *cache;
	UT_hash_handle hh;
	struct conn_cache_entry *newer;
	struct conn_cache_entry *prev, *next; /* among the idle, the due or the parked */
	unsigned users;
	bool evicted, halted;
	int64_t idle_since;
};

/* Each callback runs once for an entry, even for one that was never set up. */
struct conn_cache_policy {
	size_t entry_size;
	unsigned limit; /* on live entries; as many again may be waiting to be destroyed */
	int64_t idle_time;
	void (*halt)(struct conn_cache_entry *entry); /* make its users leave; may be NULL */
	void (*destroy)(
		struct conn_cache_entry *entry); /* undo the set-up; not the entry's memory */
};

struct conn_cache {
	struct conn_cache_policy policy;
	int wake_fd;
	pthread_mutex_t lock;
	struct conn_cache_entry *table;
	struct conn_cache_entry *all;  /* retired ones too */
	struct conn_cache_entry *idle; /* the longest idle first */
	struct conn_cache_entry *due;  /* to be halted or destroyed */
	struct conn_cache_entry
		*deferred; /* due but for their defer_destroy; each sweep looks again */
	unsigned count;	   /* of all */
	int64_t next_sweep;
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
