#include "spill_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "io_batch.h"
#include "space_limit.h"

LOCK_CLASS(spill_error_lock);
LOCK_CLASS(spill_file_lock);

struct spill_file {
	struct disk *disk;
	struct io_file io;
	uint64_t alloc_unit;

	/*
	 * Set if the file has lost a write, or holds data that could not be erased. No new spill is
	 * then put in it.
	 */
	atomic_bool failed;

	/* Guarded by disk->spill_files_lock. */
	unsigned users GUARDED_BY(spill_files_lock);
	struct spill_file *prev GUARDED_BY(spill_files_lock), *next GUARDED_BY(spill_files_lock);

	/*
	 * The kernel reports a failed write-back only once, to one thread. This lock is held from
	 * asking the kernel until the error is stored here, so that no other reader misses it.
	 */
	struct spill_error_lock error_lock;
	int write_back_error GUARDED_BY(spill_error_lock);

	/*
	 * This lock is held across every write, so writes run one at a time. The kernel keeps
	 * direct and buffered I/O coherent only if no cached page is dirtied during a direct write
	 * to it. Writers of separate ranges could still break that rule, because one page of the
	 * page cache can span both ranges.
	 */
	struct spill_file_lock lock;
	/* The ranges that have been handed out to spills, whether written to or not. */
	struct ranges reserved GUARDED_BY(spill_file_lock);
	/* The ranges that take disk space, in whole allocation units. */
	struct ranges allocated GUARDED_BY(spill_file_lock);
	/* The bytes that count against cache_size for this file. */
	uint64_t charged GUARDED_BY(spill_file_lock);
};

struct spill_batch {
	struct spill_file *file;
	const struct disk_piece *pieces;
	size_t count;
	enum io_direction direction;
};

static bool lacks_descriptors(int error)
{
	return error == -EMFILE || error == -ENFILE;
}

static const char *advice_for(const struct disk *disk, int error)
{
	if (error == -EMFILE)
		return " (raise the daemon's limit with ulimit -n or LimitNOFILE=)";
	if (error == -ENFILE)
		return " (raise the sysctl fs.file-max)";
	return disk->config.dir ? "" : " (cache_dir or TMPDIR names another place)";
}

/*
 * EMFILE is returned as ENFILE. Otherwise the application that uses the mount would conclude that
 * it has run out of descriptors itself, when it is the daemon that has.
 */
int spill_file_report_error(struct disk *disk, const char *action, int error)
{
	if (disk_may_log(&disk->spills_quiet_until))
		log_error("cannot %s unsaved data in %s: %s%s", action,
			  disk_base_dir(&disk->config), strerror(-error), advice_for(disk, error));
	if (lacks_descriptors(error))
		return -ENFILE;
	return io_is_full(error) || error == -EFBIG ? -ENOSPC : -EIO;
}

static int create_io(void *arg)
{
	struct spill_file *file = arg;

	return disk_create_file(file->disk, &file->io);
}

static int add_file(struct disk *disk, struct spill_file **out) REQUIRES(spill_files_lock)
{
	struct spill_file *file = calloc(1, sizeof(*file));
	int ret;

	if (!file)
		return -ENOMEM;
	file->disk = disk;
	ret = space_retry_while_full(disk, 0, create_io, file);
	if (ret) {
		free(file);
		return ret;
	}
	file->alloc_unit = disk->alloc_unit;
	pthread_mutex_init(&file->error_lock.mutex, NULL);
	pthread_mutex_init(&file->lock.mutex, NULL);
	DL_APPEND(disk->spill_files, file);
	*out = file;
	return 0;
}

/* Return: the usable file with the fewest users, or NULL. *@count is the number of usable files. */
static struct spill_file *least_shared(struct disk *disk, unsigned *count)
	REQUIRES(spill_files_lock)
{
	struct spill_file *file, *best = NULL;

	*count = 0;
	DL_FOREACH(disk->spill_files, file) {
		if (file->failed)
			continue;
		++*count;
		if (!best || file->users < best->users)
			best = file;
	}
	return best;
}

/* If a new file cannot be created, share an existing one. */
int spill_file_get(struct disk *disk, struct spill_file **out)
{
	LOCK_GUARD(&disk->spill_files_lock);
	unsigned count;
	struct spill_file *file = least_shared(disk, &count);
	int ret = count < SPILL_FILES_MAX ? add_file(disk, &file) : 0;

	if (!file)
		return ret == -ENOMEM ? ret : spill_file_report_error(disk, "keep", ret);
	file->users++;
	*out = file;
	return 0;
}

/* Return: whether that was the last user, in which case the file has left the list. */
static bool drop_user(struct spill_file *file)
{
	LOCK_GUARD(&file->disk->spill_files_lock);

	if (--file->users)
		return false;
	DL_DELETE(file->disk->spill_files, file);
	return true;
}

void spill_file_put(struct spill_file *file)
{
	if (!drop_user(file))
		return;
	ASSUME_LOCKED(&file->lock);
	io_file_close(&file->io);
	space_unreserve(file->disk, RESERVE_UNSAVED, file->charged);
	ranges_free(&file->allocated);
	ranges_free(&file->reserved);
	pthread_mutex_destroy(&file->lock.mutex);
	pthread_mutex_destroy(&file->error_lock.mutex);
	free(file);
}

int spill_file_fd(const struct spill_file *file)
{
	return file->io.fd;
}

static int transfer(void *arg)
{
	const struct spill_batch *batch = arg;
	struct io_op *ops = calloc(batch->count ?: 1, sizeof(*ops));
	int ret;

	if (!ops)
		return -ENOMEM;
	for (size_t i = 0; i < batch->count; i++)
		ops[i] = (struct io_op){ .file = &batch->file->io, .piece = batch->pieces[i] };
	ret = io_run(batch->file->disk->ring, batch->direction, ops, batch->count);
	for (struct io_op *op = ops; !ret && op < ops + batch->count; op++)
		if (op->done < range_len(op->piece.range)) /* a read, past the end of the file */
			memset(op->piece.data + op->done, 0, range_len(op->piece.range) - op->done);
	free(ops);
	return ret;
}

static uint64_t total_len(const struct spill_batch *batch)
{
	uint64_t total = 0;

	for (size_t i = 0; i < batch->count; i++)
		total += range_len(batch->pieces[i].range);
	return total;
}

/*
 * When the write-back of a page fails, the kernel drops the page, and a later read returns whatever
 * the disk has without any error. So ask with sync_file_range() whether a write-back has failed.
 */
int spill_file_confirm_read(struct spill_file *file, uint64_t len)
{
	LOCK_GUARD(&file->error_lock);

	file->disk->spill_read_bytes += len;
	if (!file->write_back_error &&
	    sync_file_range(file->io.fd, 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE) &&
	    (errno == EIO || io_is_full(-errno))) {
		file->write_back_error = -EIO;
		file->failed = true;
		spill_file_report_error(file->disk, "keep", -errno);
	}
	return file->write_back_error;
}

int spill_file_read(struct spill_file *file, const struct disk_piece *pieces, size_t count)
{
	struct spill_batch batch = { file, pieces, count, IO_READ };
	int ret = transfer(&batch);

	if (ret)
		return spill_file_report_error(file->disk, "read", ret);
	return spill_file_confirm_read(file, total_len(&batch));
}

/* Add to @unallocated the allocation units of @range that take no disk space yet. */
static int find_unallocated(const struct spill_file *file, struct range range,
			    struct ranges *unallocated) REQUIRES(spill_file_lock)
{
	struct range rest = { align_down(range.start, file->alloc_unit),
			      align_up(range.end, file->alloc_unit) };
	int ret = 0;

	for (uint64_t end; !ret && range_len(range) && range_len(rest); rest.start = end)
		if (!ranges_run(&file->allocated, rest, &end))
			ret = ranges_add(unallocated, (struct range){ rest.start, end });
	return ret;
}

/*
 * Free the disk space of @range, which consists of whole allocation units. At the end of the file,
 * truncate instead of punching a hole, since that works on every filesystem.
 */
static void punch_hole(struct spill_file *file, struct range range) REQUIRES(spill_file_lock)
{
	uint64_t end =
		file->allocated.count ? file->allocated.items[file->allocated.count - 1].end : 0;
	int fd = file->io.fd;

	if (range.start >= range.end || !ranges_meet(&file->allocated, range))
		return;
	if (range.end >= end ? ftruncate(fd, range.start)
			     : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 range.start, range_len(range)))
		return;
	/* If this runs out of memory, the only harm is that the units stay charged. */
	ranges_remove(&file->allocated, range);
}

/*
 * Stop counting against cache_size any bytes that were charged but that the file does not occupy.
 */
static void refund_unused(struct spill_file *file) REQUIRES(spill_file_lock)
{
	space_unreserve(file->disk, RESERVE_UNSAVED, file->charged - file->allocated.total);
	file->charged = file->allocated.total;
}

static int charge(struct spill_file *file, uint64_t bytes) REQUIRES(spill_file_lock)
{
	struct disk *disk = file->disk;
	int ret = bytes ? space_reserve(disk, RESERVE_UNSAVED, bytes) : 0;

	if (!ret)
		file->charged += bytes;
	else if (disk_may_log(&disk->spills_quiet_until))
		log_warn("unsaved data fills all %" PRIu64 " MiB of cache_size",
			 disk->size_limit / MIB);
	return ret ? -ENOSPC : 0;
}

static int allocate_and_write(struct spill_batch *batch, const struct ranges *unallocated)
	REQUIRES(spill_file_lock)
{
	struct spill_file *file = batch->file;
	int ret = charge(file, unallocated->total);

	if (ret)
		return ret;
	for (size_t i = 0; !ret && i < unallocated->count; i++)
		ret = ranges_add(&file->allocated, unallocated->items[i]);
	if (!ret)
		ret = space_retry_while_full(file->disk, unallocated->total, transfer, batch);
	for (size_t i = 0; ret && i < unallocated->count; i++)
		punch_hole(file, unallocated->items[i]);
	refund_unused(file);
	return ret ? spill_file_report_error(file->disk, "keep", ret) : 0;
}

int spill_file_write(struct spill_file *file, const struct disk_piece *pieces, size_t count)
{
	struct spill_batch batch = { file, pieces, count, IO_WRITE };
	struct ranges unallocated = { 0 };
	LOCK_GUARD(&file->lock);
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = find_unallocated(file, pieces[i].range, &unallocated);
	ret = ret ? spill_file_report_error(file->disk, "keep", ret)
		  : allocate_and_write(&batch, &unallocated);
	ranges_free(&unallocated);
	if (!ret)
		file->disk->spill_write_bytes += total_len(&batch);
	return ret;
}

void spill_file_discard(struct spill_file *file, struct range range)
{
	LOCK_GUARD(&file->lock);

	punch_hole(file, (struct range){ align_up(range.start, file->alloc_unit),
					 align_down(range.end, file->alloc_unit) });
	refund_unused(file);
}

/* Take the first gap that is large enough, so that the file stays short. */
int spill_file_reserve(struct spill_file *file, uint64_t len, struct range *out)
{
	struct range range = { 0, align_up(len, file->alloc_unit) };
	LOCK_GUARD(&file->lock);
	const struct range *taken = file->reserved.items;

	for (size_t i = 0; i < file->reserved.count && taken[i].start < range.end; i++)
		range = (struct range){ taken[i].end, taken[i].end + range_len(range) };
	if (ranges_add(&file->reserved, range))
		return -ENOMEM;
	*out = range;
	return 0;
}

/* A range that still holds data must never be reserved again, or another spill could read it. */
bool spill_file_release(struct spill_file *file, struct range range)
{
	LOCK_GUARD(&file->lock);

	punch_hole(file, range);
	refund_unused(file);
	if (ranges_meet(&file->allocated, range)) {
		file->failed = true;
		return false;
	}
	/* If this runs out of memory, the only harm is that the range is never reused. */
	ranges_remove(&file->reserved, range);
	return true;
}
