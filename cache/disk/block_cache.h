/*
 * block_cache.h: clean data on disk, in checksummed blocks that outlive the mount.
 *
 * Nothing here can fail a read: a block that is damaged, or cannot be read, is simply not there.
 * A range starts at a multiple of CACHE_BLOCK_SIZE, and ends at one or with the object.
 */
#pragma once

#include "disk.h"

#define CACHE_BLOCK_SIZE MIB

/* One version of one object. */
struct block_cache_key {
	const char *key;
	const struct store_object *object; /* its time does not count */
};

bool block_cache_enabled(const struct disk *disk); /* quick: whether there is a cache_dir */

/*
 * Read what is there of @piece, in one batch.
 * Return: the smallest range that has all that is missing, whose memory holds anything at all.
 */
struct range block_cache_read(struct disk *disk, struct block_cache_key name,
			      const struct disk_piece *piece);

/*
 * Keep @piece, evicting as need be. Return: 0 once all of it is there, where a crash of the daemon
 * cannot take it; or -ENOSPC or another errno, which a reader can ignore.
 */
int block_cache_write(struct disk *disk, struct block_cache_key name,
		      const struct disk_piece *piece);

/* Whether every block of @range is there, going by its name alone. */
bool block_cache_has(struct disk *disk, struct block_cache_key name, struct range range);

/* Flush what has been kept to the disk itself. -EOPNOTSUPP: there is no cache_dir. */
int block_cache_sync(struct disk *disk);
