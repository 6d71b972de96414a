/*
 * whole_file.h: the blocks of a large object in one plain file, which the kernel can read by
 * itself.
 *
 * A whole file is two files in one shard. Its data file has the object's bytes at their own
 * offsets, and grows as the object is read. Its index has the checksum of each block that is
 * present. Once it is complete and has been read back, the index also has a seal, which holds for
 * as long as nothing touches the data file. docs/contributing/formats.md has the format.
 *
 * Every range must start and end as block_cache.h says.
 *
 * Ownership: a data file is never cut short while any process has it open (whole_eviction.h).
 * Threading: any thread, but one at a time for each struct whole_file.
 */
#pragma once

#include "block_shards.h"

/* A smaller object is read too quickly for passthrough to matter. */
#define WHOLE_FILE_MIN (8 * MIB)

/* The index starts with the seal. Both structures are little-endian. */
struct whole_seal {
	uint64_t epoch, inode, size, ctime;
};

struct whole_entry {
	uint32_t crc;	/* of the block */
	uint32_t check; /* ties @crc to this block of this object */
};

/* The size of the index that goes with a data file of @data_size bytes. */
static inline uint64_t whole_index_size(uint64_t data_size)
{
	return sizeof(struct whole_seal) +
	       howmany(data_size, CACHE_BLOCK_SIZE) * sizeof(struct whole_entry);
}

struct whole_file {
	struct disk *disk;
	uint64_t object_size;
	struct block_file data, index; /* the names, and what stat(2) said when they were opened */
	struct io_file io;	       /* of the data file */
	int index_fd;
};

/*
 * The most that one whole file may take, and also all that one mount holds open for passthrough.
 * Open files cannot be evicted, so they should leave room for other data. A mapping that outlasts
 * its descriptor escapes this limit, because the kernel reports the file as closed. Never blocks.
 */
static inline uint64_t whole_file_limit(const struct disk *disk)
{
	return disk->size_limit - disk->size_limit / 8;
}

/* Whether this mount would start a whole file for @object. Any mount uses one that exists. */
bool whole_file_is_wanted(const struct disk *disk, const struct store_object *object);

/* On failure nothing is open. whole_file_close() may be called either way. */
int whole_file_open(struct whole_file *whole, struct disk *disk, struct block_cache_key key);
void whole_file_close(struct whole_file *whole);

/* These two are as block_cache_has() and block_cache_read(), but look only in the whole file. */
bool whole_file_has(struct disk *disk, struct block_cache_key key, struct range range);
struct range whole_file_read(struct disk *disk, struct block_cache_key key,
			     const struct disk_piece *piece);

/* When a data file may grow. Its holes count against cache_size like its data. */
enum whole_growth {
	GROW_NEVER,
	GROW_INTO_FREE_SPACE,
	GROW_BY_EVICTING,
};

/*
 * Make the data file reach the end of @range, creating it if necessary. This also mends sizes that
 * another program has changed. Return: 0, or -ERANGE if the file may not or cannot grow.
 */
int whole_file_grow(struct disk *disk, struct block_cache_key key, struct range range,
		    enum whole_growth growth);

/* Add the blocks of @piece that are absent. Return: as whole_file_grow(), or the disk's error. */
int whole_file_write(struct disk *disk, struct block_cache_key key, const struct disk_piece *piece,
		     enum whole_growth growth);

/* Remove the seal, and make sure that whole_file_verify() will see what is on the disk. */
int whole_file_begin_verify(struct whole_file *whole);

/*
 * Check the blocks of @range, using @buffer, which has room for one. They are read through the page
 * cache, as the kernel will read them. Return: 0, or -ENOENT if one is absent or damaged.
 */
int whole_file_verify(struct whole_file *whole, struct range range, char *buffer);

/* Work out the seal that fits the data file as it was when it was opened. */
int whole_file_make_seal(const struct whole_file *whole, struct whole_seal *out);

/* Store @seal, once every block has been verified since it was made. NULL removes the seal. */
int whole_file_store_seal(struct whole_file *whole, const struct whole_seal *seal);

bool whole_file_is_sealed(const struct whole_file *whole);

/* Open the whole file only if it is sealed. Return: whether it is. */
bool whole_file_open_sealed(struct whole_file *whole, struct disk *disk,
			    struct block_cache_key key);
