/*
 * disk.h: the disk tier: one directory and one budget, shared by unsaved data (spill.h) and by
 * clean data (block_cache.h), which gives way to it.
 *
 * Threading: any thread but an I/O thread.
 * Blocking:  all of the tier may wait for the disk, except where it says "quick".
 */
#pragma once

#include "cache/cache.h"
#include "pool/pool.h"
#include "ranges/ranges.h"

struct disk;

/* Some bytes of a file, and the memory that they come from or go to. */
struct disk_piece {
	struct range range;
	char *data;
	struct buf *buf; /* the pinned extent that @data lies in, or NULL for other memory */
};

/* @pool is borrowed, as are the strings in @config. All spills must be gone before the close. */
int disk_open(const struct disk_config *config, struct pool *pool, struct disk **out,
	      struct err *err);
void disk_close(struct disk *disk);
const struct disk_config *disk_config(const struct disk *disk);
void disk_status(struct disk *disk, struct disk_status *out); /* quick */
