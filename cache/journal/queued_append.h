/*
 * queued_append.h: adding the new bytes of a queued append to the version that has won a race.
 *
 * The bucket then never holds the version that the mount has shown. So the change ends with
 * ETAG_MERGED, and each append that builds on it is added to whatever the key holds in its turn.
 *
 * Threading: the sender thread that has taken the change.
 * Blocking:  this waits for the disk and the store.
 */
#pragma once

#include "journal_state.h"

/*
 * @may_have_won says that a reply to this sending of @change has been lost. Return: 0 if the key's
 * object has the new bytes, exactly once; -EAGAIN after a fault that may pass; or another error,
 * which @why explains.
 */
int queued_append_merge(struct journal *journal, struct change *change, bool may_have_won,
			struct err *why);
