#include "spill.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "budget.h"

struct spill {
	struct disk *disk;
	struct io_file file;
	uint64_t unit;
	pthread_mutex_t check_lock; /* the kernel tells of a loss once, and to one thread */
	int lost;

	/*
	 * Changes take turns. The kernel keeps direct and buffered transfers coherent only if no
	 * page is dirtied during a direct write, and its pages can be larger than our pieces.
	 */
	pthread_mutex_t lock;
	struct ranges held; /* whole units that are in the file */
	uint64_t claimed;
};

struct batch {
	struct spill *spill;
	const struct disk_piece *pieces;
	size_t count;
	enum io_direction direction;
};

/* Return: @error as the caller is to see it. */
static int complain(struct disk *disk, const char *action, int error)
{
	if (disk_may_complain(&disk->spills_quiet_until))
		log_error("cannot %s unsaved data in %s: %s%s", action, disk_place(&disk->config),
			  strerror(-error),
			  disk->config.dir ? "" : " (cache_dir or TMPDIR names another place)");
	return io_is_full(error) || error == -EFBIG ? -ENOSPC : -EIO;
}

static int create_file(void *arg)
{
	struct spill *spill = arg;

	return disk_create_file(spill->disk, &spill->file);
}

int spill_create(struct disk *disk, struct spill **out)
{
	struct spill *spill = calloc(1, sizeof(*spill));
	int ret;

	if (!spill)
		return -ENOMEM;
	spill->disk = disk;
	ret = budget_insist(disk, 0, create_file, spill);
	if (ret) {
		free(spill);
		return complain(disk, "keep", ret);
	}
	spill->unit = disk->unit;
	pthread_mutex_init(&spill->check_lock, NULL);
	pthread_mutex_init(&spill->lock, NULL);
	*out = spill;
	return 0;
}

void spill_destroy(struct spill *spill)
{
	if (!spill)
		return;
	io_file_close(&spill->file);
	budget_release(spill->disk, CLAIM_SPILL, spill->claimed);
	ranges_free(&spill->held);
	pthread_mutex_destroy(&spill->lock);
	pthread_mutex_destroy(&spill->check_lock);
	free(spill);
}

int spill_fd(const struct spill *spill)
{
	return spill->file.fd;
}

static int transfer(void *arg)
{
	const struct batch *batch = arg;
	struct io_op *ops = calloc(batch->count ?: 1, sizeof(*ops));
	int ret;

	if (!ops)
		return -ENOMEM;
	for (size_t i = 0; i < batch->count; i++)
		ops[i] = (struct io_op){ .file = &batch->spill->file, .piece = batch->pieces[i] };
	ret = io_run(batch->spill->disk->ring, batch->direction, ops, batch->count);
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
int spill_confirm_read(struct spill *spill, uint64_t len)
{
	LOCK_GUARD(&spill->check_lock);

	spill->disk->spill_read_bytes += len;
	if (!spill->lost && sync_file_range(spill->file.fd, 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE) &&
	    (errno == EIO || io_is_full(-errno))) {
		spill->lost = -EIO;
		complain(spill->disk, "keep", -errno);
	}
	return spill->lost;
}

int spill_read(struct spill *spill, const struct disk_piece *pieces, size_t count)
{
	struct batch batch = { spill, pieces, count, IO_READ };
	int ret = transfer(&batch);

	if (ret)
		return complain(spill->disk, "read", ret);
	return spill_confirm_read(spill, total_len(&batch));
}

/* Add to @fresh the units of @range that the file does not have yet. */
static int find_fresh(const struct spill *spill, struct range range, struct ranges *fresh)
{
	struct range rest = { align_down(range.start, spill->unit),
			      align_up(range.end, spill->unit) };
	int ret = 0;

	for (uint64_t end; !ret && range_len(range) && range_len(rest); rest.start = end)
		if (!ranges_run(&spill->held, rest, &end))
			ret = ranges_add(fresh, (struct range){ rest.start, end });
	return ret;
}

/* @range is of whole units. Where there are no holes, only the end of a file can be given back. */
static void punch_locked(struct spill *spill, struct range range)
{
	uint64_t end = spill->held.count ? spill->held.items[spill->held.count - 1].end : 0;
	int fd = spill->file.fd;

	if (range.start >= range.end || !ranges_meet(&spill->held, range))
		return;
	if (range.end >= end ? ftruncate(fd, range.start)
			     : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 range.start, range_len(range)))
		return;
	ranges_remove(&spill->held, range); /* if memory runs out, the units merely stay charged */
}

/* Give back what is claimed beyond what the file has. */
static void settle_locked(struct spill *spill)
{
	budget_release(spill->disk, CLAIM_SPILL, spill->claimed - spill->held.total);
	spill->claimed = spill->held.total;
}

static int claim_locked(struct spill *spill, uint64_t bytes)
{
	struct disk *disk = spill->disk;
	int ret = bytes ? budget_claim(disk, CLAIM_SPILL, bytes) : 0;

	if (!ret)
		spill->claimed += bytes;
	else if (disk_may_complain(&disk->spills_quiet_until))
		log_warn("unsaved data fills all %" PRIu64 " MiB of cache_size", disk->size / MIB);
	return ret ? -ENOSPC : 0;
}

static int write_locked(struct batch *batch, const struct ranges *fresh)
{
	struct spill *spill = batch->spill;
	int ret = claim_locked(spill, fresh->total);

	if (ret)
		return ret;
	for (size_t i = 0; !ret && i < fresh->count; i++)
		ret = ranges_add(&spill->held, fresh->items[i]);
	if (!ret)
		ret = budget_insist(spill->disk, fresh->total, transfer, batch);
	for (size_t i = 0; ret && i < fresh->count; i++)
		punch_locked(spill, fresh->items[i]);
	settle_locked(spill);
	return ret ? complain(spill->disk, "keep", ret) : 0;
}

int spill_write(struct spill *spill, const struct disk_piece *pieces, size_t count)
{
	struct batch batch = { spill, pieces, count, IO_WRITE };
	struct ranges fresh = { 0 };
	LOCK_GUARD(&spill->lock);
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = find_fresh(spill, pieces[i].range, &fresh);
	ret = ret ? complain(spill->disk, "keep", ret) : write_locked(&batch, &fresh);
	ranges_free(&fresh);
	if (!ret)
		spill->disk->spill_write_bytes += total_len(&batch);
	return ret;
}

void spill_discard(struct spill *spill, struct range range)
{
	LOCK_GUARD(&spill->lock);

	if (range.start > INT64_MAX)
		return;
	punch_locked(spill, (struct range){ align_up(range.start, spill->unit),
					    align_down(range.end, spill->unit) });
	settle_locked(spill);
}
