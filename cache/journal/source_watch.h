/*
 * source_watch.h: the journal's side of journal_watch_source() (cache/journal.h), which protects
 * the source of a queued copy that has failed.
 */
#pragma once

#include "journal_state.h"

/* A queued copy of @source has failed with @error. */
void source_watch_note_failure_locked(struct journal *journal, const char *source, int error)
	REQUIRES(journal_lock);

/* Return: -EIO, explained in the reply, if @req would change a key in a watch that has failed. */
int source_watch_check_locked(struct journal *journal, struct store_req *req)
	REQUIRES(journal_lock);
