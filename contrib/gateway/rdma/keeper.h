/*
 * keeper.h: a bounded cache of things that are dear to set up, such as connections and keys.
 *
 * Ownership: entries are reference counted. One that nobody uses goes when it has been idle for
 *            long, when its room is needed, or at once if it was forgotten.
 * Threading: any thread. The keeper's lock is a leaf; destroy() never runs under it.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"

/* The first member of an entry. */
struct kept {
	pthread_mutex_t lock; /* the user's, for setting the entry up and whatever else it likes */
	pthread_cond_t changed;

	/* Private to the keeper. */
	struct keeper *keeper;
	UT_hash_handle hh;
	struct kept *prev, *next;
	unsigned users;
	bool forgotten;
	int64_t idle_since;
};

struct keeper_policy {
	size_t entry_size;
	unsigned limit;
	int64_t idle_time;
	void (*destroy)(struct kept *entry); /* undo the set-up, if any; not the entry's memory */
};

struct keeper {
	const struct keeper_policy *policy;
	pthread_mutex_t lock;
	struct kept *table;
	struct kept *idle; /* the longest idle first */
};

void keeper_init(struct keeper *keeper, const struct keeper_policy *policy);
void keeper_fini(struct keeper *keeper); /* no entry may be in use */

/*
 * Take a reference to the entry for @key. A new one is zeroed, for its first user to set up.
 * Return: 0, -ENOMEM, or -EBUSY if the keeper is full of entries that are in use.
 */
int keeper_get(struct keeper *keeper, const void *key, size_t len, struct kept **out);
void keeper_put(struct kept *entry);

/* From now on its key gets a new entry. The caller holds a reference, and keeps it. */
void keeper_forget(struct kept *entry);

/* Destroy what has been idle for long at @now. Return: whether any entry is left. */
bool keeper_sweep(struct keeper *keeper, int64_t now);
