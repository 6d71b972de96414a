/*
 * wait.h: waiting for the queue. A wait fails with -EIO when a change that it waits for has run out
 * of time, or when no change at all has ended for the mount's `timeout` while others have.
 *
 * Threading: any thread, without the journal's locks.
 */
#pragma once

#include "journal_state.h"

/* Wait until the queue is within its bounds, with @len bytes more. */
int wait_for_room(struct journal *journal, uint64_t len);

/* Like journal_wait(), but this reports no change that has failed. */
int wait_for_scope(struct journal *journal, const char *scope, enum journal_patience patience);

/* Wait until no queued change writes a key in @scope, or copies from one. */
int wait_until_unused(struct journal *journal, const char *scope);

/* Wait until no queued change writes @key. */
int wait_for_key(struct journal *journal, const char *key);

/*
 * Wait until @key can be written without the journal: no queued change has to come first, and a
 * replay would repeat none that had to.
 */
int wait_to_write_through(struct journal *journal, const char *key);

/* Tell the waiters that a request for @key has run out of time. */
void wait_note_expiry_locked(struct journal *journal, const char *key) REQUIRES(journal_lock);
