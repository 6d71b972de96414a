/*
 * settle.h: taking a change out of the queue, when it has been stored or never will be.
 *
 * Threading: the thread that has taken the change, without the journal's locks.
 * Blocking:  these wait for the disk, and to keep a copy's bytes they wait for the store.
 */
#pragma once

#include "journal_state.h"

/* The store has the change. @etag is its ETag there, or empty for a delete. */
void settle_stored(struct journal *journal, struct change *change, const char *etag);

/*
 * The change has lost a race, but need not be stored. @etag is that of a version with the same
 * bytes, which later changes then build on. It is empty for a new file that has given way, and
 * ETAG_MERGED for an append that has been added to the winner.
 */
void settle_outdone(struct journal *journal, struct change *change, const char *etag);

/* The delete has found another version under its key, and leaves that there. */
void settle_skipped(struct journal *journal, struct change *change);

/*
 * The change has failed for good. Its bytes become a kept change (cache/kept.h). Return: 0; or the
 * error for which they could not be kept, and the change is then still in the queue.
 */
int settle_failed(struct journal *journal, struct change *change, int error, enum kept_cause cause,
		  const char *why);

/* The attempt has come to nothing. Give the change back to the queue, for another after @pause. */
void settle_later(struct journal *journal, struct change *change, int64_t pause);

/* Apply an outcome to the queue alone, as a replay does. Return: false if it was not recorded. */
bool settle_in_memory_locked(struct journal *journal, struct change *change,
			     const struct change_outcome *outcome) REQUIRES(journal_lock);
