/*
 * eviction.h: the eviction policy of the block cache.
 *
 * The policy needs no index in memory. It samples a few blocks at a time, and compares what their
 * files' timestamps say: the low two bits of the mtime count the block's hits, and the atime is
 * when it was last used.
 */
#pragma once

#include "block_shards.h"

/* Set the timestamps of the block that is open as @fd: for a new block, and after a hit. */
int eviction_init_block(int fd);
void eviction_record_hit(int fd, const struct stat *st);

/*
 * Some blocks of a whole file have been read, whose index is open as @fd. One pass over the file
 * makes many such calls, so they count as a single hit.
 */
void eviction_record_partial_hit(int fd, const struct stat *st);

/* Call this when a block enters the cache, to notice if it is one that was evicted earlier. */
void eviction_record_added(struct disk *disk, const struct cache_name *name)
	REQUIRES(accounting_lock);

/*
 * Whether a run has just searched the whole cache and found only whole files that are open, and so
 * many of them that the search is too slow to repeat for every write.
 */
bool eviction_is_futile(const struct disk *disk) REQUIRES(accounting_lock);

/*
 * Take one sample of blocks and evict some of them, stopping once @wanted bytes are freed.
 * Return: the bytes freed. That may be less than @wanted, but is 0 only if nothing can be evicted.
 */
uint64_t eviction_run(struct disk *disk, uint64_t wanted) REQUIRES(accounting_lock);
