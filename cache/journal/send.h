/*
 * send.h: sending queued changes to the store, and settling them by its answer.
 *
 * A change may have been sent before, by a mount that was killed. So a write that is refused looks
 * for its own write id under the key, as any commit does (upload/commit_verdict.h).
 *
 * Threading: the sender thread that has taken the changes, which are ready (queue.h).
 * Blocking:  both wait for the store.
 */
#pragma once

#include "journal_state.h"

void send_write(struct journal *journal, struct change *change);

/* Send the deletes that are linked by @next_taken. */
void send_deletes(struct journal *journal, struct change *first);
