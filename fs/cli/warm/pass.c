/*
 * A file is warmed as the object that the walk found, which needs no lookup. If the mount would not
 * say which object that is, or it has been replaced since, the file is opened by its path.
 */
#include "pass.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/workq.h"

#define LARGE_CHUNK MIB

enum {
	THREADS = 64,
	LARGE_CHUNKS_MAX = 16, /* at once, as each takes that much of the mount's memory */
	FILES_PENDING_MAX = 2 * THREADS,
};

LOCK_CLASS(pass_workers_lock);

struct pass_workers {
	struct workq *queue;
	sem_t large_chunks;
	pthread_cond_t file_finished;
	struct warm_pass *pass;

	/* The lock guards the count below, and the results, links and progress bar in *pass. */
	struct pass_workers_lock lock;
	unsigned files_pending GUARDED_BY(pass_workers_lock);
};

/* One worker's part in warming a file: it takes the file's next chunk until none is left. */
struct warm_task {
	struct work work;
	struct warm_file *file;
};

/*
 * A file that is being warmed. Its first task queues more tasks. The last task to finish frees this
 * structure.
 */
struct warm_file {
	struct pass_workers *workers;
	struct listed_file listed;
	int fd;		       /* -1 unless it has been opened by its path */
	_Atomic uint64_t next; /* the offset of the first chunk that no task has taken */
	uint64_t done GUARDED_BY(pass_workers_lock); /* its share of the pass's count */
	atomic_uint tasks_running;
	atomic_int error;
	atomic_bool is_link;
	struct warm_task tasks[LARGE_CHUNKS_MAX];
};

static void record_failure_locked(struct pass_workers *workers, const char *what, int error)
	REQUIRES(pass_workers_lock)
{
	struct warm_pass *pass = workers->pass;

	pass->failed = true;
	if (!pass->quiet) {
		progress_bar_hide(&pass->bar);
		log_error("\"%s\": %s", what, strerror(-error));
	}
}

static void record_chunk(struct warm_file *file, uint64_t bytes, bool missing)
{
	LOCK_GUARD(&file->workers->lock);
	struct warm_pass *pass = file->workers->pass;

	if (missing) {
		pass->missing += bytes;
		return;
	}
	file->done += bytes;
	pass->done += bytes;
	progress_bar_update(&pass->bar, pass->done);
}

static bool is_full(struct pass_workers *workers)
{
	LOCK_GUARD(&workers->lock);

	return workers->pass->full;
}

static void record_file(struct warm_file *file)
{
	struct pass_workers *workers = file->workers;
	struct warm_pass *pass = workers->pass;
	LOCK_GUARD(&workers->lock);

	if (file->error == -ENOSPC)
		pass->full = true;
	else if (file->error)
		record_failure_locked(workers, file->listed.path, file->error);
	if (file->is_link && pass->links)
		fields_add(pass->links, file->listed.path, "");
	else
		pass->files++;
	workers->files_pending--;
	pthread_cond_signal(&workers->file_finished);
}

static int send_chunk(struct warm_file *file, uint64_t offset)
{
	const struct warm_pass *pass = file->workers->pass;
	struct warm_object_args args = { .object = file->listed.object,
					 .step = { offset, pass->mode },
					 .is_link = file->listed.may_be_link && pass->links };

	if (file->fd >= 0)
		return ioctl(file->fd, WARM_IOCTL, &args.step) ? -errno : 0;
	/* An object that is not in the cache may have been replaced, and its successor fetched. */
	if (ioctl(pass->mount, WARM_OBJECT_IOCTL, &args))
		return errno == ENOENT ? -ESTALE : -errno;
	file->is_link |= args.is_link;
	return 0;
}

static int warm_chunk(struct warm_file *file, uint64_t offset)
{
	struct pass_workers *workers = file->workers;
	uint64_t len = MIN(FILE_WARM_STEP, file->listed.object.size - offset);
	int ret;

	if (len >= LARGE_CHUNK)
		TEMP_FAILURE_RETRY(sem_wait(&workers->large_chunks));
	ret = is_full(workers) ? -ENOSPC : send_chunk(file, offset);
	if (len >= LARGE_CHUNK)
		sem_post(&workers->large_chunks);
	if (ret && !(ret == -ENOENT && workers->pass->mode == FILE_WARM_CHECK))
		return ret;
	record_chunk(file, len, ret);
	return 0;
}

static void queue_task(struct warm_file *file, unsigned index, void (*run)(struct work *work))
{
	file->tasks[index] = (struct warm_task){ .work.run = run, .file = file };
	file->tasks_running++;
	workq_add(file->workers->queue, &file->tasks[index].work);
}

static void start_file(struct work *work);

static void start_again_by_path(struct warm_file *file)
{
	LOCK(&file->workers->lock);
	file->workers->pass->done -= file->done;
	file->done = 0;
	UNLOCK(&file->workers->lock);
	*file->listed.object.etag = '\0';
	file->next = 0;
	queue_task(file, 0, start_file);
}

/* An empty file has one chunk too, which shows whether it is a link. */
static void warm_chunks(struct work *work)
{
	struct warm_file *file = container_of(work, struct warm_task, work)->file;

	while (!file->error && !file->is_link) {
		uint64_t offset = atomic_fetch_add(&file->next, FILE_WARM_STEP);
		int ret;

		if (offset && offset >= file->listed.object.size)
			break;
		ret = warm_chunk(file, offset);
		if (ret)
			file->error = ret;
	}
	if (--file->tasks_running)
		return;
	if (file->error == -ESTALE && *file->listed.object.etag) {
		start_again_by_path(file);
		return;
	}
	if (file->fd >= 0)
		close(file->fd);
	record_file(file);
	free(file);
}

/* Only the size is needed, and an ordinary stat might ask the store for the rest. */
static int open_by_path(struct warm_file *file)
{
	struct statx st;

	file->fd = open(file->listed.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	file->is_link = file->fd < 0 && errno == ELOOP;
	if (file->is_link)
		return 0;
	if (file->fd < 0 ||
	    statx(file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &st))
		return -errno;
	file->listed.object.size = st.stx_size;
	return makedev(st.stx_dev_major, st.stx_dev_minor) == file->workers->pass->dev ? 0 : -EXDEV;
}

static void start_file(struct work *work)
{
	struct warm_file *file = container_of(work, struct warm_task, work)->file;

	file->error = *file->listed.object.etag ? 0 : open_by_path(file);
	for (unsigned i = 1; i < LARGE_CHUNKS_MAX && i * FILE_WARM_STEP < file->listed.object.size;
	     i++)
		queue_task(file, i, warm_chunks);
	warm_chunks(work);
}

/* Wait until another file may start, and count it. Return: false if the cache is full. */
static bool admit_file(struct pass_workers *workers)
{
	LOCK_GUARD(&workers->lock);

	while (workers->files_pending >= FILES_PENDING_MAX)
		pthread_cond_wait(&workers->file_finished, &workers->lock.mutex);
	workers->files_pending += !workers->pass->full;
	return !workers->pass->full;
}

static int queue_files(struct pass_workers *workers, struct file_list *list)
{
	for (;;) {
		struct warm_file *file = calloc(1, sizeof(*file));
		int ret = file ? file_list_next(list, &file->listed) : -ENOMEM;

		if (ret || !admit_file(workers)) {
			free(file);
			return ret == -ENOENT ? 0 : ret;
		}
		file->workers = workers;
		file->fd = -1;
		queue_task(file, 0, start_file);
	}
}

static void finish_pass(struct pass_workers *workers, int error)
{
	LOCK_GUARD(&workers->lock);

	while (workers->files_pending)
		pthread_cond_wait(&workers->file_finished, &workers->lock.mutex);
	if (error)
		record_failure_locked(workers, "the list of files", error);
	progress_bar_hide(&workers->pass->bar);
}

void warm_pass_run(struct warm_pass *pass, struct file_list *list, off_t start)
{
	struct pass_workers workers = {
		.lock.mutex = PTHREAD_MUTEX_INITIALIZER,
		.file_finished = PTHREAD_COND_INITIALIZER,
		.pass = pass,
	};
	int ret = file_list_seek(list, start) ?: workq_create("warm", THREADS, &workers.queue);

	sem_init(&workers.large_chunks, 0, LARGE_CHUNKS_MAX);
	progress_bar_update(&pass->bar, pass->done);
	/*
	 * Wait for every file before destroying the queue. A queue that is being destroyed starts
	 * no new threads, so the last file's chunks might not run in parallel.
	 */
	finish_pass(&workers, ret ?: queue_files(&workers, list));
	if (!ret)
		workq_destroy(workers.queue);
	sem_destroy(&workers.large_chunks);
}
