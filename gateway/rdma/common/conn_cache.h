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
struct kept {
	pthread_mutex_t lock; /* the user's, for setting the entry up and whatever else it likes */
	pthread_cond_t changed;
	struct kept *older;	    /* see keeper_newest() */
	const atomic_bool *not_yet; /* halt() may set it: while true, only keeper_fini() destroys */

	/* Private to the keeper. */
	struct keeper *keeper;
	UT_hash_handle hh;
	struct kept *newer;
	struct kept *prev, *next; /* among the idle, the due or the parked */
	unsigned users;
	bool retired, halted;
	int64_t idle_since;
};

/* Each callback runs once for an entry, even for one that was never set up. */
struct keeper_policy {
	size_t entry_size;
	unsigned limit; /* on live entries; as many again may be waiting to be destroyed */
	int64_t idle_time;
	void (*halt)(struct kept *entry);    /* make its users leave; may be NULL */
	void (*destroy)(struct kept *entry); /* undo the set-up; not the entry's memory */
};

struct keeper {
	struct keeper_policy policy;
	int bell;
	pthread_mutex_t lock;
	struct kept *table;
	struct kept *all;    /* retired ones too */
	struct kept *idle;   /* the longest idle first */
	struct kept *due;    /* to be halted or destroyed */
	struct kept *parked; /* due but for their not_yet; each sweep looks again */
	unsigned count;	     /* of all */
	int64_t next_sweep;
};

/* @bell is a borrowed eventfd. It is rung when a sweep is due sooner than the last one said. */
void keeper_init(struct keeper *keeper, const struct keeper_policy *policy, int bell);
void keeper_fini(struct keeper *keeper); /* no entry may be in use */

/*
 * Take a reference to the entry for @key. A new one is zeroed, for its first user to set up.
 * Return: 0, -ENOMEM, or -EBUSY if the keeper is full of entries that are in use.
 */
int keeper_get(struct keeper *keeper, const void *key, size_t len, struct kept **out);
void keeper_put(struct kept *entry);

/* May be repeated. References stay good. */
void keeper_retire(struct kept *entry);

unsigned keeper_count_live(struct keeper *keeper);

/* Halt and destroy what is due at @now. Return: when to sweep again, or FOREVER. */
int64_t keeper_sweep(struct keeper *keeper, int64_t now);

/* The thread that sweeps, and no other, may follow ->older from here through all entries. */
struct kept *keeper_newest(struct keeper *keeper);
