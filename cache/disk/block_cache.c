/* A block is a file: a header, then the bytes. docs/contributing/formats.md has the format. */
#include "block_cache.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "eviction.h"
#include "space_limit.h"

#define BLOCK_MAGIC "S3RDMAFS"
#define BATCH_BLOCKS 16		    /* blocks that one caller has open at a time */
#define LARGE_HEADER_ROOM (4 * KIB) /* keeps the bytes of a large block aligned */

struct header { /* little-endian */
	char magic[8];
	uint32_t format, len, crc;
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];
};

struct block {
	struct disk_piece piece; /* its range is that in the object */
	struct header header;	 /* as it should be */
	struct header found;
	struct shard_entry entry;
	struct temp_file temp; /* the open file, be it a new one or not */
};

struct batch {
	struct disk *disk;
	size_t count;
	struct block blocks[BATCH_BLOCKS];
	struct io_op ops[2 * BATCH_BLOCKS]; /* the header and the bytes of each block */
};

bool block_cache_enabled(const struct disk *disk)
{
	return disk->config.dir;
}

/* Without an ETag, two versions of an object could not be told apart. */
static bool can_hold(const struct disk *disk, struct block_cache_key name)
{
	return block_cache_enabled(disk) && *name.object->etag;
}

static size_t len_of(const struct block *block)
{
	return range_len(block->piece.range);
}

static off_t file_size_of(const struct block *block)
{
	return len_of(block) +
	       (len_of(block) >= IO_LARGE ? LARGE_HEADER_ROOM : sizeof(struct header));
}

/* One unit more, as the block may be the first in its shard. */
static uint64_t claim_of(const struct disk *disk, const struct block *block)
{
	return align_up(file_size_of(block), disk->unit) + disk->unit;
}

static int digest_of(struct disk *disk, struct block_cache_key name, uint64_t offset, uint8_t *out)
{
	const char *texts[] = { disk->config.origin ?: "", name.key, name.object->etag };
	uint64_t numbers[] = { htole64(name.object->size), htole64(offset) };
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;
	int ret = checksum_start(&sum, CHECKSUM_SHA256);

	if (ret)
		return ret;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		checksum_update(&sum, texts[i], strlen(texts[i]) + 1);
	checksum_update(&sum, numbers, sizeof(numbers));
	checksum_finish(&sum, value);
	memcpy(out, value, CACHE_NAME_DIGEST_SIZE);
	return 0;
}

/* Describe the block of @whole that starts at @offset. Its range is set even on failure. */
static int describe(struct disk *disk, struct block_cache_key name, const struct disk_piece *whole,
		    uint64_t offset, struct block *block)
{
	int ret;

	*block = (struct block){ .piece = *whole, .temp.file = IO_NO_FILE };
	block->piece.range =
		(struct range){ offset, MIN(offset + CACHE_BLOCK_SIZE, whole->range.end) };
	if (whole->data)
		block->piece.data += offset - whole->range.start;
	memcpy(block->header.magic, BLOCK_MAGIC, sizeof(block->header.magic));
	block->header.format = htole32(CACHE_DIR_FORMAT);
	block->header.len = htole32(len_of(block));
	ret = digest_of(disk, name, offset, block->header.digest);
	block->entry.name = cache_name_from_digest(block->header.digest);
	return ret;
}

static void seal(struct block *block)
{
	block->header.crc = htole32(cache_crc32c(block->piece.data, len_of(block)));
}

/* Add the next block, whose file is open, to the batch. @header is the memory for its header. */
static void enlist(struct batch *batch, struct header *header)
{
	struct block *block = &batch->blocks[batch->count];
	struct io_op *ops = &batch->ops[2 * batch->count++];
	struct io_file *file = &block->temp.file;
	uint64_t size = file_size_of(block);

	ops[0] = (struct io_op){ .file = file,
				 .piece = { { 0, sizeof(*header) }, (char *)header, NULL } };
	ops[1] = (struct io_op){ .file = file, .piece = block->piece };
	ops[1].piece.range = (struct range){ size - len_of(block), size };
	if (batch->disk->direct && io_suits_direct(&ops[1].piece))
		io_file_add_direct(file);
}

static void drop_damaged(struct disk *disk, const struct block *block)
{
	ACCOUNTING_GUARD(&disk->accounting);

	disk->damaged_blocks++;
	shard_remove_damaged(disk, &block->entry);
	if (disk_may_complain(&disk->shelf_quiet_until))
		log_warn("block %s in %s is damaged, and will be fetched again",
			 block->entry.name.text, disk->config.dir);
}

/* @block's entry has been looked up. */
static bool check_size(struct disk *disk, const struct block *block)
{
	bool right = block->entry.st.st_size == file_size_of(block);

	if (!right)
		drop_damaged(disk, block);
	return right;
}

static bool is_there(struct disk *disk, struct block *block)
{
	return !shard_stat(disk, &block->entry) && check_size(disk, block);
}

bool block_cache_has(struct disk *disk, struct block_cache_key name, struct range range)
{
	struct disk_piece whole = { .range = range };
	struct block block;

	if (!can_hold(disk, name))
		return false;
	for (uint64_t offset = range.start; offset < range.end; offset += CACHE_BLOCK_SIZE)
		if (describe(disk, name, &whole, offset, &block) || !is_there(disk, &block))
			return false;
	return true;
}

static void widen(struct range *missing, struct range more)
{
	if (range_len(*missing))
		more = (struct range){ MIN(missing->start, more.start),
				       MAX(missing->end, more.end) };
	*missing = more;
}

static bool open_block(struct disk *disk, struct block *block)
{
	block->temp.file.fd = shard_open(disk, &block->entry);
	if (block->temp.file.fd >= 0 && check_size(disk, block))
		return true;
	io_file_close(&block->temp.file);
	return false;
}

static bool is_sound(struct block *block, const struct io_op *ops)
{
	if (ops[0].done != sizeof(block->found) || ops[1].done != len_of(block))
		return false;
	seal(block);
	return memcmp(&block->found, &block->header, sizeof(block->header)) == 0;
}

static void read_batch(struct batch *batch, struct range *missing)
{
	struct disk *disk = batch->disk;

	io_run(disk->ring, IO_READ, batch->ops, 2 * batch->count);
	for (size_t i = 0; i < batch->count; i++) {
		struct block *block = &batch->blocks[i];

		if (is_sound(block, &batch->ops[2 * i])) {
			evict_note_hit(block->temp.file.fd, &block->entry.st);
			disk->cache_read_bytes += len_of(block);
		} else {
			drop_damaged(disk, block);
			widen(missing, block->piece.range);
		}
		io_file_close(&block->temp.file);
	}
	batch->count = 0;
}

struct range block_cache_read(struct disk *disk, struct block_cache_key name,
			      const struct disk_piece *piece)
{
	struct range missing = { piece->range.end, piece->range.end };
	struct batch batch = { .disk = disk };

	if (!can_hold(disk, name))
		return piece->range;
	for (uint64_t offset = piece->range.start; offset < piece->range.end;
	     offset += CACHE_BLOCK_SIZE) {
		struct block *block = &batch.blocks[batch.count];

		if (!describe(disk, name, piece, offset, block) && open_block(disk, block))
			enlist(&batch, &block->found);
		else
			widen(&missing, block->piece.range);
		if (batch.count == BATCH_BLOCKS)
			read_batch(&batch, &missing);
	}
	read_batch(&batch, &missing);
	return missing;
}

static int write_batch(struct batch *batch)
{
	struct disk *disk = batch->disk;
	int first_error = 0;

	io_run(disk->ring, IO_WRITE, batch->ops, 2 * batch->count);
	for (size_t i = 0; i < batch->count; i++) {
		struct block *block = &batch->blocks[i];
		int ret = batch->ops[2 * i].error ?: batch->ops[2 * i + 1].error;

		ret = ret ?: evict_note_new(block->temp.file.fd);
		if (ret)
			space_unreserve(disk, RESERVE_NEW_BLOCKS, claim_of(disk, block));
		else
			ret = space_commit_block(disk, &block->temp, &block->entry.name,
						 claim_of(disk, block));
		if (!ret)
			disk->cache_write_bytes += len_of(block);
		io_file_close(&block->temp.file);
		temp_file_unlink(disk->accounting.home, &block->temp);
		first_error = first_error ?: ret;
	}
	batch->count = 0;
	return first_error;
}

static int begin_block(struct batch *batch, struct block *block)
{
	struct disk *disk = batch->disk;
	int ret = space_reserve(disk, RESERVE_NEW_BLOCKS, claim_of(disk, block));

	if (ret)
		return ret;
	ret = temp_file_create(disk->accounting.home, &block->temp);
	if (ret) {
		space_unreserve(disk, RESERVE_NEW_BLOCKS, claim_of(disk, block));
		return ret;
	}
	seal(block);
	enlist(batch, &block->header);
	return 0;
}

static int write_missing(struct disk *disk, struct block_cache_key name,
			 const struct disk_piece *piece)
{
	struct batch batch = { .disk = disk };
	int last, ret = 0;

	for (uint64_t offset = piece->range.start; !ret && offset < piece->range.end;
	     offset += CACHE_BLOCK_SIZE) {
		struct block *block = &batch.blocks[batch.count];

		ret = describe(disk, name, piece, offset, block);
		if (!ret && !is_there(disk, block))
			ret = begin_block(&batch, block);
		if (batch.count == BATCH_BLOCKS)
			ret = write_batch(&batch);
	}
	last = write_batch(&batch);
	return last ?: ret;
}

int block_cache_write(struct disk *disk, struct block_cache_key name,
		      const struct disk_piece *piece)
{
	uint64_t len = range_len(piece->range);
	int ret;

	if (!can_hold(disk, name))
		return -EOPNOTSUPP;
	ret = write_missing(disk, name, piece);

	/* On a full filesystem new blocks replace old ones, as they do at the end of the budget. */
	if (io_is_full(ret) && space_evict(disk, len + len / 64 + 2 * disk->unit))
		ret = write_missing(disk, name, piece);
	if (ret == SPACE_OVER_LIMIT)
		return -ENOSPC;
	if (ret && disk_may_complain(&disk->shelf_quiet_until))
		log_warn("cannot keep clean data in %s: %s", disk->config.dir, strerror(-ret));
	return io_is_full(ret) ? -ENOSPC : ret;
}

int block_cache_sync(struct disk *disk)
{
	if (!block_cache_enabled(disk))
		return -EOPNOTSUPP;
	return syncfs(disk->accounting.home) ? -errno : 0;
}
