#include "killable_request.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "process/caller.h"

/* How often a caller is checked. The period grows with the number of requests in progress. */
#define CHECK_PERIOD (200 * MSEC)
#define CHECK_PERIOD_MAX SEC

/* The least pause between two passes over the requests. Checks that fall due in it are batched. */
#define PASS_PAUSE (50 * MSEC)

/* How long a killed program is kept waiting in close(2), for its file to be stored. */
#define CLOSE_GRACE SEC

enum {
	GRACE_HISTORY = 64,
	/* With more requests in progress than this, each is checked less often. */
	CHECKS_PER_PERIOD = 256,
};

LOCK_CLASS(tracker_lock);

struct request_tracker {
	pthread_t watcher;
	pthread_cond_t wake;	/* wakes the watcher */
	pthread_cond_t changed; /* a request has been abandoned, or an abandoned one has ended */

	/* The lock guards the fields below, and the private fields of each request on the list. */
	struct tracker_lock lock;
	struct fs_request *requests GUARDED_BY(tracker_lock); /* the oldest first */
	struct fs_request *being_checked GUARDED_BY(tracker_lock);
	struct fs_request *
		next_in_pass GUARDED_BY(tracker_lock); /* the watcher's place in the list */
	unsigned count GUARDED_BY(tracker_lock);
	unsigned abandoned GUARDED_BY(tracker_lock);
	bool idle GUARDED_BY(tracker_lock); /* the watcher is waiting with no time-out */
	bool stopping GUARDED_BY(tracker_lock);

	/*
	 * A ring buffer of the ids of killed threads that have already waited CLOSE_GRACE in one
	 * close. Such a thread may have many more files to close, and is not made to wait again for
	 * each of them.
	 */
	pid_t grace_used[GRACE_HISTORY] GUARDED_BY(tracker_lock);
	unsigned grace_used_count GUARDED_BY(tracker_lock);
};

static void hold_inodes(struct fs_request *request)
{
	if (request->held[0])
		return;
	request->held[0] = ns_hold(request->ns, request->inode, NULL);
	if (request->kind == REQUEST_MODIFY && request->name)
		request->held[1] = ns_hold(request->ns, request->inode, request->name);
	if (request->to_inode) {
		request->held[2] = ns_hold(request->ns, request->to_inode, NULL);
		request->held[3] = ns_hold(request->ns, request->to_inode, request->to_name);
	}
}

static bool is_read_only(const struct fs_request *request)
{
	return request->kind == REQUEST_QUERY || request->kind == REQUEST_READDIR;
}

static bool moves_between_dirs(const struct fs_request *request)
{
	return request->to_inode && request->to_inode != request->inode;
}

/* Whether @request is about the entry @name of @dir. */
static bool names_entry(const struct fs_request *request, const struct inode *dir, const char *name)
{
	return request->inode == dir && request->name && name && strcmp(request->name, name) == 0;
}

/*
 * Whether @a must wait for the abandoned request @b. It must if the kernel's locks would have made
 * it wait, had we not replied to @b early. As an exception, a lookup need not wait for a change to
 * a different name in the same directory.
 */
static bool conflicts(const struct fs_request *a, const struct fs_request *b)
{
	if (b->kind != REQUEST_MODIFY)
		return a->kind == REQUEST_READDIR && b->kind == REQUEST_READDIR &&
		       a->handle == b->handle;
	if (a->kind != REQUEST_MODIFY)
		return names_entry(a, b->inode, b->name) || names_entry(a, b->to_inode, b->to_name);
	for (size_t i = 0; i < ARRAY_SIZE(a->held); i++)
		for (size_t j = 0; j < ARRAY_SIZE(b->held); j++)
			if (a->held[i] && a->held[i] == b->held[j])
				return true;
	return moves_between_dirs(a) && moves_between_dirs(b);
}

static bool must_wait_locked(const struct request_tracker *tracker,
			     const struct fs_request *request) REQUIRES(tracker_lock)
{
	for (const struct fs_request *other = tracker->requests; other != request;
	     other = other->next)
		if (other->state == REQUEST_ABANDONED && conflicts(request, other))
			return true;
	return false;
}

static bool has_used_grace_locked(const struct request_tracker *tracker, pid_t thread)
	REQUIRES(tracker_lock)
{
	for (unsigned i = 0; i < MIN(tracker->grace_used_count, GRACE_HISTORY); i++)
		if (tracker->grace_used[i] == thread)
			return true;
	return false;
}

/*
 * Whether the calling thread has been killed, and has already waited CLOSE_GRACE to close another
 * file. If so, this close fails at once. The file is still committed when the kernel releases it.
 * That commit runs in the background, and so does not occupy a FUSE thread.
 */
static bool killed_after_grace(struct request_tracker *tracker, const struct fs_request *request)
{
	bool grace_used;

	LOCK(&tracker->lock);
	grace_used = has_used_grace_locked(tracker, request->caller);
	UNLOCK(&tracker->lock);
	return grace_used && caller_state(request->caller) == CALLER_KILLED;
}

static int start_watching(struct request_tracker *tracker, struct fs_request *request)
{
	LOCK_GUARD(&tracker->lock);

	request->check_at =
		clock_now() + (request->kind == REQUEST_FLUSH ? CLOSE_GRACE : CHECK_PERIOD);
	request->state = REQUEST_WATCHED;
	DL_APPEND(tracker->requests, request);
	tracker->count++;
	if (tracker->idle)
		pthread_cond_signal(&tracker->wake);
	if (!tracker->abandoned)
		return 0;
	hold_inodes(request);
	for (; request->state == REQUEST_WATCHED && must_wait_locked(tracker, request);
	     request->waited = true)
		pthread_cond_wait(&tracker->changed, &tracker->lock.mutex);
	return request->state == REQUEST_WATCHED ? 0 : -EINTR;
}

int request_begin(struct fs_request *request)
{
	struct mount *mount = mount_of(request->req);

	store_set_call_start(clock_now());
	request->mount = mount;
	request->ns = mount->ns;
	request->inode = inode_at(mount->ns, request->node);
	request->to_inode = request->to_node ? inode_at(mount->ns, request->to_node) : NULL;
	request->caller = request->is_writeback ? 0 : fuse_req_ctx(request->req)->pid;
	request->call = request->call ?: call_current();
	call_describe(request->call, request->ns, request->inode, request->name);
	/*
	 * Enforce "ro" ourselves. With /dev/fd/N the parent process may have made a read-write
	 * mount, and then the kernel lets changes through.
	 */
	if (request->kind == REQUEST_MODIFY && mount->options->read_only)
		return -EROFS;
	if (request->kind == REQUEST_FLUSH && killed_after_grace(mount->tracker, request))
		return -EINTR;
	return start_watching(mount->tracker, request);
}

static void stop_watching_locked(struct request_tracker *tracker, struct fs_request *request)
	REQUIRES(tracker_lock)
{
	if (tracker->next_in_pass == request)
		tracker->next_in_pass = request->next;
	DL_DELETE(tracker->requests, request);
	tracker->count--;
	if (tracker->being_checked == request)
		tracker->being_checked = NULL;
	request->state = REQUEST_UNWATCHED;
}

static bool claim(struct fs_request *request)
{
	struct request_tracker *tracker = request->mount->tracker;
	LOCK_GUARD(&tracker->lock);

	if (request->state == REQUEST_WATCHED)
		stop_watching_locked(tracker, request);
	return request->state == REQUEST_UNWATCHED;
}

bool request_claim_reply(struct fs_request *request, int result)
{
	if (!claim(request))
		return false;
	if (result) {
		request->call->failed = true;
		fuse_reply_err(request->req, -result);
	}
	return !result;
}

void request_reply_result(struct fs_request *request, int result)
{
	if (request_claim_reply(request, result))
		fuse_reply_err(request->req, 0);
}

bool request_should_give_up(struct fs_request *request, bool interruptible)
{
	LOCK_GUARD(&request->mount->tracker->lock);

	return request->state == REQUEST_ABANDONED ||
	       (interruptible && fuse_req_interrupted(request->req));
}

static void end_abandoned(struct fs_request *request)
{
	struct request_tracker *tracker = request->mount->tracker;
	LOCK_GUARD(&tracker->lock);

	if (request->kind == REQUEST_MODIFY)
		ns_invalidate(request->ns, request->inode, request->name);
	if (request->to_inode)
		ns_invalidate(request->ns, request->to_inode, request->to_name);
	stop_watching_locked(tracker, request);
	tracker->abandoned--;
	pthread_cond_broadcast(&tracker->changed);
}

/* The state is read without the lock: after request_claim_reply(), only this thread changes it. */
void request_end(struct fs_request *request)
{
	store_set_call_start(0);
	if (request->state == REQUEST_ABANDONED)
		end_abandoned(request);
	if (request->deferred_close)
		request_tracker_close_handle(request->mount, request->handle,
					     request->deferred_close);
	for (size_t i = 0; i < ARRAY_SIZE(request->held); i++)
		if (request->held[i])
			ns_forget(request->ns, request->held[i], 1);
}

static bool defer_close(struct request_tracker *tracker, uint64_t handle, handle_closer *close)
{
	LOCK_GUARD(&tracker->lock);

	for (struct fs_request *request = tracker->requests; tracker->abandoned && request;
	     request = request->next) {
		if (request->state == REQUEST_ABANDONED && request->handle == handle) {
			request->deferred_close = close;
			return true;
		}
	}
	return false;
}

void request_tracker_close_handle(struct mount *mount, uint64_t handle, handle_closer *close)
{
	if (!defer_close(mount->tracker, handle, close))
		close(mount->ns, handle);
}

static void abandon_locked(struct request_tracker *tracker, struct fs_request *request)
	REQUIRES(tracker_lock)
{
	hold_inodes(request);
	request->state = REQUEST_ABANDONED;
	request->check_at = FOREVER;
	tracker->abandoned++;
	if (request->kind == REQUEST_FLUSH && !has_used_grace_locked(tracker, request->caller))
		tracker->grace_used[tracker->grace_used_count++ % GRACE_HISTORY] = request->caller;
	request->call->abandoned_at = clock_now();
	fuse_reply_err(request->req, EINTR);
	pthread_cond_broadcast(&tracker->changed);
}

/*
 * Abandon a request if its caller has been killed. If /proc does not show the caller, we have only
 * the FUSE interrupt, which says that some signal arrived. The caller may survive that signal, so
 * it gets EINTR only for a read-only request, which is safe to repeat.
 */
static bool should_abandon_locked(const struct fs_request *request, enum caller_state state)
	REQUIRES(tracker_lock)
{
	if (state != CALLER_HIDDEN)
		return state == CALLER_KILLED;
	return is_read_only(request) && fuse_req_interrupted(request->req);
}

/*
 * Abandon @request if its caller has been killed. The lock is dropped while /proc is read. If the
 * request ends in that time, being_checked is cleared, and @request must not be touched again.
 */
static void check_caller_locked(struct request_tracker *tracker, struct fs_request *request)
	REQUIRES(tracker_lock)
{
	pid_t thread = request->caller;
	enum caller_state state;

	tracker->being_checked = request;
	UNLOCK(&tracker->lock);
	state = caller_state(thread);
	if (state == CALLER_KILLED)
		log_debug("thread %d has been killed, and its request goes on", thread);
	LOCK(&tracker->lock);
	if (tracker->being_checked && should_abandon_locked(request, state))
		abandon_locked(tracker, request);
}

/*
 * Make one pass over the requests, and check those that are due. Return: when the next one is due,
 * or FOREVER if none is being watched.
 */
static int64_t check_due_locked(struct request_tracker *tracker) REQUIRES(tracker_lock)
{
	int64_t period =
		MIN(CHECK_PERIOD * (1 + tracker->count / CHECKS_PER_PERIOD), CHECK_PERIOD_MAX);
	int64_t now = clock_now(), next_due = FOREVER;

	for (struct fs_request *request = tracker->requests; request;
	     request = tracker->next_in_pass) {
		bool due = request->check_at <= now;

		tracker->next_in_pass = request->next;
		if (due)
			request->check_at = now + period;
		next_due = MIN(next_due, request->check_at);
		if (due)
			check_caller_locked(tracker, request);
	}
	return next_due;
}

/*
 * The watcher thread. On a busy mount it wakes on a timer, so that requests need not signal it. On
 * an idle mount it sleeps until the next request signals it.
 */
static void *run_watcher(void *arg)
{
	struct request_tracker *tracker = arg;
	LOCK_GUARD(&tracker->lock);

	while (!tracker->stopping) {
		int64_t next_due = check_due_locked(tracker), now = clock_now();
		int64_t wake_at = CLAMP(next_due, now + PASS_PAUSE, now + CHECK_PERIOD);

		/*
		 * Requests signal this thread only while it is in an indefinite wait. So always
		 * follow such a wait with a timed one, even if the request that woke us has already
		 * ended. Otherwise every short request would pay for a wake-up.
		 */
		tracker->idle = next_due == FOREVER && !tracker->idle;
		cond_wait_until(&tracker->wake, &tracker->lock.mutex,
				tracker->idle ? FOREVER : wake_at);
	}
	return NULL;
}

unsigned request_tracker_abandoned_changes(const struct mount *mount)
{
	LOCK_GUARD(&mount->tracker->lock);
	unsigned count = 0;

	for (const struct fs_request *request = mount->tracker->requests; request;
	     request = request->next)
		count += request->state == REQUEST_ABANDONED && !is_read_only(request);
	return count;
}

/* The kernel holds the inode of a request that is being watched, as it has had no reply. */
ssize_t request_tracker_list_pending(const struct mount *mount, struct call_origin **out)
{
	LOCK_GUARD(&mount->tracker->lock);
	struct call_origin *list = calloc(mount->tracker->count + 1, sizeof(*list));
	ssize_t count = 0;

	if (!list)
		return -ENOMEM;
	for (struct fs_request *each = mount->tracker->requests; each; each = each->next) {
		struct call_origin *origin;

		if (each->state != REQUEST_WATCHED || each->call->hidden)
			continue;
		origin = &each->call->origin;
		origin->path = origin->path ?: ns_path(each->ns, each->inode, each->name);
		list[count] = *origin;
		list[count].path = origin->path ? strdup(origin->path) : NULL;
		count += list[count].path != NULL;
	}
	*out = list;
	return count;
}

static void tracker_free(struct request_tracker *tracker)
{
	pthread_cond_destroy(&tracker->changed);
	pthread_cond_destroy(&tracker->wake);
	pthread_mutex_destroy(&tracker->lock.mutex);
	free(tracker);
}

int request_tracker_start(struct mount *mount)
{
	struct request_tracker *tracker = calloc(1, sizeof(*tracker));
	int ret;

	if (!tracker)
		return -ENOMEM;
	nosleep_mutex_init(&tracker->lock.mutex);
	pthread_cond_init(&tracker->wake, NULL);
	pthread_cond_init(&tracker->changed, NULL);
	ret = thread_start(&tracker->watcher, "watch", run_watcher, tracker);
	if (ret)
		tracker_free(tracker);
	else
		mount->tracker = tracker;
	return ret;
}

void request_tracker_stop(struct mount *mount)
{
	struct request_tracker *tracker = mount->tracker;

	LOCK(&tracker->lock);
	tracker->stopping = true;
	pthread_cond_signal(&tracker->wake);
	UNLOCK(&tracker->lock);
	pthread_join(tracker->watcher, NULL);
	tracker_free(tracker);
	mount->tracker = NULL;
}
