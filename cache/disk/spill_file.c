#include "spill_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "space_limit.h"

struct spill_file {
	struct disk *disk;
	struct io_file io;
	uint64_t unit;
	atomic_bool failed; /* it has lost a write, or has room that it cannot give back */

	/* Under the disk's spill_files_lock. */
	unsigned users;
	struct spill_file *prev, *next;

	pthread_mutex_t check_lock; /* the kernel tells of a loss once, and to one thread */
	int lost;

	/*
	 * Changes take turns. The kernel keeps direct and buffered transfers coherent only if no
	 * page is dirtied during a direct write, and its pages can be larger than our pieces.
	 */
	pthread_mutex_t lock;
	struct ranges reserved;
	struct ranges held; /* whole units that are in the file */
	uint64_t claimed;
};

struct batch {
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

/* EMFILE would tell a program that its own descriptors have run out. */
int spill_file_complain(struct disk *disk, const char *action, int error)
{
	if (disk_may_complain(&disk->spills_quiet_until))
		log_error("cannot %s unsaved data in %s: %s%s", action, disk_place(&disk->config),
			  strerror(-error), advice_for(disk, error));
	if (lacks_descriptors(error))
		return -ENFILE;
	return io_is_full(error) || error == -EFBIG ? -ENOSPC : -EIO;
}

static int create_io(void *arg)
{
	struct spill_file *file = arg;

	return disk_create_file(file->disk, &file->io);
}

static int add_file_locked(struct disk *disk, struct spill_file **out)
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
	file->unit = disk->unit;
	pthread_mutex_init(&file->check_lock, NULL);
	pthread_mutex_init(&file->lock, NULL);
	DL_APPEND(disk->spill_files, file);
	*out = file;
	return 0;
}

/* Return: the file with the fewest users, or NULL. *@count is how many would take another. */
static struct spill_file *least_shared_locked(struct disk *disk, unsigned *count)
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

/* If no new file can be made, one that is there serves. */
int spill_file_get(struct disk *disk, struct spill_file **out)
{
	LOCK_GUARD(&disk->spill_files_lock);
	unsigned count;
	struct spill_file *file = least_shared_locked(disk, &count);
	int ret = count < SPILL_FILES_MAX ? add_file_locked(disk, &file) : 0;

	if (!file)
		return ret == -ENOMEM ? ret : spill_file_complain(disk, "keep", ret);
	file->users++;
	*out = file;
	return 0;
}

/* Return: whether that was the last. */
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
	io_file_close(&file->io);
	space_unreserve(file->disk, RESERVE_UNSAVED, file->claimed);
	ranges_free(&file->held);
	ranges_free(&file->reserved);
	pthread_mutex_destroy(&file->lock);
	pthread_mutex_destroy(&file->check_lock);
	free(file);
}

int spill_file_fd(const struct spill_file *file)
{
	return file->io.fd;
}

static int transfer(void *arg)
{
	const struct batch *batch = arg;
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

static uint64_t total_len(const struct batch *batch)
{
	uint64_t total = 0;

	for (size_t i = 0; i < batch->count; i++)
		total += range_len(batch->pieces[i].range);
	return total;
}

/* A page whose write-back has failed is dropped, and then reads as whatever the disk has. */
int spill_file_confirm_read(struct spill_file *file, uint64_t len)
{
	LOCK_GUARD(&file->check_lock);

	file->disk->spill_read_bytes += len;
	if (!file->lost && sync_file_range(file->io.fd, 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE) &&
	    (errno == EIO || io_is_full(-errno))) {
		file->lost = -EIO;
		file->failed = true;
		spill_file_complain(file->disk, "keep", -errno);
	}
	return file->lost;
}

int spill_file_read(struct spill_file *file, const struct disk_piece *pieces, size_t count)
{
	struct batch batch = { file, pieces, count, IO_READ };
	int ret = transfer(&batch);

	if (ret)
		return spill_file_complain(file->disk, "read", ret);
	return spill_file_confirm_read(file, total_len(&batch));
}

/* Add to @fresh the units of @range that the file does not have yet. */
static int find_fresh(const struct spill_file *file, struct range range, struct ranges *fresh)
{
	struct range rest = { align_down(range.start, file->unit),
			      align_up(range.end, file->unit) };
	int ret = 0;

	for (uint64_t end; !ret && range_len(range) && range_len(rest); rest.start = end)
		if (!ranges_run(&file->held, rest, &end))
			ret = ranges_add(fresh, (struct range){ rest.start, end });
	return ret;
}

/* @range is of whole units. Where there are no holes, only the end of a file can be given back. */
static void punch_locked(struct spill_file *file, struct range range)
{
	uint64_t end = file->held.count ? file->held.items[file->held.count - 1].end : 0;
	int fd = file->io.fd;

	if (range.start >= range.end || !ranges_meet(&file->held, range))
		return;
	if (range.end >= end ? ftruncate(fd, range.start)
			     : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 range.start, range_len(range)))
		return;
	ranges_remove(&file->held, range); /* if memory runs out, the units merely stay charged */
}

/* Give back what is claimed beyond what the file has. */
static void settle_locked(struct spill_file *file)
{
	space_unreserve(file->disk, RESERVE_UNSAVED, file->claimed - file->held.total);
	file->claimed = file->held.total;
}

static int claim_locked(struct spill_file *file, uint64_t bytes)
{
	struct disk *disk = file->disk;
	int ret = bytes ? space_reserve(disk, RESERVE_UNSAVED, bytes) : 0;

	if (!ret)
		file->claimed += bytes;
	else if (disk_may_complain(&disk->spills_quiet_until))
		log_warn("unsaved data fills all %" PRIu64 " MiB of cache_size", disk->size / MIB);
	return ret ? -ENOSPC : 0;
}

static int write_locked(struct batch *batch, const struct ranges *fresh)
{
	struct spill_file *file = batch->file;
	int ret = claim_locked(file, fresh->total);

	if (ret)
		return ret;
	for (size_t i = 0; !ret && i < fresh->count; i++)
		ret = ranges_add(&file->held, fresh->items[i]);
	if (!ret)
		ret = space_retry_while_full(file->disk, fresh->total, transfer, batch);
	for (size_t i = 0; ret && i < fresh->count; i++)
		punch_locked(file, fresh->items[i]);
	settle_locked(file);
	return ret ? spill_file_complain(file->disk, "keep", ret) : 0;
}

int spill_file_write(struct spill_file *file, const struct disk_piece *pieces, size_t count)
{
	struct batch batch = { file, pieces, count, IO_WRITE };
	struct ranges fresh = { 0 };
	LOCK_GUARD(&file->lock);
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = find_fresh(file, pieces[i].range, &fresh);
	ret = ret ? spill_file_complain(file->disk, "keep", ret) : write_locked(&batch, &fresh);
	ranges_free(&fresh);
	if (!ret)
		file->disk->spill_write_bytes += total_len(&batch);
	return ret;
}

void spill_file_discard(struct spill_file *file, struct range range)
{
	LOCK_GUARD(&file->lock);

	punch_locked(file, (struct range){ align_up(range.start, file->unit),
					   align_down(range.end, file->unit) });
	settle_locked(file);
}

/* The first gap that is large enough, so that the file stays short. */
int spill_file_reserve(struct spill_file *file, uint64_t len, struct range *out)
{
	struct range range = { 0, align_up(len, file->unit) };
	LOCK_GUARD(&file->lock);
	const struct range *taken = file->reserved.items;

	for (size_t i = 0; i < file->reserved.count && taken[i].start < range.end; i++)
		range = (struct range){ taken[i].end, taken[i].end + range_len(range) };
	if (ranges_add(&file->reserved, range))
		return -ENOMEM;
	*out = range;
	return 0;
}

/* A range that still has bytes is never reserved again, or another spill could read them. */
bool spill_file_release(struct spill_file *file, struct range range)
{
	LOCK_GUARD(&file->lock);

	punch_locked(file, range);
	settle_locked(file);
	if (ranges_meet(&file->held, range)) {
		file->failed = true;
		return false;
	}
	ranges_remove(&file->reserved, range); /* if memory runs out, it merely stays unused */
	return true;
}
