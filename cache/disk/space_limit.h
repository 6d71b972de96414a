/*
 * space_limit.h: cache_size. Room is claimed before it is written to, and clean data is evicted for
 * it.
 *
 * Threading: any thread, without the ledger's lock.
 */
#pragma once

#include "disk_private.h"

#define SPACE_OVER_LIMIT (-ENOBUFS) /* by the budget; -ENOSPC comes from the filesystem */

/* Return: 0, or SPACE_OVER_LIMIT. Only spills and unsaved files can stand in the way of a spill. */
int space_reserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes);
void space_unreserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes);

/* Make @temp a block, unless spills have taken its room since. Either way its claim ends. */
int space_commit_block(struct disk *disk, const struct temp_file *temp,
		       const struct cache_name *name, uint64_t claimed);

/* The filesystem is full, whatever the budget says. Return: whether anything could be evicted. */
bool space_evict(struct disk *disk, uint64_t bytes);

/*
 * Run @attempt, which needs about @bytes for a spill, until it no longer finds the filesystem
 * full or no clean data is left. Return: what it returned last.
 */
int space_retry_while_full(struct disk *disk, uint64_t bytes, int (*attempt)(void *arg), void *arg);

/* One short step towards true tallies within the budget. Return: whether more is to be done. */
bool space_trim_step(struct disk *disk);
