#include "tree_walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/workq.h"

enum {
	THREADS = 32,
	QUEUED_FILES_MAX = 1024, /* beyond this, a directory's reader examines its files itself */
};

LOCK_CLASS(walk_workers_lock);

struct walk_workers {
	struct workq *queue;
	pthread_cond_t finished;

	/* The lock guards the rest, and all in *walk but its device. */
	struct walk_workers_lock lock;
	struct tree_walk *walk;
	struct progress_bar bar GUARDED_BY(walk_workers_lock);
	size_t pending GUARDED_BY(walk_workers_lock);
};

typedef void walk_step(struct walk_workers *workers, const char *path, bool from_listing);

struct walk_task {
	struct work work;
	struct walk_workers *workers;
	walk_step *step;
	bool from_listing; /* the path is an entry of a directory that is being walked */
	char path[];
};

static void record_failure(struct walk_workers *workers, const char *path, int error)
{
	LOCK_GUARD(&workers->lock);

	workers->walk->failed = true;
	progress_bar_hide(&workers->bar);
	log_error("\"%s\": %s", path, strerror(-error));
}

static void skip_link(struct walk_workers *workers, const char *path, const char *why)
{
	LOCK_GUARD(&workers->lock);

	workers->walk->skipped_links = true;
	progress_bar_hide(&workers->bar);
	log_warn("skipping the link \"%s\": %s", path, why);
}

static size_t count_tasks(struct walk_workers *workers, int change)
{
	LOCK_GUARD(&workers->lock);

	workers->pending += change;
	if (!workers->pending)
		pthread_cond_signal(&workers->finished);
	return workers->pending;
}

static void run_task(struct work *work)
{
	struct walk_task *task = container_of(work, struct walk_task, work);

	task->step(task->workers, task->path, task->from_listing);
	count_tasks(task->workers, -1);
	free(task);
}

static void queue_step(struct walk_workers *workers, walk_step *step, const char *path,
		       bool from_listing)
{
	struct walk_task *task = malloc(sizeof(*task) + strlen(path) + 1);

	if (!task) {
		record_failure(workers, path, -ENOMEM);
		return;
	}
	*task = (struct walk_task){ { .run = run_task }, workers, step, from_listing };
	stpcpy(task->path, path);
	count_tasks(workers, 1);
	workq_add(workers->queue, &task->work);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool was_seen_locked(struct walk_workers *workers, const char *path)
	REQUIRES(walk_workers_lock)
{
	return tfind(path, &workers->walk->seen, compare_paths);
}

/* Return: whether @path is new. */
static bool mark_seen_locked(struct walk_workers *workers, const char *path)
	REQUIRES(walk_workers_lock)
{
	char *copy;

	if (was_seen_locked(workers, path))
		return false;
	copy = strdup(path);
	if (copy && tsearch(copy, &workers->walk->seen, compare_paths))
		return true;
	free(copy);
	workers->walk->list_error = -ENOMEM;
	return false;
}

/*
 * A file can be reached both by itself and through its directory, in either order. Only files of
 * the first kind are remembered: the directory stands for all the others.
 */
static void add_file(struct walk_workers *workers, const struct listed_file *file,
		     const char *unlisted_dir)
{
	LOCK_GUARD(&workers->lock);
	struct tree_walk *walk = workers->walk;

	if (unlisted_dir ? was_seen_locked(workers, unlisted_dir) ||
				   !mark_seen_locked(workers, file->path)
			 : was_seen_locked(workers, file->path))
		return;
	walk->list_error = walk->list_error ?: file_list_add(&walk->files, file);
	walk->bytes += file->object.size;
	progress_bar_update(&workers->bar, walk->bytes);
}

/* Return: whether the mount has said which object the entry @name of the directory @dir is. */
static bool describe(int dir, const char *name, struct warm_object *out)
{
	struct describe_args args = { 0 };

	snprintf(args.name, sizeof(args.name), "%s", name);
	if (ioctl(dir, DESCRIBE_IOCTL, &args))
		return false;
	*out = args.object;
	return true;
}

static dev_t device_of(const struct statx *st)
{
	return makedev(st->stx_dev_major, st->stx_dev_minor);
}

/* A lookup gives the type and the size. An ordinary stat may need a request for the rest. */
static int quick_stat(int dir, const char *path, struct statx *out)
{
	int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;

	return statx(dir, path, flags, STATX_TYPE | STATX_SIZE, out) ? err_negative(-errno) : 0;
}

/* The directory is on another filesystem if the file is a bind mount. */
static void add_examined_file(struct walk_workers *workers, const char *path, uint64_t size,
			      bool from_listing)
{
	struct listed_file file = { .object.size = size };
	char copy[PATH_MAX], *dir_path;
	struct statx st;
	int dir;

	stpcpy(file.path, path);
	stpcpy(copy, path);
	dir_path = dirname(copy);
	dir = open(dir_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir >= 0) {
		if (!quick_stat(dir, "", &st) && device_of(&st) == workers->walk->dev)
			describe(dir, strrchr(path, '/') + 1, &file.object);
		close(dir);
	}
	add_file(workers, &file, from_listing ? NULL : dir_path);
}

static walk_step walk_dir;

/* A link that leads nowhere has no data to fetch, so it is no failure. */
static bool resolve_link(struct walk_workers *workers, const char *path, char real[PATH_MAX],
			 struct statx *st)
{
	int ret = realpath(path, real) ? quick_stat(AT_FDCWD, real, st) : err_negative(-errno);

	if (ret == -ENOENT || ret == -ENOTDIR || ret == -ELOOP || ret == -EACCES)
		skip_link(workers, path, strerror(-ret));
	else if (ret)
		record_failure(workers, path, ret);
	else if (device_of(st) != workers->walk->dev)
		skip_link(workers, path, "it leads out of the mount");
	else
		return true;
	return false;
}

static void examine(struct walk_workers *workers, const char *path, bool from_listing)
{
	char real[PATH_MAX];
	struct statx st;
	int ret = quick_stat(AT_FDCWD, path, &st);

	if (ret) {
		record_failure(workers, path, ret);
		return;
	}
	if (S_ISLNK(st.stx_mode)) {
		if (!resolve_link(workers, path, real, &st))
			return;
		path = real;
		from_listing = false;
	}
	if (device_of(&st) != workers->walk->dev)
		return;
	if (S_ISDIR(st.stx_mode))
		queue_step(workers, walk_dir, path, from_listing);
	else if (S_ISREG(st.stx_mode))
		add_examined_file(workers, path, st.stx_size, from_listing);
}

static void walk_entry(struct walk_workers *workers, int dir, const char *dir_path,
		       const struct dirent64 *entry)
{
	struct listed_file file;

	file.may_be_link = entry->d_type == DT_UNKNOWN;
	if (snprintf(file.path, sizeof(file.path), "%s/%s", dir_path[1] ? dir_path : "",
		     entry->d_name) >= PATH_MAX)
		record_failure(workers, dir_path, -ENAMETOOLONG);
	else if ((entry->d_type == DT_REG || file.may_be_link) &&
		 describe(dir, entry->d_name, &file.object))
		add_file(workers, &file, NULL);
	else if (count_tasks(workers, 0) < QUEUED_FILES_MAX)
		queue_step(workers, examine, file.path, true);
	else
		examine(workers, file.path, true);
}

static bool is_new_dir(struct walk_workers *workers, const char *path)
{
	LOCK_GUARD(&workers->lock);

	return !workers->walk->list_error && mark_seen_locked(workers, path);
}

static int walk_entries(struct walk_workers *workers, int dir, const char *path)
{
	_Alignas(struct dirent64) char buf[32 * KIB];
	const struct dirent64 *entry;
	ssize_t len;

	while ((len = getdents64(dir, buf, sizeof(buf))) > 0) {
		for (ssize_t at = 0; at < len; at += entry->d_reclen) {
			entry = (const struct dirent64 *)(buf + at);
			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				walk_entry(workers, dir, path, entry);
		}
	}
	return len ? -errno : 0;
}

/* opendir(3) would stat the directory, which costs a request for its marker. */
static void walk_dir(struct walk_workers *workers, const char *path, bool from_listing)
{
	int ret, dir;

	if (!is_new_dir(workers, path))
		return;
	dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	ret = dir < 0 ? -errno : walk_entries(workers, dir, path);
	if (dir >= 0)
		close(dir);
	if (ret)
		record_failure(workers, path, ret);
}

static void await_tasks(struct walk_workers *workers)
{
	LOCK_GUARD(&workers->lock);

	while (workers->pending)
		pthread_cond_wait(&workers->finished, &workers->lock.mutex);
	progress_bar_hide(&workers->bar);
}

void tree_walk_run(struct tree_walk *walk, const struct fields *paths)
{
	struct walk_workers workers = {
		.finished = PTHREAD_COND_INITIALIZER,
		.lock.mutex = PTHREAD_MUTEX_INITIALIZER,
		.walk = walk,
		.bar.label = "counting",
	};

	if (!walk->list_error)
		walk->list_error =
			fields_error(paths) ?: workq_create("walk", THREADS, &workers.queue);
	if (walk->list_error)
		return;
	for (size_t i = 0; i < paths->count; i++)
		queue_step(&workers, examine, paths->items[i].name, false);
	await_tasks(&workers);
	workq_destroy(workers.queue);
}

int tree_walk_init(struct tree_walk *walk, dev_t dev)
{
	*walk = (struct tree_walk){ .dev = dev };
	return file_list_open(&walk->files);
}

void tree_walk_fini(struct tree_walk *walk)
{
	file_list_close(&walk->files);
	tdestroy(walk->seen, free);
}
