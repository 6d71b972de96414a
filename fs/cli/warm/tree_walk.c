/* The calling thread reads the directories. Worker threads open the files and send the ioctls. */
#include "tree_walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "base/workq.h"
#include "cache/file.h"
#include "control/ioctl.h"

enum {
	THREADS = 16,
	FILES_PENDING_MAX = 2 * THREADS, /* how far the walk may get ahead of the workers */
};

LOCK_CLASS(walk_workers_lock);

struct walk_workers {
	dev_t dev;
	struct workq *queue;
	pthread_cond_t file_finished;
	struct tree_walk *walk;

	/* The lock guards the count below, and the results and progress bar in *walk. */
	struct walk_workers_lock lock;
	unsigned files_pending GUARDED_BY(walk_workers_lock);
};

/* One worker's part in warming a file: it takes the file's next chunk until none is left. */
struct warm_task {
	struct work work;
	struct warm_file *file;
};

/*
 * A file that is being warmed. Its first task opens it and queues more tasks. The last task to
 * finish frees this structure.
 */
struct warm_file {
	struct walk_workers *workers;
	int fd;
	uint64_t size;
	_Atomic uint64_t next; /* the offset of the first chunk that no task has taken */
	atomic_uint tasks_running;
	atomic_int error;
	struct warm_task tasks[THREADS];
	char path[];
};

static void record_failure(struct walk_workers *workers, const char *path, int error)
{
	LOCK_GUARD(&workers->lock);
	struct tree_walk *walk = workers->walk;

	if (error == -ENOSPC) {
		walk->full = true;
		return;
	}
	walk->failed = true;
	if (!walk->quiet) {
		progress_bar_hide(&walk->bar);
		log_error("\"%s\": %s", path, strerror(-error));
	}
}

static void record_bytes(struct walk_workers *workers, uint64_t *count, uint64_t bytes)
{
	LOCK_GUARD(&workers->lock);

	*count += bytes;
	progress_bar_update(&workers->walk->bar, workers->walk->done);
}

static bool is_full(struct walk_workers *workers)
{
	LOCK_GUARD(&workers->lock);

	return workers->walk->full;
}

/* Wait until fewer than @limit files are pending. Return: false if the cache is full. */
static bool await_files(struct walk_workers *workers, unsigned limit)
{
	LOCK_GUARD(&workers->lock);

	while (workers->files_pending >= limit)
		pthread_cond_wait(&workers->file_finished, &workers->lock.mutex);
	return !workers->walk->full;
}

static void count_file(struct walk_workers *workers, int change)
{
	LOCK_GUARD(&workers->lock);

	workers->files_pending += change;
	pthread_cond_signal(&workers->file_finished);
}

static void finish_file(struct warm_file *file)
{
	struct walk_workers *workers = file->workers;

	if (file->error)
		record_failure(workers, file->path, file->error);
	if (file->fd >= 0)
		close(file->fd);
	free(file);
	count_file(workers, -1);
}

static int warm_chunk(struct warm_file *file, uint64_t offset)
{
	struct tree_walk *walk = file->workers->walk;
	bool checking = walk->action == WALK_CHECK;
	struct warm_args args = { offset, checking ? FILE_WARM_CHECK : FILE_WARM_FETCH };
	int ret = ioctl(file->fd, WARM_IOCTL, &args) ? -errno : 0;

	if (ret && !(checking && ret == -ENOENT))
		return ret;
	record_bytes(file->workers, ret ? &walk->missing : &walk->done,
		     MIN(FILE_WARM_STEP, file->size - offset));
	return 0;
}

static void warm_chunks(struct work *work)
{
	struct warm_file *file = container_of(work, struct warm_task, work)->file;

	while (!file->error && !is_full(file->workers)) {
		uint64_t offset = atomic_fetch_add(&file->next, FILE_WARM_STEP);
		int ret;

		if (offset >= file->size)
			break;
		ret = warm_chunk(file, offset);
		if (ret)
			file->error = ret;
	}
	if (--file->tasks_running == 0)
		finish_file(file);
}

static bool is_our_file(const struct walk_workers *workers, const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_dev == workers->dev;
}

/*
 * Open the file and set @file->size. For WALK_MEASURE, only add the file's size to the total.
 * @file->size stays 0 if there is nothing to fetch or check. A file that is mounted from another
 * filesystem is never opened.
 */
static int prepare(struct warm_file *file)
{
	struct walk_workers *workers = file->workers;
	struct stat st;

	if (lstat(file->path, &st))
		return -errno;
	if (!is_our_file(workers, &st))
		return 0;
	if (workers->walk->action == WALK_MEASURE) {
		record_bytes(workers, &workers->walk->done, st.st_size);
		return 0;
	}
	file->fd = open(file->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &st))
		return -errno;
	file->size = is_our_file(workers, &st) ? st.st_size : 0;
	return 0;
}

static void queue_task(struct warm_file *file, unsigned index, void (*run)(struct work *work))
{
	file->tasks[index] = (struct warm_task){ .work.run = run, .file = file };
	file->tasks_running++;
	workq_add(file->workers->queue, &file->tasks[index].work);
}

static void start_file(struct work *work)
{
	struct warm_file *file = container_of(work, struct warm_task, work)->file;

	file->error = prepare(file);
	for (unsigned i = 1; i < THREADS && i * FILE_WARM_STEP < file->size; i++)
		queue_task(file, i, warm_chunks);
	warm_chunks(work);
}

static void queue_file(struct walk_workers *workers, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct warm_file *file = calloc(1, sizeof(*file) + path_size);

	if (!file) {
		record_failure(workers, path, -ENOMEM);
		return;
	}
	file->workers = workers;
	file->fd = -1;
	memcpy(file->path, path, path_size);
	count_file(workers, 1);
	queue_task(file, 0, start_file);
}

static void walk_dir(struct walk_workers *workers, struct strbuf *path);

/*
 * Regular files are not stat'ed here but by the workers, because each stat may need a request to
 * the store.
 */
static void walk_entry(struct walk_workers *workers, struct strbuf *path, unsigned char type)
{
	struct stat st;

	if (type != DT_REG && lstat(path->data, &st))
		record_failure(workers, path->data, -errno);
	else if (type == DT_REG || S_ISREG(st.st_mode))
		queue_file(workers, path->data);
	else if (S_ISDIR(st.st_mode) && st.st_dev == workers->dev)
		walk_dir(workers, path);
}

static int walk_entries(struct walk_workers *workers, struct strbuf *path, DIR *dir)
{
	const char *slash = path->data[path->len - 1] == '/' ? "" : "/";
	size_t len = path->len;

	while (await_files(workers, FILES_PENDING_MAX)) {
		struct dirent *entry;

		errno = 0;
		entry = readdir(dir);
		if (!entry)
			return -errno;
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		strbuf_printf(path, "%s%s", slash, entry->d_name);
		if (strbuf_error(path))
			return -ENOMEM;
		walk_entry(workers, path, entry->d_type);
		strbuf_truncate(path, len);
	}
	return 0;
}

static void walk_dir(struct walk_workers *workers, struct strbuf *path)
{
	DIR *dir = opendir(path->data);
	int ret = dir ? walk_entries(workers, path, dir) : -errno;

	if (dir)
		closedir(dir);
	if (ret)
		record_failure(workers, strbuf_str(path), ret);
}

static void walk_path(struct walk_workers *workers, const struct warm_path *start)
{
	struct strbuf path = { 0 };

	strbuf_puts(&path, start->path);
	if (strbuf_error(&path))
		record_failure(workers, start->path, -ENOMEM);
	else
		walk_entry(workers, &path, start->is_dir ? DT_DIR : DT_REG);
	strbuf_free(&path);
}

void tree_walk_run(struct tree_walk *walk, const struct warm_paths *paths)
{
	struct walk_workers workers = {
		.dev = paths->items->dev,
		.lock.mutex = PTHREAD_MUTEX_INITIALIZER,
		.file_finished = PTHREAD_COND_INITIALIZER,
		.walk = walk,
	};
	int ret = workq_create("warm", THREADS, &workers.queue);

	if (ret) {
		record_failure(&workers, paths->items->path, ret);
		return;
	}
	progress_bar_update(&walk->bar, 0);
	for (size_t i = 0; i < paths->count && await_files(&workers, FILES_PENDING_MAX); i++)
		walk_path(&workers, &paths->items[i]);
	/*
	 * Wait for every file before destroying the queue. A queue that is being destroyed starts
	 * no new threads, so the last file's chunks might not run in parallel.
	 */
	await_files(&workers, 1);
	workq_destroy(workers.queue);
	progress_bar_hide(&walk->bar);
}
