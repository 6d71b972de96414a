#include "whole_file.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "eviction.h"
#include "io_batch.h"
#include "space_limit.h"
#include "verify_epoch.h"

#define BATCH_BLOCKS 16

/* Transfers of single blocks. Their ranges are the same in the object and in the data file. */
struct whole_batch {
	size_t count;
	struct io_op ops[BATCH_BLOCKS];
	uint32_t crcs[BATCH_BLOCKS];
};

bool whole_file_is_wanted(const struct disk *disk, const struct store_object *object)
{
	return disk->backing_files && *object->etag && object->size >= WHOLE_FILE_MIN &&
	       object->size <= whole_file_limit(disk);
}

static int set_names(struct whole_file *whole, struct disk *disk, struct block_cache_key key)
{
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];
	struct cache_name first_block;
	int ret;

	*whole = (struct whole_file){
		.disk = disk, .object_size = key.object->size, .io = IO_NO_FILE, .index_fd = -1
	};
	if (whole->object_size < WHOLE_FILE_MIN)
		return -ENOENT;
	ret = cache_block_digest(&disk->config, key, 0, digest);
	if (ret)
		return ret;
	first_block = cache_name_from_digest(digest);
	whole->data.name = cache_name_with_kind(&first_block, NAME_OF_WHOLE_DATA);
	whole->index.name = cache_name_with_kind(&first_block, NAME_OF_WHOLE_INDEX);
	return 0;
}

void whole_file_close(struct whole_file *whole)
{
	if (whole->index_fd >= 0)
		close(whole->index_fd);
	whole->index_fd = -1;
	io_file_close(&whole->io);
}

/* The data file comes first, because having it open is what keeps eviction away from both. */
static int open_both(struct whole_file *whole)
{
	int fd = shard_open_writable(whole->disk, &whole->data);

	if (fd < 0)
		return fd;
	whole->io.fd = fd;
	fd = shard_open_writable(whole->disk, &whole->index);
	if (fd < 0) {
		whole_file_close(whole);
		return fd;
	}
	whole->index_fd = fd;
	return 0;
}

int whole_file_open(struct whole_file *whole, struct disk *disk, struct block_cache_key key)
{
	return set_names(whole, disk, key) ?: open_both(whole);
}

static struct whole_entry entry_for(const struct whole_file *whole, uint64_t offset, uint32_t crc)
{
	struct __attribute__((packed)) {
		char name[sizeof(whole->data.name.text) - 1];
		uint64_t offset;
		uint32_t crc;
	} checked = { .offset = htole64(offset), .crc = htole32(crc) };

	memcpy(checked.name, whole->data.name.text, sizeof(checked.name));
	return (struct whole_entry){ htole32(crc),
				     htole32(cache_crc32c(&checked, sizeof(checked))) };
}

/* Return: whether @block is present. If so, *@crc is the checksum that it should have. */
static bool find_block(const struct whole_file *whole, struct range block, uint32_t *crc)
{
	struct whole_entry entry;

	if (block.end > (uint64_t)whole->data.st.st_size ||
	    pread(whole->index_fd, &entry, sizeof(entry), whole_index_size(block.start)) !=
		    sizeof(entry))
		return false;
	*crc = le32toh(entry.crc);
	return entry.check == entry_for(whole, block.start, *crc).check;
}

/* The index's mtime holds the count of hits. A write overwrites it, so reset the count to 0. */
static int write_index(struct whole_file *whole, uint64_t at, const void *data, size_t len)
{
	return io_write(&(struct io_file){ whole->index_fd, -1 }, at, data, len)
		       ?: eviction_init_block(whole->index_fd);
}

static int store_entry(struct whole_file *whole, uint64_t offset, struct whole_entry entry)
{
	return write_index(whole, whole_index_size(offset), &entry, sizeof(entry));
}

bool whole_file_has(struct disk *disk, struct block_cache_key key, struct range range)
{
	struct whole_file whole;
	bool present;
	uint32_t crc;

	if (!range_len(range))
		return true;
	present = !whole_file_open(&whole, disk, key);
	for (; present && range.start < range.end; range.start += CACHE_BLOCK_SIZE)
		present = find_block(&whole, cache_first_block(range), &crc);
	whole_file_close(&whole);
	return present;
}

/* Return: whether the finished read @op gave the right bytes. If not, the block is dropped. */
static bool check_block(struct whole_file *whole, const struct io_op *op, uint32_t crc)
{
	size_t len = range_len(op->piece.range);

	whole->disk->cache_read_bytes += op->done;
	if (op->done == len && cache_crc32c(op->piece.data, len) == crc)
		return true;
	whole_file_store_seal(whole, NULL);
	store_entry(whole, op->piece.range.start, (struct whole_entry){ 0 });
	disk_report_damage(whole->disk, &whole->data.name);
	return false;
}

static void add_to_batch(struct whole_file *whole, struct whole_batch *batch,
			 struct disk_piece block, uint32_t crc)
{
	if (whole->io.direct_fd < 0 && whole->disk->supports_direct && io_suits_direct(&block))
		io_file_add_direct(&whole->io);
	batch->ops[batch->count] = (struct io_op){ .file = &whole->io, .piece = block };
	batch->crcs[batch->count++] = crc;
}

static void read_batch(struct whole_file *whole, struct whole_batch *batch, struct range *missing)
{
	if (!batch->count)
		return;
	io_run(whole->disk->ring, IO_READ, batch->ops, batch->count);
	eviction_record_partial_hit(whole->index_fd, &whole->index.st);
	for (size_t i = 0; i < batch->count; i++)
		if (!check_block(whole, &batch->ops[i], batch->crcs[i]))
			range_widen(missing, batch->ops[i].piece.range);
	batch->count = 0;
}

struct range whole_file_read(struct disk *disk, struct block_cache_key key,
			     const struct disk_piece *piece)
{
	struct range missing = { piece->range.end, piece->range.end };
	struct whole_batch batch = { 0 };
	struct whole_file whole;

	if (whole_file_open(&whole, disk, key))
		return piece->range;
	for (uint64_t offset = piece->range.start; offset < piece->range.end;
	     offset += CACHE_BLOCK_SIZE) {
		struct disk_piece block = cache_block_at(piece, offset);
		uint32_t crc;

		if (find_block(&whole, block.range, &crc))
			add_to_batch(&whole, &batch, block, crc);
		else
			range_widen(&missing, block.range);
		if (batch.count == BATCH_BLOCKS)
			read_batch(&whole, &batch, &missing);
	}
	read_batch(&whole, &batch, &missing);
	whole_file_close(&whole);
	return missing;
}

/* Give the index the size that goes with the data file. */
static int fit_index(struct whole_file *whole) REQUIRES(accounting_lock)
{
	int ret = shard_resize(whole->disk, &whole->index, whole->index_fd,
			       whole_index_size(whole->data.st.st_size));

	eviction_init_block(whole->index_fd);
	return ret;
}

static int grow_both(struct whole_file *whole, struct range range) REQUIRES(accounting_lock)
{
	struct range entries = { whole_index_size(range.start), whole_index_size(range.end) };
	int ret = shard_grow(whole->disk, &whole->index, whole->index_fd, entries)
			  ?: shard_grow(whole->disk, &whole->data, whole->io.fd, range);

	if (ret)
		fit_index(whole);
	else
		eviction_init_block(whole->index_fd);
	return ret;
}

/*
 * If the sizes of the two files disagree, one of them is new or another program has changed it.
 * Keep the blocks that may still be good, and above all no entry for a block that is gone.
 */
static int mend_sizes(struct whole_file *whole, bool is_new) REQUIRES(accounting_lock)
{
	uint64_t size = whole->data.st.st_size;
	uint64_t valid =
		size < whole->object_size ? align_down(size, CACHE_BLOCK_SIZE) : whole->object_size;
	int ret;

	if (size == valid && (uint64_t)whole->index.st.st_size == whole_index_size(size))
		return 0;
	if (!is_new)
		shard_mark_stale(whole->disk, &whole->data.name);
	ret = size == valid ? 0
			    : shard_resize_unused(whole->disk, &whole->data, whole->io.fd, valid);
	return ret ?: fit_index(whole);
}

/* One of the two files may exist already. */
static int create(struct whole_file *whole) REQUIRES(accounting_lock)
{
	int ret = shard_create(whole->disk, &whole->data.name);

	ret = ret ?: shard_create(whole->disk, &whole->index.name);
	ret = ret ?: open_both(whole);
	return ret ?: mend_sizes(whole, true);
}

/* Leave @whole open, with a data file that reaches the end of @range. */
static int extend(struct whole_file *whole, struct range range, bool may_evict)
{
	struct disk *disk = whole->disk;
	ACCOUNTING_GUARD(&disk->accounting);
	uint64_t size, more, end = range.end;
	bool exists;
	int ret;

	whole_file_close(whole);
	exists = !open_both(whole);
	ret = exists ? mend_sizes(whole, false) : 0;
	size = exists ? whole->data.st.st_size : 0;
	if (ret || size >= end)
		return ret;
	/* Allow for rounding up the sizes of both files, and for a new shard directory. */
	more = end - size + whole_index_size(end - size) + 3 * disk->alloc_unit;
	ret = space_admit(disk, more, may_evict);
	if (!ret && !exists)
		ret = create(whole);
	if (ret || (uint64_t)whole->data.st.st_size >= end)
		return ret;
	eviction_record_added(disk, &whole->index.name);
	return grow_both(whole, range);
}

static int open_for_writing(struct whole_file *whole, struct disk *disk, struct block_cache_key key,
			    struct range range, enum whole_growth growth)
{
	uint64_t size;

	/* Even filling a hole takes disk space, which unsaved data may be waiting for. */
	if (set_names(whole, disk, key) || disk->starved_writers)
		return -ERANGE;
	size = open_both(whole) ? 0 : whole->data.st.st_size;
	if (range.end <= size && size <= whole->object_size)
		return 0;
	if (growth == GROW_NEVER || !whole_file_is_wanted(disk, key.object))
		return -ERANGE;
	return extend(whole, range, growth == GROW_BY_EVICTING) ? -ERANGE : 0;
}

int whole_file_grow(struct disk *disk, struct block_cache_key key, struct range range,
		    enum whole_growth growth)
{
	struct whole_file whole;
	int ret = open_for_writing(&whole, disk, key, range, growth);

	whole_file_close(&whole);
	return ret;
}

static int write_batch(struct whole_file *whole, struct whole_batch *batch)
{
	int ret = io_run(whole->disk->ring, IO_WRITE, batch->ops, batch->count);

	for (size_t i = 0; !ret && i < batch->count; i++) {
		struct range block = batch->ops[i].piece.range;

		ret = store_entry(whole, block.start,
				  entry_for(whole, block.start, batch->crcs[i]));
		if (!ret)
			whole->disk->cache_write_bytes += range_len(block);
	}
	batch->count = 0;
	return ret;
}

int whole_file_write(struct disk *disk, struct block_cache_key key, const struct disk_piece *piece,
		     enum whole_growth growth)
{
	struct whole_batch batch = { 0 };
	struct whole_file whole;
	int ret = open_for_writing(&whole, disk, key, piece->range, growth);

	for (uint64_t offset = piece->range.start; !ret && offset < piece->range.end;
	     offset += CACHE_BLOCK_SIZE) {
		struct disk_piece block = cache_block_at(piece, offset);
		uint32_t crc;

		if (!find_block(&whole, block.range, &crc))
			add_to_batch(&whole, &batch, block,
				     cache_crc32c(block.data, range_len(block.range)));
		if (batch.count == BATCH_BLOCKS || block.range.end == piece->range.end)
			ret = write_batch(&whole, &batch);
	}
	whole_file_close(&whole);
	return ret;
}

/*
 * Write the data file's dirty pages to the disk. Pages for which that fails stay in the page cache,
 * marked as clean, and would hide what the disk really has. So a failure drops the file's pages.
 */
static int flush(struct whole_file *whole, bool always_drop)
{
	int ret = fdatasync(whole->io.fd) ? -errno : 0;
	int dropped =
		ret || always_drop ? -posix_fadvise(whole->io.fd, 0, 0, POSIX_FADV_DONTNEED) : 0;

	return ret ?: dropped;
}

/*
 * The kernel reports a failed write-back only once, perhaps to another mount. So the pages must go
 * even if this flush succeeds. Removing the old seal shows early whether the index can be written.
 */
int whole_file_begin_verify(struct whole_file *whole)
{
	return whole_file_store_seal(whole, NULL) ?: flush(whole, true);
}

int whole_file_verify(struct whole_file *whole, struct range range, char *buffer)
{
	const struct io_file buffered = { whole->io.fd, -1 };

	for (; range.start < range.end; range.start += CACHE_BLOCK_SIZE) {
		struct io_op op = { .file = &buffered, .piece.range = cache_first_block(range) };
		uint32_t crc;

		if (!find_block(whole, op.piece.range, &crc))
			return -ENOENT;
		op.piece.data = buffer;
		io_run(NULL, IO_READ, &op, 1);
		if (!check_block(whole, &op, crc))
			return -ENOENT;
	}
	return 0;
}

/* Any change to a file changes its ctime, and no program can set that back. */
int whole_file_make_seal(const struct whole_file *whole, struct whole_seal *out)
{
	const struct stat *st = &whole->data.st;
	uint64_t epoch;
	int ret = (uint64_t)st->st_size == whole->object_size
			  ? verify_epoch_get(whole->disk, &epoch)
			  : -ENOENT;

	if (!ret)
		*out = (struct whole_seal){ htole64(epoch), htole64(st->st_ino),
					    htole64(st->st_size),
					    htole64(file_time_ns(st->st_ctim)) };
	return ret;
}

/* Flush again, because a write that began before the seal was made may have ended after that. */
int whole_file_store_seal(struct whole_file *whole, const struct whole_seal *seal)
{
	int ret = seal ? flush(whole, false) : 0;

	return ret ?: write_index(whole, 0, seal ?: &(struct whole_seal){ 0 }, sizeof(*seal));
}

bool whole_file_is_sealed(const struct whole_file *whole)
{
	struct whole_seal stored, fitting;

	return pread(whole->index_fd, &stored, sizeof(stored), 0) == sizeof(stored) &&
	       stored.epoch && !whole_file_make_seal(whole, &fitting) &&
	       memcmp(&stored, &fitting, sizeof(stored)) == 0;
}

/* Return: false if a mount that has lost its lease may yet cut the file (shard_take_lease()). */
static bool lock_size(struct whole_file *whole)
{
	if (flock(whole->io.fd, LOCK_SH | LOCK_NB) && errno == EAGAIN)
		return false;
	return !fstat(whole->io.fd, &whole->data.st);
}

bool whole_file_open_sealed(struct whole_file *whole, struct disk *disk, struct block_cache_key key)
{
	if (!whole_file_open(whole, disk, key) && lock_size(whole) && whole_file_is_sealed(whole))
		return true;
	whole_file_close(whole);
	return false;
}
