/*
 * A block file has a header, then the data. docs/contributing/formats.md has the format.
 *
 * A block that moves is added to the whole file before its block file is removed. So a search that
 * tries the block file first cannot miss it.
 */
#include "block_cache.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "eviction.h"
#include "io_batch.h"
#include "space_limit.h"
#include "whole_file.h"

#define BLOCK_MAGIC "S3RDMAFS"
#define BATCH_BLOCKS 16 /* the most blocks that one caller has open at a time */
/* The header of a large block is padded to this size, so that its data is aligned for O_DIRECT. */
#define PADDED_HEADER_SIZE (4 * KIB)

struct block_header { /* little-endian */
	char magic[8];
	uint32_t format, len, crc;
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];
};

struct cache_block {
	struct disk_piece piece;    /* the range is in offsets of the object */
	struct block_header header; /* the header to write, or to expect on reading */
	struct block_header found;
	struct block_file entry;
	struct temp_file temp; /* the open file; a temporary one only when writing */
};

struct block_batch {
	struct disk *disk;
	size_t count;
	struct cache_block blocks[BATCH_BLOCKS];
	struct io_op ops[2 * BATCH_BLOCKS]; /* two for each block: its data, and its header */
};

bool block_cache_enabled(const struct disk *disk)
{
	return disk->config.dir;
}

/* Without an ETag, two versions of an object could not be told apart. */
static bool is_cacheable(const struct disk *disk, struct block_cache_key name)
{
	return block_cache_enabled(disk) && *name.object->etag;
}

static size_t len_of(const struct cache_block *block)
{
	return range_len(block->piece.range);
}

static off_t file_size_of(const struct cache_block *block)
{
	return len_of(block) +
	       (len_of(block) >= IO_LARGE ? PADDED_HEADER_SIZE : sizeof(struct block_header));
}

/*
 * The space to reserve for @block. It includes one extra allocation unit, in case the block's shard
 * directory has to be created.
 */
static uint64_t reservation_for(const struct disk *disk, const struct cache_block *block)
{
	return align_up(file_size_of(block), disk->alloc_unit) + disk->alloc_unit;
}

/* Set up @block for the part of @whole that starts at @offset. Its range is set even on failure. */
static int init_block(struct disk *disk, struct block_cache_key name,
		      const struct disk_piece *whole, uint64_t offset, struct cache_block *block)
{
	int ret;

	*block = (struct cache_block){ .piece = cache_block_at(whole, offset),
				       .temp.file = IO_NO_FILE };
	memcpy(block->header.magic, BLOCK_MAGIC, sizeof(block->header.magic));
	block->header.format = htole32(CACHE_DIR_FORMAT);
	block->header.len = htole32(len_of(block));
	ret = cache_block_digest(&disk->config, name, offset, block->header.digest);
	block->entry.name = cache_name_from_digest(block->header.digest);
	return ret;
}

static void set_crc(struct cache_block *block)
{
	block->header.crc = htole32(cache_crc32c(block->piece.data, len_of(block)));
}

/*
 * Queue the two transfers for the batch's next block, whose file must be open. @header is the
 * memory that the header is read into or written from.
 *
 * The data comes first. In a small block it shares a page with the header, so reading it brings the
 * whole file from the disk in one request.
 */
static void add_to_batch(struct block_batch *batch, struct block_header *header)
{
	struct cache_block *block = &batch->blocks[batch->count];
	struct io_op *ops = &batch->ops[2 * batch->count++];
	struct io_file *file = &block->temp.file;
	uint64_t size = file_size_of(block);

	ops[0] = (struct io_op){ .file = file, .piece = block->piece };
	ops[0].piece.range = (struct range){ size - len_of(block), size };
	ops[1] = (struct io_op){ .file = file,
				 .piece = { { 0, sizeof(*header) }, (char *)header, NULL } };
	if (batch->disk->supports_direct && io_suits_direct(&ops[0].piece))
		io_file_add_direct(file);
}

/* A single small block has nothing to do in parallel, and the shared ring would only slow it. */
static void run_batch(struct block_batch *batch, enum io_direction direction)
{
	bool small = batch->count == 1 && len_of(batch->blocks) < IO_LARGE;

	io_run(small ? NULL : batch->disk->ring, direction, batch->ops, 2 * batch->count);
}

static void drop_damaged(struct disk *disk, const struct cache_block *block)
{
	ACCOUNTING_GUARD(&disk->accounting);

	shard_remove_damaged(disk, &block->entry);
	disk_report_damage(disk, &block->entry.name);
}

/*
 * Return: whether the block's file has the expected size. If not, the file is deleted. The caller
 * must have filled in @block->entry.st.
 */
static bool check_size(struct disk *disk, const struct cache_block *block)
{
	bool right = block->entry.st.st_size == file_size_of(block);

	if (!right)
		drop_damaged(disk, block);
	return right;
}

static bool is_cached(struct disk *disk, struct cache_block *block)
{
	return !shard_stat(disk, &block->entry) && check_size(disk, block);
}

static bool has_block_file(struct disk *disk, struct block_cache_key name, struct range range,
			   struct cache_block *block)
{
	return !init_block(disk, name, &(struct disk_piece){ .range = range }, range.start,
			   block) &&
	       is_cached(disk, block);
}

int64_t block_cache_survey(struct disk *disk, struct block_cache_key name, struct range range)
{
	uint64_t run_start = range.start; /* of the latest blocks that have no block file */
	struct cache_block block;
	int64_t in_block_files = 0;

	if (!is_cacheable(disk, name))
		return -ENOENT;
	for (; range.start < range.end; range.start += CACHE_BLOCK_SIZE) {
		if (!has_block_file(disk, name, range, &block))
			continue;
		if (!whole_file_has(disk, name, (struct range){ run_start, range.start }))
			return -ENOENT;
		run_start = block.piece.range.end;
		in_block_files += len_of(&block);
	}
	return whole_file_has(disk, name, (struct range){ run_start, range.end }) ? in_block_files
										  : -ENOENT;
}

bool block_cache_has(struct disk *disk, struct block_cache_key name, struct range range)
{
	return block_cache_survey(disk, name, range) >= 0;
}

static bool open_block(struct disk *disk, struct cache_block *block)
{
	block->temp.file.fd = shard_open(disk, &block->entry);
	if (block->temp.file.fd >= 0 && check_size(disk, block))
		return true;
	io_file_close(&block->temp.file);
	return false;
}

static bool is_intact(struct cache_block *block, const struct io_op *ops)
{
	if (ops[0].done != len_of(block) || ops[1].done != sizeof(block->found))
		return false;
	set_crc(block);
	return memcmp(&block->found, &block->header, sizeof(block->header)) == 0;
}

static void read_batch(struct block_batch *batch, struct range *missing)
{
	struct disk *disk = batch->disk;

	run_batch(batch, IO_READ);
	for (size_t i = 0; i < batch->count; i++) {
		struct cache_block *block = &batch->blocks[i];

		if (is_intact(block, &batch->ops[2 * i])) {
			eviction_record_hit(block->temp.file.fd, &block->entry.st);
			disk->cache_read_bytes += len_of(block);
		} else {
			drop_damaged(disk, block);
			range_widen(missing, block->piece.range);
		}
		io_file_close(&block->temp.file);
	}
	batch->count = 0;
}

/* Read @run, a series of blocks that have no block file, from the whole file. Then empty @run. */
static void read_run(struct disk *disk, struct block_cache_key name, struct disk_piece *run,
		     struct range *missing)
{
	if (range_len(run->range))
		range_widen(missing, whole_file_read(disk, name, run));
	*run = (struct disk_piece){ 0 };
}

struct range block_cache_read(struct disk *disk, struct block_cache_key name,
			      const struct disk_piece *piece)
{
	struct range missing = { piece->range.end, piece->range.end };
	struct block_batch batch = { .disk = disk };
	struct disk_piece run = { 0 };

	if (!is_cacheable(disk, name))
		return piece->range;
	for (uint64_t offset = piece->range.start; offset < piece->range.end;
	     offset += CACHE_BLOCK_SIZE) {
		struct cache_block *block = &batch.blocks[batch.count];

		if (!init_block(disk, name, piece, offset, block) && open_block(disk, block)) {
			add_to_batch(&batch, &block->found);
			read_run(disk, name, &run, &missing);
		} else if (range_len(run.range)) {
			run.range.end = block->piece.range.end;
		} else {
			run = block->piece;
		}
		if (batch.count == BATCH_BLOCKS)
			read_batch(&batch, &missing);
	}
	read_batch(&batch, &missing);
	read_run(disk, name, &run, &missing);
	return missing;
}

static int write_batch(struct block_batch *batch)
{
	struct disk *disk = batch->disk;
	int first_error = 0;

	run_batch(batch, IO_WRITE);
	for (size_t i = 0; i < batch->count; i++) {
		struct cache_block *block = &batch->blocks[i];
		int ret = batch->ops[2 * i].error ?: batch->ops[2 * i + 1].error;

		ret = ret ?: eviction_init_block(block->temp.file.fd);
		if (ret)
			space_unreserve(disk, RESERVE_NEW_BLOCKS, reservation_for(disk, block));
		else
			ret = space_commit_block(disk, &block->temp, &block->entry.name,
						 reservation_for(disk, block));
		if (!ret)
			disk->cache_write_bytes += len_of(block);
		io_file_close(&block->temp.file);
		temp_file_unlink(disk->accounting.dir_fd, &block->temp);
		first_error = first_error ?: ret;
	}
	batch->count = 0;
	return first_error;
}

static int begin_block(struct block_batch *batch, struct cache_block *block)
{
	struct disk *disk = batch->disk;
	int ret = space_reserve(disk, RESERVE_NEW_BLOCKS, reservation_for(disk, block));

	if (ret)
		return ret;
	ret = temp_file_create(disk->accounting.dir_fd, &block->temp);
	if (ret) {
		space_unreserve(disk, RESERVE_NEW_BLOCKS, reservation_for(disk, block));
		return ret;
	}
	set_crc(block);
	add_to_batch(batch, &block->header);
	return 0;
}

static int write_missing(struct disk *disk, struct block_cache_key name,
			 const struct disk_piece *piece)
{
	struct block_batch batch = { .disk = disk };
	int last, ret = 0;

	for (uint64_t offset = piece->range.start; !ret && offset < piece->range.end;
	     offset += CACHE_BLOCK_SIZE) {
		struct cache_block *block = &batch.blocks[batch.count];

		ret = init_block(disk, name, piece, offset, block);
		if (!ret && !is_cached(disk, block))
			ret = begin_block(&batch, block);
		if (batch.count == BATCH_BLOCKS)
			ret = write_batch(&batch);
	}
	last = write_batch(&batch);
	return last ?: ret;
}

static int try_writing(struct disk *disk, struct block_cache_key name,
		       const struct disk_piece *piece, enum whole_growth growth)
{
	int ret;

	disk->block_writers++;
	ret = whole_file_write(disk, name, piece, growth);
	if (ret == -ERANGE)
		ret = write_missing(disk, name, piece);
	disk->block_written_at = clock_now();
	disk->block_writers--;
	return ret;
}

static int write_piece(struct disk *disk, struct block_cache_key name,
		       const struct disk_piece *piece, enum whole_growth growth)
{
	uint64_t len = range_len(piece->range);
	int ret;

	if (!is_cacheable(disk, name))
		return -EOPNOTSUPP;
	ret = try_writing(disk, name, piece, growth);

	/* If the filesystem is full, evict old blocks to make room, and try once more. */
	if (io_is_full(ret) && space_evict(disk, len + len / 64 + 2 * disk->alloc_unit))
		ret = try_writing(disk, name, piece, growth);
	if (ret == SPACE_OVER_LIMIT)
		return -ENOSPC;
	if (ret && disk_may_log(&disk->blocks_quiet_until))
		log_warn("cannot keep clean data in %s: %s", disk->config.dir, strerror(-ret));
	return io_is_full(ret) ? -ENOSPC : ret;
}

int block_cache_write(struct disk *disk, struct block_cache_key name,
		      const struct disk_piece *piece)
{
	return write_piece(disk, name, piece, GROW_NEVER);
}

/*
 * A whole file that evicted others in order to grow would push out what is read often, as it cannot
 * be evicted itself while it is being written. So a full cache gets block files.
 */
int block_cache_write_in_order(struct disk *disk, struct block_cache_key name,
			       const struct disk_piece *piece)
{
	return write_piece(disk, name, piece, GROW_INTO_FREE_SPACE);
}

static void remove_block_file(struct disk *disk, const struct cache_block *block)
{
	ACCOUNTING_GUARD(&disk->accounting);

	shard_remove(disk, &block->entry);
}

int64_t block_cache_move_to_whole(struct disk *disk, struct block_cache_key name,
				  struct range range, char *buffer)
{
	struct cache_block block;
	int64_t moved = 0;

	for (; range.start < range.end; range.start += CACHE_BLOCK_SIZE) {
		int ret;

		if (!has_block_file(disk, name, range, &block))
			continue;
		block.piece.data = buffer;
		ret = range_len(block_cache_read(disk, name, &block.piece))
			      ? -ENOENT
			      : whole_file_write(disk, name, &block.piece, GROW_BY_EVICTING);
		if (ret)
			return ret;
		remove_block_file(disk, &block);
		moved += len_of(&block);
	}
	return moved;
}

int block_cache_sync(struct disk *disk)
{
	if (!block_cache_enabled(disk))
		return -EOPNOTSUPP;
	return syncfs(disk->accounting.dir_fd) ? -errno : 0;
}
