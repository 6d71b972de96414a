/*
 * budget.h: how the pool's memory is shared among cached data, read-ahead and unsaved data.
 *
 * Any allocation may evict clean data. That includes parts that have been uploaded but not yet
 * committed, although those cannot be fetched back. Read-ahead takes only memory that is free or
 * clean, and never waits for it.
 *
 * Unsaved data can stay for any length of time, so it has limits, and the excess goes to disk:
 *
 * - It gets at most three quarters of the pool, and nothing of the first block. So a read or a
 *   commit always finds memory in the end, even for the largest extent.
 * - In the second block it is allowed only for parts that will soon be uploaded. So a sequential
 *   writer can always make progress.
 */
#pragma once

#include "cache_state.h"

/* Return: a new extent; or NULL if none is available now, or if other threads are waiting. */
struct buf *memory_try_locked(struct cache *cache, size_t len) REQUIRES(cache_lock);

/*
 * Allocate an extent, waiting if need be. It comes pinned, and unpinning it frees it. To avoid a
 * deadlock, the caller must hold no other extent that a waiting thread could need.
 */
int memory_take_pinned(struct cache *cache, size_t len, struct buf **out);

/* Allocate an extent for unsaved data, within its limits. Never waits. Return: 0 or -ENOMEM. */
int memory_try_dirty(struct cache *cache, size_t len, bool soon_sent, struct buf **out);

/*
 * Allocate an extent for unsaved data that a commit is about to upload. It will soon be released,
 * so it may exceed the limits. The first function waits for memory, and the second does not.
 */
int memory_take_for_commit(struct cache *cache, size_t len, struct buf **out);
int memory_try_for_commit(struct cache *cache, size_t len, struct buf **out);

/* Free an extent that was allocated for unsaved data. Accepts NULL. */
void memory_free_dirty(struct cache *cache, struct buf *buf);

/*
 * Record that an extent of @len bytes no longer holds unsaved data, and wake the writers that are
 * waiting for space. With a @len of 0, it is disk space that has been released.
 */
void memory_release_dirty(struct cache *cache, size_t len);

/* Call these around a part upload or a commit. Writers that lack space wait for those to end. */
void memory_writeback_begin(struct cache *cache);
void memory_writeback_end(struct cache *cache);
