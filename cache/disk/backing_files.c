#include "backing_files.h"

#include <stdlib.h>
#include <unistd.h>

#include "backing_jobs.h"
#include "base/event.h"
#include "base/hash.h"
#include "base/thread.h"
#include "eviction.h"
#include "space_limit.h"
#include "verify_epoch.h"
#include "whole_file.h"

/* Background jobs run only once no block has been written for this long. */
#define QUIET_TIME (20 * MSEC)
#define DELETION_CHECK_PERIOD SEC

LOCK_CLASS(backing_files_lock);

struct backing_file {
	struct backing_files *files;
	int fd;
	struct stat st;					  /* as sealed */
	uint64_t reserved GUARDED_BY(backing_files_lock); /* not 0 if it has been deleted */
	struct backing_file *prev, *next;
};

struct backing_files {
	struct disk *disk;
	struct backing_jobs jobs;
	pthread_t thread;
	struct event wake; /* a job or an open file has been added, or the disk cache is closing */
	unsigned open_max;

	/* Take this lock before the accounting lock. */
	struct backing_files_lock lock;
	struct backing_file *open GUARDED_BY(backing_files_lock);
	/* These two are changed only under the lock. */
	atomic_uint open_count;
	_Atomic uint64_t open_bytes;
};

/*
 * A user, or a mount that knows no whole files, may delete one that is open. It has then left the
 * ledger but still takes its space, so that space is reserved until the file is closed.
 */
static void reserve_for_deleted(struct backing_files *files)
{
	LOCK_GUARD(&files->lock);
	bool has_reserved = false;

	for (struct backing_file *file = files->open; file; file = file->next) {
		struct stat st;

		if (!file->reserved && !fstat(file->fd, &st) && !st.st_nlink &&
		    !space_reserve(files->disk, RESERVE_NEW_BLOCKS, file->st.st_size))
			file->reserved = file->st.st_size;
		has_reserved |= file->reserved != 0;
	}
	if (has_reserved) {
		/*
		 * Reservations are locks on the ledger file, which may have been deleted as well.
		 * Taking the accounting lock creates a new ledger file and locks them there.
		 */
		ACCOUNTING_GUARD(&files->disk->accounting);
	}
}

/* Return: when to call this again, or FOREVER if there is no job. */
static int64_t run_a_step(struct backing_files *files)
{
	struct disk *disk = files->disk;
	int64_t quiet_at =
		(disk->block_writers ? clock_now() : disk->block_written_at) + QUIET_TIME;

	if (quiet_at > clock_now())
		return quiet_at;
	return backing_jobs_step(&files->jobs) ? 0 : FOREVER;
}

static void *run_background(void *arg)
{
	struct backing_files *files = arg;
	int64_t check_at = 0;

	for (uint64_t seen; seen = event_count(&files->wake), !files->disk->closing;) {
		int64_t step_at = run_a_step(files);

		if (clock_now() >= check_at) {
			reserve_for_deleted(files);
			check_at = clock_now() + DELETION_CHECK_PERIOD;
		}
		if (step_at)
			event_wait(&files->wake, seen,
				   MIN(step_at, files->open_count ? check_at : FOREVER));
	}
	return NULL;
}

static void destroy(struct backing_files *files)
{
	backing_jobs_fini(&files->jobs);
	event_fini(&files->wake);
	pthread_mutex_destroy(&files->lock.mutex);
	free(files);
}

int backing_files_start(struct disk *disk, struct err *err)
{
	struct backing_files *files = calloc(1, sizeof(*files));
	int ret;

	if (!files)
		return err_nomem(err);
	files->disk = disk;
	files->open_max = sysconf(_SC_OPEN_MAX) / 4;
	backing_jobs_init(&files->jobs, disk);
	event_init(&files->wake);
	pthread_mutex_init(&files->lock.mutex, NULL);
	ret = thread_start(&files->thread, "disk-verify", run_background, files);
	if (ret) {
		destroy(files);
		return err_set(err, ret, "cannot start a thread");
	}
	disk->backing_files = files;
	return 0;
}

void backing_files_stop(struct disk *disk)
{
	struct backing_files *files = disk->backing_files;

	if (!files)
		return;
	event_signal(&files->wake);
	pthread_join(files->thread, NULL);
	verify_epoch_leave(disk);
	disk->backing_files = NULL;
	destroy(files);
}

static bool has_room(const struct backing_files *files, uint64_t size)
{
	return files->open_count < files->open_max &&
	       files->open_bytes + size <= whole_file_limit(files->disk);
}

/* Take over the data file of @whole. */
static int lend(struct backing_files *files, struct whole_file *whole, struct backing_file **out)
{
	LOCK_GUARD(&files->lock);
	struct backing_file *file;

	if (!has_room(files, whole->object_size))
		return -ENOSPC;
	file = malloc(sizeof(*file));
	if (!file)
		return -ENOMEM;
	*file = (struct backing_file){ .files = files, .fd = whole->io.fd, .st = whole->data.st };
	whole->io.fd = -1;
	DL_APPEND(files->open, file);
	files->open_count++;
	files->open_bytes += file->st.st_size;
	*out = file;
	return 0;
}

int backing_file_open(struct disk *disk, struct block_cache_key key, struct backing_file **out)
{
	struct backing_files *files = disk->backing_files;
	struct whole_file whole;
	int ret = -ENOENT;

	if (!files || !whole_file_is_wanted(disk, key.object) || !has_room(files, key.object->size))
		return -ENOENT;
	if (!whole_file_open_sealed(&whole, disk, key)) {
		backing_jobs_hurry(&files->jobs, key);
		whole_file_open_sealed(&whole, disk, key);
	}
	if (whole.io.fd >= 0) {
		eviction_record_hit(whole.index_fd, &whole.index.st);
		ret = lend(files, &whole, out);
	}
	whole_file_close(&whole);
	event_signal(&files->wake);
	return ret;
}

int backing_file_fd(const struct backing_file *file)
{
	return file->fd;
}

/* Deleting a file changes its ctime too, but harms no reader. */
bool backing_file_has_changed(const struct backing_file *file)
{
	struct stat now;

	if (fstat(file->fd, &now) || now.st_size != file->st.st_size)
		return true;
	return now.st_nlink ? file_time_ns(now.st_ctim) != file_time_ns(file->st.st_ctim)
			    : file_time_ns(now.st_mtim) != file_time_ns(file->st.st_mtim);
}

void backing_file_close(struct backing_file *file)
{
	struct backing_files *files = file->files;
	uint64_t reserved;

	LOCK(&files->lock);
	DL_DELETE(files->open, file);
	files->open_count--;
	files->open_bytes -= file->st.st_size;
	reserved = file->reserved;
	UNLOCK(&files->lock);
	close(file->fd);
	space_unreserve(files->disk, RESERVE_NEW_BLOCKS, reserved);
	free(file);
}

void backing_file_prepare_later(struct disk *disk, struct block_cache_key key)
{
	struct backing_files *files = disk->backing_files;

	if (!files || !whole_file_is_wanted(disk, key.object))
		return;
	backing_jobs_add(&files->jobs, key);
	event_signal(&files->wake);
}

void backing_file_prepare_share(struct disk *disk, struct block_cache_key key, struct range range)
{
	struct backing_files *files = disk->backing_files;

	if (!files || !whole_file_is_wanted(disk, key.object))
		return;
	backing_jobs_do_share(&files->jobs, key, range);
	event_signal(&files->wake);
}
