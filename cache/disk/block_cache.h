/*
 * block_cache.h: the cache of clean data on disk, in checksummed blocks that outlive the mount.
 *
 * A block is either a file of its own, or part of its object's whole file (whole_file.h).
 *
 * The block cache never fails a read: a block that is damaged or cannot be read counts as a miss.
 * Every range must start at a multiple of CACHE_BLOCK_SIZE, and end at such a multiple or at the
 * end of the object.
 */
#pragma once

#include "disk.h"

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

/*
 * The same, for when all that comes before @piece in the object is cached or on its way. The piece
 * may then extend the object's whole file, since it leaves no lasting hole there.
 */
int block_cache_write_in_order(struct disk *disk, struct block_cache_key name,
			       const struct disk_piece *piece);

/* Whether every block of @range is cached. Checksums are not verified. */
bool block_cache_has(struct disk *disk, struct block_cache_key name, struct range range);

/* The same test. Return: how many of the bytes are in block files, or -ENOENT. */
int64_t block_cache_survey(struct disk *disk, struct block_cache_key name, struct range range);

/*
 * Move the block files of @range into the object's whole file, through @buffer, which has room for
 * one block. Return: the bytes moved, or a negative errno.
 */
int64_t block_cache_move_to_whole(struct disk *disk, struct block_cache_key name,
				  struct range range, char *buffer);

/* Flush the cached blocks to stable storage. -EOPNOTSUPP: there is no cache_dir. */
int block_cache_sync(struct disk *disk);
