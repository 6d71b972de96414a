/*
 * block_cache.h: clean data on disk, in checksummed blocks that outlive the mount.
 *
 * Nothing here can fail a read: a block that is damaged, or cannot be read, is simply not there.
 * A range starts at a multiple of SHELF_BLOCK, and ends at one or with the object.
 */
#pragma once

#include "disk.h"

#define SHELF_BLOCK MIB

/* One version of one object. */
struct shelf_name {
	const char *key;
	const struct store_object *object; /* its time does not count */
};

bool shelf_exists(const struct disk *disk); /* quick: whether there is a cache_dir */

/*
 * Read what is there of @piece, in one batch.
 * Return: the smallest range that has all that is missing, whose memory holds anything at all.
 */
struct range shelf_read(struct disk *disk, struct shelf_name name, const struct disk_piece *piece);

/*
 * Keep @piece, evicting as need be. Return: 0 once all of it is there, where a crash of the daemon
 * cannot take it; or -ENOSPC or another errno, which a reader can ignore.
 */
int shelf_write(struct disk *disk, struct shelf_name name, const struct disk_piece *piece);

/* Whether every block of @range is there, going by its name alone. */
bool shelf_has(struct disk *disk, struct shelf_name name, struct range range);

/* Flush what has been kept to the disk itself. -EOPNOTSUPP: there is no cache_dir. */
int shelf_sync(struct disk *disk);
