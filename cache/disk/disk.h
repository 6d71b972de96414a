/*
 * disk.h: the disk cache: one directory and one size limit (cache_size), shared by two kinds of
 * data.
 *
 * - Unsaved data: spills (spill.h), kept changes (kept_writer.h) and the records of multipart
 *   uploads (upload_record.h).
 * - Clean data: the block cache (block_cache.h). It is evicted to make room for unsaved data.
 *
 * Threading: any thread, except those that run network I/O.
 * Blocking:  every function in this folder may wait for the disk, unless its comment says "never
 *            blocks".
 */
#pragma once

#include "cache/cache.h"
#include "pool/pool.h"
#include "ranges/ranges.h"

#define CACHE_BLOCK_SIZE MIB /* the block cache stores objects in blocks of this size */

struct disk;

/* A byte range of a file, and the memory that it is written from or read into. */
struct disk_piece {
	struct range range;
	char *data;
	struct buf *buf; /* the pinned extent that @data lies in, or NULL for other memory */
};

/* Identifies one version of one object. */
struct block_cache_key {
	const char *key;
	const struct store_object *object; /* only its ETag and size matter */
};

/* The first block of @range, which starts at a multiple of CACHE_BLOCK_SIZE. */
static inline struct range cache_first_block(struct range range)
{
	return range_within(range.start, CACHE_BLOCK_SIZE, range.end);
}

/* The block of @piece that starts at @offset. */
static inline struct disk_piece cache_block_at(const struct disk_piece *piece, uint64_t offset)
{
	return (struct disk_piece){
		.range = cache_first_block((struct range){ offset, piece->range.end }),
		.data = piece->data ? piece->data + (offset - piece->range.start) : NULL,
		.buf = piece->buf,
	};
}

/* @pool and the strings in @config are borrowed. Destroy all spills before disk_close(). */
int disk_open(const struct disk_config *config, struct pool *pool, struct disk **out,
	      struct err *err);
void disk_close(struct disk *disk);
const struct disk_config *disk_config(const struct disk *disk);
void disk_status(struct disk *disk, struct disk_status *out); /* never blocks */

/* Open a file that is always in the cache_dir, for reading. Return: a descriptor. */
int disk_open_sample_file(struct disk *disk);
