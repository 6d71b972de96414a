/* Opening and closing the tier, and learning what its filesystem can do. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "block_shards.h"
#include "io_uring_queue.h"
#include "kept_writer.h"
#include "space_limit.h"

#define DEFAULT_TMPDIR "/var/tmp" /* /tmp is often memory */
#define UNIT_MIN (4 * KIB)
#define UNIT_MAX (64 * KIB) /* network filesystems give their transfer size instead */
#define TIDY_WAIT_SECONDS 1
#define TIDY_PAUSE_US 100
#define QUIET_TIME (60 * SEC)

const char *disk_place(const struct disk_config *config)
{
	const char *tmpdir = getenv("TMPDIR");

	return config->dir ?: tmpdir && *tmpdir ? tmpdir : DEFAULT_TMPDIR;
}

bool disk_may_complain(_Atomic int64_t *quiet_until)
{
	return clock_claim_turn(quiet_until, QUIET_TIME);
}

/* What the tier holds already counts as free, or the default would shrink with every mount. */
static void measure(struct disk *disk)
{
	struct statvfs fs;

	if (statvfs(disk_place(&disk->config), &fs))
		return;
	disk->unit = (uint64_t)1 << log2_ceil(MIN(MAX(fs.f_frsize, UNIT_MIN), UNIT_MAX));
	if (!disk->config.size)
		disk->size = ((uint64_t)fs.f_bavail * fs.f_frsize + disk->accounting.last_used) / 2;
}

static int create_in(struct disk *disk, int dir, struct io_file *out)
{
	struct temp_file temp;
	int ret = temp_file_create(dir, &temp);

	if (ret)
		return ret;
	if (io_file_add_direct(&temp.file))
		disk->direct = true;
	temp_file_unlink(dir, &temp);
	*out = temp.file;
	return 0;
}

int disk_create_file(struct disk *disk, struct io_file *out)
{
	int ret, dir;

	if (disk->config.dir) {
		ACCOUNTING_GUARD(&disk->accounting); /* which makes a deleted directory again */

		return create_in(disk, disk->accounting.home, out);
	}
	dir = open(disk_place(&disk->config), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return -errno;
	if (!disk->accounting.last_used)
		measure(disk);
	ret = create_in(disk, dir, out);
	close(dir);
	return ret;
}

static bool recount_step(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	return !shards_recount(disk);
}

/* The pause lets others have the ledger, whose locks are not fair. */
static void repeat(struct disk *disk, bool (*step)(struct disk *disk))
{
	while (!disk->closing && step(disk))
		usleep(TIDY_PAUSE_US);
}

static void *tidy(void *arg)
{
	struct disk *disk = arg;

	repeat(disk, recount_step);
	measure(disk);
	repeat(disk, space_trim_step);
	return NULL;
}

/* Counting or shrinking a huge cache takes long, and then goes on behind the mount's back. */
static int start_tidying(struct disk *disk, struct err *err)
{
	int ret = thread_start(&disk->tidier, "tidy", tidy, disk);
	struct timespec until;

	if (ret)
		return err_set(err, ret, "cannot start a thread");
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += TIDY_WAIT_SECONDS;
	disk->has_tidier = pthread_timedjoin_np(disk->tidier, NULL, &until);
	return 0;
}

static void audit(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	cache_dir_remove_temp_files(disk->accounting.home);
	shards_audit(disk);
	kept_dir_recount(disk);
}

/* A full disk is no reason to refuse the mount: the cache may be what fills it. */
static int move_in(struct disk *disk, struct err *err)
{
	struct io_file probe = IO_NO_FILE;
	int ret = disk_create_file(disk, &probe);

	io_file_close(&probe);
	if (ret && !io_is_full(ret))
		return err_set(err, ret, "cannot create a file: %s", strerror(-ret));
	audit(disk);
	measure(disk);
	return start_tidying(disk, err);
}

int disk_open(const struct disk_config *config, struct pool *pool, struct disk **out,
	      struct err *err)
{
	struct disk *disk = calloc(1, sizeof(*disk));
	int ret;

	if (!disk)
		return err_nomem(err);
	disk->config = *config;
	disk->size = config->size;
	disk->unit = UNIT_MIN;
	random_bytes(&disk->seed, sizeof(disk->seed));
	ret = accounting_open(&disk->accounting, config->dir, err);
	if (ret)
		goto err_free;
	if (!config->dir)
		measure(disk);
	else if ((ret = move_in(disk, err)))
		goto err_ledger;
	if (config->no_uring)
		err_format(&disk->no_ring, "turned off by io_uring=off");
	else
		uring_queue_open(pool, &disk->ring, &disk->no_ring);
	pthread_mutex_init(&disk->spill_files_lock, NULL);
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
	if (disk->has_tidier)
		pthread_join(disk->tidier, NULL);
	pthread_mutex_destroy(&disk->spill_files_lock);
	uring_queue_close(disk->ring);
	accounting_close(&disk->accounting);
	free(disk);
}

const struct disk_config *disk_config(const struct disk *disk)
{
	return &disk->config;
}

void disk_status(struct disk *disk, struct disk_status *out)
{
	*out = (struct disk_status){
		.size = disk->size,
		.used = disk->accounting.last_used,
		.spill_write_bytes = disk->spill_write_bytes,
		.spill_read_bytes = disk->spill_read_bytes,
		.cache_write_bytes = disk->cache_write_bytes,
		.cache_read_bytes = disk->cache_read_bytes,
		.damaged_blocks = disk->damaged_blocks,
		.evicted_blocks = disk->evicted_blocks,
		.direct = disk->direct,
		.reason = disk->no_ring,
	};
	if (disk->ring)
		uring_queue_status(disk->ring, out);
}
