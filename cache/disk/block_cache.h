/*
 * block_cache.h: the cache of clean data on disk, in checksummed blocks that outlive the mount.
 *
 * The block cache never fails a read: a block that is damaged or cannot be read counts as a miss.
 * Every range must start at a multiple of CACHE_BLOCK_SIZE, and end at such a multiple or at the
 * end of the object.
 */
#pragma once

#include "disk.h"

/* Identifies one version of one object. */
struct block_cache_key {
	const char *key;
	const struct store_object *object; /* only its ETag and size matter */
};

/* Whether the mount has a cache_dir. Never blocks. */
bool block_cache_enabled(const struct disk *disk);

/*
 * Read the blocks of @piece that are cached.
 * Return: the smallest range that covers every missing block; it is empty if all were hits. The
 * memory for that range has undefined contents, even where a block inside it was a hit.
 */
struct range block_cache_read(struct disk *disk, struct block_cache_key name,
			      const struct disk_piece *piece);

/*
 * Add @piece to the cache, evicting other blocks if necessary.
 * Return: 0 once all of it is cached, and would survive a crash of the daemon. Otherwise -ENOSPC or
 * another errno, which a caller that is only reading can ignore.
 */
int block_cache_write(struct disk *disk, struct block_cache_key name,
		      const struct disk_piece *piece);

/* Whether every block of @range has a file of the right size. Checksums are not verified. */
bool block_cache_has(struct disk *disk, struct block_cache_key name, struct range range);

/* Flush the cached blocks to stable storage. -EOPNOTSUPP: there is no cache_dir. */
int block_cache_sync(struct disk *disk);
