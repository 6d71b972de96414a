/* journal_store.h: creating and destroying the journal (cache/journal.h). Both sleep. */
#pragma once

#include "cache_state.h"

/*
 * Take over the queues that earlier mounts have left in the cache_dir, and start sending them. With
 * @background, queue this mount's changes too. If there is anything for a journal to do, it becomes
 * @cache->journal, and wraps @cache->store.
 */
int journal_start(struct cache *cache, bool background, struct err *err);

/*
 * What is still queued stays on disk. This waits for the changes that are being sent, so cancel the
 * store's requests first if that should be quick. @journal may be NULL.
 */
void journal_destroy(struct journal *journal);
