/*
 * budget.h: how the pool's memory is shared among cached data, read-ahead and unsaved data.
 *
 * Any allocation may evict clean data. That includes parts that have been uploaded but not yet
 * committed, although those cannot be fetched back. Read-ahead takes only memory that is free or
 * clean, and never waits for it. The read-ahead that has yet to arrive cannot be evicted, so it
 * gets at most half of the pool.
 *
 * Unsaved data can stay for any length of time, so it has limits, and the excess goes to disk:
 *
 * - It gets at most three quarters of the pool, and never uses the pool's first block. So a read or
 *   a commit always finds memory in the end, even for the largest extent.
 * - It may use the second block only for parts that will soon be uploaded (@soon_sent). That block
 *   therefore keeps coming free, and a sequential writer can always make progress.
 *
 * Those who must have memory and find none queue for it, and are served in order. While any of them
 * waits, the first block is theirs alone, and everybody else goes on allocating in the other
 * blocks.
 *
 * A transfer can hold memory for any length of time on a slow link, and the store ends one that
 * stalls. So a waiter gives up with -ENOMEM only after twice the time-out has passed with no
 * transfer under way and no other waiter served.
 */
#pragma once

#include "cache_state.h"

/* A place in the queue for memory. It is the caller's memory, and must outlive the wait. */
struct memory_waiter {
	size_t len;

	/*
	 * Runs exactly once, under no lock, and must not sleep. If @result is 0, it becomes the
	 * owner of @buf.
	 */
	void (*ready)(struct memory_waiter *waiter, struct buf *buf, int result);

	/* Private to the queue. */
	int64_t since;
	struct memory_waiter *prev, *next;
};

/* Allocate an extent without waiting. Return: NULL if there is no room now. */
struct buf *memory_try_locked(struct cache *cache, size_t len) REQUIRES(cache_lock);

/*
 * The same, within the limit on read-ahead. When the fetch has succeeded or failed, call
 * memory_readahead_ended_locked() with the same @len.
 */
struct buf *memory_try_readahead_locked(struct cache *cache, size_t len) REQUIRES(cache_lock);
void memory_readahead_ended_locked(struct cache *cache, size_t len) REQUIRES(cache_lock);

/* Call these before and after a store request that moves data, so that waiters go on waiting. */
void memory_transfer_begin(struct cache *cache);
void memory_transfer_end(struct cache *cache);

/*
 * Allocate an extent of @waiter->len bytes, or join the queue for one. Never sleeps. The caller
 * must hold no other extent that a waiter could need. Return: 0 with the extent in *@out; -ENOMEM;
 * or -EINPROGRESS, and @waiter->ready() will be called.
 */
int memory_request(struct cache *cache, struct memory_waiter *waiter, struct buf **out);

/*
 * Allocate an extent, waiting for memory if need be. The extent is returned pinned, and buf_unpin()
 * frees it. To avoid a deadlock, the caller must hold no other extent that a waiting thread could
 * need.
 */
int memory_take_pinned(struct cache *cache, size_t len, struct buf **out);

/*
 * Allocate an extent for unsaved data, within the limits described above. Set @soon_sent for a part
 * that will soon be uploaded. Never waits. Return: 0 or -ENOMEM.
 */
int memory_try_dirty(struct cache *cache, size_t len, bool soon_sent, struct buf **out);

/*
 * Allocate an extent for unsaved data that a commit is about to upload. The extent will soon be
 * freed, so it may exceed the limits on unsaved data. memory_take_for_commit() waits for memory,
 * and memory_try_for_commit() does not.
 */
int memory_take_for_commit(struct cache *cache, size_t len, struct buf **out);
int memory_try_for_commit(struct cache *cache, size_t len, struct buf **out);

/* Free an extent that was allocated for unsaved data. Accepts NULL. */
void memory_free_dirty(struct cache *cache, struct buf *buf);

/*
 * Record that an extent of @len bytes no longer holds unsaved data, and wake the writers that are
 * waiting for space. After releasing disk space instead, pass a @len of 0.
 */
void memory_release_dirty(struct cache *cache, size_t len);

/*
 * Call these before and after a part upload or a commit. A writer that has run out of space keeps
 * waiting while such work is under way, because the work will free some.
 */
void memory_writeback_begin(struct cache *cache);
void memory_writeback_end(struct cache *cache);
