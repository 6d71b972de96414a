/* The caller's thread walks the trees. A crew of others opens the files and asks the daemon. */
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
	JOBS_MAX = 2 * THREADS, /* how far the walk may get ahead */
};

struct crew {
	dev_t dev;
	struct workq *queue;

	pthread_mutex_t lock; /* guards the rest, and what the pass holds */
	pthread_cond_t job_ended;
	unsigned jobs;
	struct pass *pass;
};

/* One thread's share in a job: it takes the next step until none is left. */
struct hand {
	struct work work;
	struct job *job;
};

/* One file. The first hand opens it and calls the others, and the last to finish frees it. */
struct job {
	struct crew *crew;
	int fd;
	uint64_t size;
	_Atomic uint64_t next; /* the offset of a step that nobody has taken */
	atomic_uint hands_busy;
	atomic_int error;
	struct hand hands[THREADS];
	char path[];
};

static void note_failure(struct crew *crew, const char *path, int error)
{
	LOCK_GUARD(&crew->lock);
	struct pass *pass = crew->pass;

	if (error == -ENOSPC) {
		pass->full = true;
		return;
	}
	pass->failed = true;
	if (!pass->quiet) {
		bar_hide(&pass->bar);
		log_error("\"%s\": %s", path, strerror(-error));
	}
}

static void note_bytes(struct crew *crew, uint64_t *count, uint64_t bytes)
{
	LOCK_GUARD(&crew->lock);

	*count += bytes;
	bar_show(&crew->pass->bar, crew->pass->done);
}

static bool is_full(struct crew *crew)
{
	LOCK_GUARD(&crew->lock);

	return crew->pass->full;
}

/* Wait until fewer than @limit jobs are left. Return: whether the pass is to go on. */
static bool await_jobs(struct crew *crew, unsigned limit)
{
	LOCK_GUARD(&crew->lock);

	while (crew->jobs >= limit)
		pthread_cond_wait(&crew->job_ended, &crew->lock);
	return !crew->pass->full;
}

static void count_job(struct crew *crew, int change)
{
	LOCK_GUARD(&crew->lock);

	crew->jobs += change;
	pthread_cond_signal(&crew->job_ended);
}

static void end_job(struct job *job)
{
	struct crew *crew = job->crew;

	if (job->error)
		note_failure(crew, job->path, job->error);
	if (job->fd >= 0)
		close(job->fd);
	free(job);
	count_job(crew, -1);
}

static int take_step(struct job *job, uint64_t offset)
{
	struct pass *pass = job->crew->pass;
	bool checking = pass->kind == PASS_CHECK;
	struct warm_step step = { offset, checking ? FILE_WARM_CHECK : FILE_WARM_FETCH };
	int ret = ioctl(job->fd, WARM_IOCTL, &step) ? -errno : 0;

	if (ret && !(checking && ret == -ENOENT))
		return ret;
	note_bytes(job->crew, ret ? &pass->missing : &pass->done,
		   MIN(FILE_WARM_STEP, job->size - offset));
	return 0;
}

static void take_steps(struct work *work)
{
	struct job *job = container_of(work, struct hand, work)->job;

	while (!job->error && !is_full(job->crew)) {
		uint64_t offset = atomic_fetch_add(&job->next, FILE_WARM_STEP);
		int ret;

		if (offset >= job->size)
			break;
		ret = take_step(job, offset);
		if (ret)
			job->error = ret;
	}
	if (--job->hands_busy == 0)
		end_job(job);
}

static bool is_our_file(const struct crew *crew, const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_dev == crew->dev;
}

/* The size stays 0 if there are no steps to take. What is mounted over a file is never opened. */
static int prepare(struct job *job)
{
	struct crew *crew = job->crew;
	struct stat st;

	if (lstat(job->path, &st))
		return -errno;
	if (!is_our_file(crew, &st))
		return 0;
	if (crew->pass->kind == PASS_MEASURE) {
		note_bytes(crew, &crew->pass->done, st.st_size);
		return 0;
	}
	job->fd = open(job->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (job->fd < 0 || fstat(job->fd, &st))
		return -errno;
	job->size = is_our_file(crew, &st) ? st.st_size : 0;
	return 0;
}

static void lend_hand(struct job *job, unsigned index, void (*run)(struct work *work))
{
	job->hands[index] = (struct hand){ .work.run = run, .job = job };
	job->hands_busy++;
	workq_add(job->crew->queue, &job->hands[index].work);
}

static void begin_job(struct work *work)
{
	struct job *job = container_of(work, struct hand, work)->job;

	job->error = prepare(job);
	for (unsigned i = 1; i < THREADS && i * FILE_WARM_STEP < job->size; i++)
		lend_hand(job, i, take_steps);
	take_steps(work);
}

static void visit_file(struct crew *crew, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct job *job = calloc(1, sizeof(*job) + path_size);

	if (!job) {
		note_failure(crew, path, -ENOMEM);
		return;
	}
	job->crew = crew;
	job->fd = -1;
	memcpy(job->path, path, path_size);
	count_job(crew, 1);
	lend_hand(job, 0, begin_job);
}

static void visit_dir(struct crew *crew, struct strbuf *path);

/* The crew looks at files, as that may take a request each. */
static void visit_entry(struct crew *crew, struct strbuf *path, unsigned char type)
{
	struct stat st;

	if (type != DT_REG && lstat(path->data, &st))
		note_failure(crew, path->data, -errno);
	else if (type == DT_REG || S_ISREG(st.st_mode))
		visit_file(crew, path->data);
	else if (S_ISDIR(st.st_mode) && st.st_dev == crew->dev)
		visit_dir(crew, path);
}

static int visit_entries(struct crew *crew, struct strbuf *path, DIR *dir)
{
	const char *slash = path->data[path->len - 1] == '/' ? "" : "/";
	size_t len = path->len;

	while (await_jobs(crew, JOBS_MAX)) {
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
		visit_entry(crew, path, entry->d_type);
		strbuf_truncate(path, len);
	}
	return 0;
}

static void visit_dir(struct crew *crew, struct strbuf *path)
{
	DIR *dir = opendir(path->data);
	int ret = dir ? visit_entries(crew, path, dir) : -errno;

	if (dir)
		closedir(dir);
	if (ret)
		note_failure(crew, strbuf_str(path), ret);
}

static void visit_root(struct crew *crew, const struct root *root)
{
	struct strbuf path = { 0 };

	strbuf_puts(&path, root->path);
	if (strbuf_error(&path))
		note_failure(crew, root->path, -ENOMEM);
	else
		visit_entry(crew, &path, root->is_dir ? DT_DIR : DT_REG);
	strbuf_free(&path);
}

void pass_run(struct pass *pass, const struct roots *roots)
{
	struct crew crew = {
		.dev = roots->items->dev,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.job_ended = PTHREAD_COND_INITIALIZER,
		.pass = pass,
	};
	int ret = workq_create("warm", THREADS, &crew.queue);

	if (ret) {
		note_failure(&crew, roots->items->path, ret);
		return;
	}
	bar_show(&pass->bar, 0);
	for (size_t i = 0; i < roots->count && await_jobs(&crew, JOBS_MAX); i++)
		visit_root(&crew, &roots->items[i]);
	await_jobs(&crew, 1); /* a queue that is closing would start no threads for the last */
	workq_destroy(crew.queue);
	bar_hide(&pass->bar);
}
