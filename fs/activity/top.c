#include "top.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/nosleep.h"

/* A watch ends if its command is this late in asking for a sample. */
#define WATCH_GRACE (10 * SEC)

/* How long a thread's identity is trusted. An exec changes its name, and its id may be reused. */
#define IDENTITY_LIFETIME (250 * MSEC)

enum {
	WATCHES_PER_USER = 8,
	/* For all those together who see only their own calls, so that they cannot shut root out.
	 */
	LIMITED_WATCHES_MAX = 16,
	IDENTITIES = 512,
};

struct top_watch {
	uint64_t id;
	int64_t expires;
	struct top_sample sample;
	struct top_watch *next;
};

struct known_thread {
	pid_t thread;
	uid_t uid;
	int64_t expires;
	struct process_identity process;
};

LOCK_CLASS(top_lock);

struct top {
	atomic_bool watched; /* there are watches; it changes only under the lock */
	struct top_lock lock;
	struct top_watch *watches GUARDED_BY(top_lock);
	struct known_thread threads[IDENTITIES] GUARDED_BY(top_lock); /* indexed by thread id */
};

struct top *top_create(void)
{
	struct top *top = calloc(1, sizeof(*top));

	if (top)
		nosleep_mutex_init(&top->lock.mutex);
	return top;
}

void top_sample_free(struct top_sample *sample)
{
	top_table_free(&sample->processes);
	top_table_free(&sample->directories);
	top_table_free(&sample->paths);
}

static void expire_watches_locked(struct top *top, int64_t now) REQUIRES(top_lock)
{
	for (struct top_watch **link = &top->watches, *watch; (watch = *link);) {
		if (watch->expires > now) {
			link = &watch->next;
			continue;
		}
		*link = watch->next;
		top_sample_free(&watch->sample);
		free(watch);
	}
	if (!top->watches)
		top->watched = false;
}

void top_destroy(struct top *top)
{
	ASSUME_LOCKED(&top->lock);
	expire_watches_locked(top, FOREVER);
	pthread_mutex_destroy(&top->lock.mutex);
	free(top);
}

bool top_is_watched(const struct top *top)
{
	return atomic_load_explicit(&top->watched, memory_order_relaxed);
}

void top_identify(struct top *top, struct call_origin *origin)
{
	unsigned slot = (unsigned)origin->thread % IDENTITIES;
	struct known_thread known;

	if (origin->process.pid || !origin->thread)
		return;
	LOCK(&top->lock);
	known = top->threads[slot];
	UNLOCK(&top->lock);
	if (known.thread != origin->thread || known.uid != origin->uid ||
	    known.expires < origin->arrived) {
		known = (struct known_thread){ origin->thread, origin->uid,
					       clock_now() + IDENTITY_LIFETIME,
					       process_identify(origin->thread, origin->uid) };
		LOCK(&top->lock);
		top->threads[slot] = known;
		UNLOCK(&top->lock);
	}
	origin->process = known.process;
}

static void add_process(struct top_table *table, const struct call_origin *origin,
			const struct top_usage *usage)
{
	const uint32_t key[] = { origin->process.pid, origin->uid };
	struct top_row *row = top_table_add(table, key, sizeof(key), usage);

	if (row && (!*row->process.name || *origin->process.name)) {
		row->process = origin->process;
		row->uid = origin->uid;
	}
}

/* A call about a directory itself, whose path ends in a slash, counts towards that directory. */
static void add_path(struct top_sample *sample, const char *path, const struct top_usage *usage)
{
	const char *slash = strrchr(path, '/');
	size_t dir_len = slash ? slash - path : 0;

	top_table_add(&sample->directories, path, dir_len, usage);
	top_table_add(&sample->paths, path, slash && !slash[1] ? dir_len : strlen(path), usage);
}

/* Only the part of the call's time that falls within the sample counts. */
static void add_call(struct top_sample *sample, const struct call_origin *origin, int64_t until,
		     struct top_usage usage)
{
	if (!sample->sees_all && origin->uid != sample->viewer)
		return;
	usage.of[TOP_WAITED] = MAX(until - MAX(origin->arrived, sample->began), 0) / USEC;
	top_usage_add(&sample->total, &usage);
	add_process(&sample->processes, origin, &usage);
	add_path(sample, origin->path, &usage);
}

void top_record(struct top *top, const struct call_origin *origin, int64_t ended,
		struct top_usage usage)
{
	LOCK_GUARD(&top->lock);

	expire_watches_locked(top, ended);
	for (struct top_watch *watch = top->watches; watch; watch = watch->next)
		add_call(&watch->sample, origin, ended, usage);
}

void top_sample_add_pending(struct top_sample *sample, const struct call_origin *origin)
{
	if (origin->arrived <= sample->ended)
		add_call(sample, origin, sample->ended, (struct top_usage){ .of[TOP_PENDING] = 1 });
}

/* Find the watch @id of the viewer of @empty, or else start one with that sample. */
static int find_watch_locked(struct top *top, uint64_t id, const struct top_sample *empty,
			     struct top_watch **out) REQUIRES(top_lock)
{
	unsigned own = 0, limited = 0;
	struct top_watch *watch;

	LL_FOREACH(top->watches, watch) {
		if (watch->sample.viewer == empty->viewer && watch->id == id) {
			*out = watch;
			return 0;
		}
		own += watch->sample.viewer == empty->viewer;
		limited += !watch->sample.sees_all;
	}
	if (own == WATCHES_PER_USER || (!empty->sees_all && limited == LIMITED_WATCHES_MAX))
		return -EUSERS;
	*out = watch = malloc(sizeof(*watch));
	if (!watch)
		return -ENOMEM;
	*watch = (struct top_watch){ .id = id, .sample = *empty };
	LL_PREPEND(top->watches, watch);
	top->watched = true;
	return 0;
}

int top_take_sample(struct top *top, uid_t viewer, bool sees_all, const struct top_args *args,
		    struct top_sample *out)
{
	LOCK_GUARD(&top->lock);
	int64_t now = clock_now();
	struct top_sample empty = { .viewer = viewer, .sees_all = sees_all, .began = now };
	struct top_watch *watch;
	int ret;

	if (args->order >= TOP_MEASURES || args->next_in > TOP_INTERVAL_MAX)
		return -EINVAL;
	empty.processes.order = empty.directories.order = empty.paths.order = args->order;
	expire_watches_locked(top, now);
	ret = find_watch_locked(top, args->id, &empty, &watch);
	if (ret)
		return ret;
	*out = watch->sample;
	out->ended = now;
	watch->sample = empty;
	watch->expires = args->next_in ? now + (int64_t)args->next_in + WATCH_GRACE : now;
	expire_watches_locked(top, now);
	return 0;
}
