/*
 * space_limit.h: enforces cache_size. Space is reserved before it is written to, and cached blocks
 * are evicted to make room. The same eviction helps when the filesystem itself is full.
 *
 * Threading: any thread. All but space_admit() take the accounting lock themselves.
 */
#pragma once

#include "disk_private.h"

/* cache_size is reached. This differs from -ENOSPC, which means that the filesystem is full. */
#define SPACE_OVER_LIMIT (-ENOBUFS)

/*
 * Reserve @bytes, evicting blocks if necessary. Return: 0, or SPACE_OVER_LIMIT. A reservation for
 * unsaved data is refused only if other unsaved data leaves no room for it. So the cache can exceed
 * cache_size by the size of the whole files that are open, since those cannot be evicted.
 */
int space_reserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes);
void space_unreserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes);

/* Return: 0 if @bytes of clean data may be added while the lock is held, or SPACE_OVER_LIMIT. */
int space_admit(struct disk *disk, uint64_t bytes, bool may_evict) REQUIRES(accounting_lock);

/*
 * Add the finished file @temp to the cache as the block @name. This is refused with
 * SPACE_OVER_LIMIT if unsaved data has come to need the space meanwhile. Either way, the @reserved
 * bytes are released.
 */
int space_commit_block(struct disk *disk, const struct temp_file *temp,
		       const struct cache_name *name, uint64_t reserved);

/*
 * Evict about @bytes even though cache_size is not reached, for when the filesystem is full.
 * Return: whether anything was evicted.
 */
bool space_evict(struct disk *disk, uint64_t bytes);

/* Write a little clean data. If the filesystem is full, evict blocks and try once more. */
int space_write_clean(struct disk *disk, int fd, const void *data, size_t len, uint64_t offset);

/*
 * Run @attempt, which writes about @bytes of unsaved data. While it finds the filesystem full,
 * evict blocks and run it again, until nothing is left that can be evicted. This may wait a
 * few seconds for blocks that are being read or written. Return: its last result.
 */
int space_retry_while_full(struct disk *disk, uint64_t bytes, int (*attempt)(void *arg), void *arg);

/*
 * Do a little of the work of recounting stale shards and evicting down to cache_size.
 * Return: whether to call it again.
 */
bool space_trim_step(struct disk *disk);
