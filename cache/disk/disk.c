/* Opening and closing the disk cache, measuring its filesystem, and trimming it after a mount. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "backing_files.h"
#include "base/thread.h"
#include "block_shards.h"
#include "io_uring_queue.h"
#include "kept_dir.h"
#include "space_limit.h"

#define UNIT_MIN (4 * KIB)
/*
 * The largest allocation unit that we believe. Network filesystems report their transfer size as
 * the block size, which would overstate the space that each file takes.
 */
#define UNIT_MAX (64 * KIB)
#define TRIM_WAIT_SECONDS 1
#define TRIM_PAUSE_US 100

/*
 * Find the allocation unit, and the default cache_size: half of the free space. What the cache
 * already holds counts as free, or the default would shrink with every mount.
 */
static void measure_filesystem(struct disk *disk)
{
	struct statvfs fs;

	if (statvfs(disk_base_dir(&disk->config), &fs))
		return;
	disk->alloc_unit = (uint64_t)1 << log2_ceil(MIN(MAX(fs.f_frsize, UNIT_MIN), UNIT_MAX));
	if (!disk->config.size)
		disk->size_limit =
			((uint64_t)fs.f_bavail * fs.f_frsize + disk->accounting.last_used) / 2;
}

static int create_in(struct disk *disk, int dir, struct io_file *out)
{
	struct temp_file temp;
	int ret = temp_file_create(dir, &temp);

	if (ret)
		return ret;
	if (io_file_add_direct(&temp.file))
		disk->supports_direct = true;
	temp_file_unlink(dir, &temp);
	*out = temp.file;
	return 0;
}

int disk_create_file(struct disk *disk, struct io_file *out)
{
	int ret, dir;

	if (disk->config.dir) {
		/* Taking this lock recreates the cache directory if it has been deleted. */
		ACCOUNTING_GUARD(&disk->accounting);

		return create_in(disk, disk->accounting.dir_fd, out);
	}
	dir = open(disk_base_dir(&disk->config), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return -errno;
	if (!disk->accounting.last_used)
		measure_filesystem(disk);
	ret = create_in(disk, dir, out);
	close(dir);
	return ret;
}

static bool recount_step(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	return !shards_recount(disk);
}

/*
 * Run @step until it returns false. The accounting locks are not fair, so pause between steps to
 * let other threads and mounts take them.
 */
static void repeat(struct disk *disk, bool (*step)(struct disk *disk))
{
	while (!disk->closing && step(disk))
		usleep(TRIM_PAUSE_US);
}

static void *recount_and_trim(void *arg)
{
	struct disk *disk = arg;

	repeat(disk, recount_step);
	measure_filesystem(disk);
	repeat(disk, space_trim_step);
	return NULL;
}

/*
 * Recounting or shrinking a huge cache takes a long time. So wait only briefly for the thread that
 * does it, and then let the thread finish in the background.
 */
static int start_trim_thread(struct disk *disk, struct err *err)
{
	int ret = thread_start(&disk->trim_thread, "tidy", recount_and_trim, disk);
	struct timespec until;

	if (ret)
		return err_set(err, ret, "cannot start a thread");
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += TRIM_WAIT_SECONDS;
	disk->must_join_trim_thread = pthread_timedjoin_np(disk->trim_thread, NULL, &until);
	return 0;
}

static void check_cache_dir(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	cache_dir_remove_temp_files(disk->accounting.dir_fd);
	shards_mark_stale(disk);
	kept_dir_recount(disk);
}

/*
 * Check that files can be created, and bring the accounting up to date. A full disk is no reason to
 * refuse the mount, because the cache itself may be what fills it.
 */
static int prepare_cache_dir(struct disk *disk, struct err *err)
{
	struct io_file probe = IO_NO_FILE;
	int ret = disk_create_file(disk, &probe);

	io_file_close(&probe);
	if (ret && !io_is_full(ret))
		return err_set(err, ret, "cannot create a file: %s", strerror(-ret));
	check_cache_dir(disk);
	measure_filesystem(disk);
	return start_trim_thread(disk, err);
}

int disk_open(const struct disk_config *config, struct pool *pool, struct disk **out,
	      struct err *err)
{
	struct disk *disk = calloc(1, sizeof(*disk));
	int ret;

	if (!disk)
		return err_nomem(err);
	disk->config = *config;
	disk->size_limit = config->size;
	disk->alloc_unit = UNIT_MIN;
	ASSUME_LOCKED(&disk->accounting.lock);
	disk->epoch_fd = -1;
	random_bytes(&disk->random_state, sizeof(disk->random_state));
	ret = accounting_open(&disk->accounting, config->dir, err);
	if (ret)
		goto err_free;
	if (!config->dir)
		measure_filesystem(disk);
	else if ((ret = prepare_cache_dir(disk, err)))
		goto err_ledger;
	if (config->no_uring)
		err_format(&disk->no_ring_reason, "turned off by io_uring=off");
	else
		uring_queue_open(pool, &disk->ring, &disk->no_ring_reason);
	pthread_mutex_init(&disk->spill_files_lock.mutex, NULL);
	*out = disk;
	return 0;

err_ledger:
	accounting_close(&disk->accounting);
err_free:
	free(disk);
	return err_wrap(err, ret, "cache_dir %s", config->dir);
}

void disk_close(struct disk *disk)
{
	disk->closing = true;
	backing_files_stop(disk);
	if (disk->must_join_trim_thread)
		pthread_join(disk->trim_thread, NULL);
	pthread_mutex_destroy(&disk->spill_files_lock.mutex);
	uring_queue_close(disk->ring);
	accounting_close(&disk->accounting);
	free(disk);
}

int disk_open_sample_file(struct disk *disk)
{
	/* Taking this lock recreates the ledger file if it has been deleted. */
	ACCOUNTING_GUARD(&disk->accounting);
	int fd = openat(disk->accounting.dir_fd, LEDGER_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? err_negative(-errno) : fd;
}

const struct disk_config *disk_config(const struct disk *disk)
{
	return &disk->config;
}

void disk_status(struct disk *disk, struct disk_status *out)
{
	*out = (struct disk_status){
		.size = disk->size_limit,
		.used = disk->accounting.last_used,
		.spill_write_bytes = disk->spill_write_bytes,
		.spill_read_bytes = disk->spill_read_bytes,
		.cache_write_bytes = disk->cache_write_bytes,
		.cache_read_bytes = disk->cache_read_bytes,
		.damaged_blocks = disk->damaged_blocks,
		.evicted_blocks = disk->evicted_blocks,
		.direct = disk->supports_direct,
		.reason = disk->no_ring_reason,
	};
	if (disk->ring)
		uring_queue_status(disk->ring, out);
}
