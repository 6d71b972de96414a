/*
 * outcomes.h: what became of the last change to each key, once it has left the queue. For a stored
 * version that is the store's ETag, which the journal hides behind the provisional one.
 *
 * Threading: the caller serialises all calls. There is no I/O.
 */
#pragma once

#include "base/hash.h"
#include "change.h"

struct key_outcome {
	int error;
	int unreported;	  /* the error of this or an earlier change that no wait has returned yet */
	const char *etag; /* the provisional one; empty for a delete */
	const char *stored_etag; /* the store's; empty if it has no such version */
	UT_hash_handle hh;	 /* its order is by age */
	char key[];
};

struct outcome_table {
	struct key_outcome *all;
	size_t unreported; /* failures */
	int dropped_error; /* of an unreported failure that is no longer in the table */
};

/* Return: false if memory is short. The key then has no entry. */
bool outcomes_set(struct outcome_table *table, const struct change *change,
		  const struct change_outcome *outcome);
struct key_outcome *outcomes_find(const struct outcome_table *table, const char *key);
void outcomes_drop(struct outcome_table *table, const char *key);
void outcomes_clear(struct outcome_table *table);

/* The store has renamed the key or tree @from, which keeps the ETags. */
void outcomes_move(struct outcome_table *table, const char *from, const char *to);

/* Return: the oldest entry, which then counts as the newest; or NULL. */
const struct key_outcome *outcomes_rotate(struct outcome_table *table);

/* Turn a provisional ETag into the store's. Return: false if it is no stored version's. */
bool outcomes_to_stored(const struct outcome_table *table, const char *key,
			char etag[STORE_ETAG_SIZE]);
void outcomes_to_provisional(const struct outcome_table *table, const char *key,
			     char etag[STORE_ETAG_SIZE]);

/*
 * Mark the failures in @scope as reported. Return: the error of the first that was not, or 0. A
 * failure that has been dropped from the table counts only for the whole mount.
 */
int outcomes_report(struct outcome_table *table, const char *scope);

bool scope_covers(const char *scope, const char *key);
