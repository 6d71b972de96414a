#include "killable_request.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "process/caller.h"

#define LOOK_PERIOD (200 * MSEC)
#define CLOSE_GRACE SEC

enum {
	GRACED = 64,
	LOOKS_PER_PERIOD = 256, /* with more calls than this, each is looked at less often */
};

struct calls {
	pthread_t watcher;
	pthread_mutex_t lock; /* guards the rest, and the private part of each call */
	pthread_cond_t wake, changed;
	struct call *all; /* the oldest first */
	struct call *looked_at;
	unsigned count, let_go;
	bool idle, stopping;

	/* Threads that have had their grace. They have more files to close. */
	pid_t graced[GRACED];
	unsigned graced_count;
};

static void hold_inodes(struct call *call)
{
	if (call->held[0])
		return;
	call->held[0] = ns_hold(call->ns, call->inode, NULL);
	if (call->kind == CALL_CHANGES && call->name)
		call->held[1] = ns_hold(call->ns, call->inode, call->name);
	if (call->to_inode) {
		call->held[2] = ns_hold(call->ns, call->to_inode, NULL);
		call->held[3] = ns_hold(call->ns, call->to_inode, call->to_name);
	}
}

static bool only_looks(const struct call *call)
{
	return call->kind == CALL_ASKS || call->kind == CALL_LISTS;
}

static bool moves_between_dirs(const struct call *call)
{
	return call->to_inode && call->to_inode != call->inode;
}

/* Whether the kernel would keep the two apart. */
static bool is_at(const struct call *call, const struct inode *dir, const char *name)
{
	return call->inode == dir && call->name && name && strcmp(call->name, name) == 0;
}

/* Whether the kernel would keep @a waiting for @b. A lookup is spared where the names differ. */
static bool clashes(const struct call *a, const struct call *b)
{
	if (b->kind != CALL_CHANGES)
		return a->kind == CALL_LISTS && b->kind == CALL_LISTS && a->handle == b->handle;
	if (a->kind != CALL_CHANGES)
		return is_at(a, b->inode, b->name) || is_at(a, b->to_inode, b->to_name);
	for (size_t i = 0; i < ARRAY_SIZE(a->held); i++)
		for (size_t j = 0; j < ARRAY_SIZE(b->held); j++)
			if (a->held[i] && a->held[i] == b->held[j])
				return true;
	return moves_between_dirs(a) && moves_between_dirs(b);
}

static bool must_wait_locked(const struct calls *calls, const struct call *call)
{
	for (const struct call *other = calls->all; other != call; other = other->next)
		if (other->state == CALL_LET_GO && clashes(call, other))
			return true;
	return false;
}

static bool has_had_grace_locked(const struct calls *calls, pid_t thread)
{
	for (unsigned i = 0; i < MIN(calls->graced_count, GRACED); i++)
		if (calls->graced[i] == thread)
			return true;
	return false;
}

/* Its other files are committed at their release, which takes none of the session's threads. */
static bool is_in_a_hurry(struct calls *calls, const struct call *call)
{
	bool graced;

	pthread_mutex_lock(&calls->lock);
	graced = has_had_grace_locked(calls, call->caller);
	pthread_mutex_unlock(&calls->lock);
	return graced && caller_fate(call->caller) == CALLER_KILLED;
}

static int enter(struct calls *calls, struct call *call)
{
	LOCK_GUARD(&calls->lock);

	call->look_at = clock_now() + (call->kind == CALL_CLOSES ? CLOSE_GRACE : LOOK_PERIOD);
	call->state = CALL_WATCHED;
	DL_APPEND(calls->all, call);
	calls->count++;
	if (calls->idle)
		pthread_cond_signal(&calls->wake);
	if (!calls->let_go)
		return 0;
	hold_inodes(call);
	for (; call->state == CALL_WATCHED && must_wait_locked(calls, call); call->waited = true)
		pthread_cond_wait(&calls->changed, &calls->lock);
	return call->state == CALL_WATCHED ? 0 : -EINTR;
}

int call_begin(struct call *call)
{
	struct mount *mount = mount_of(call->req);

	store_set_call_start(clock_now());
	call->mount = mount;
	call->ns = mount->ns;
	call->inode = inode_at(mount->ns, call->node);
	call->to_inode = call->to_node ? inode_at(mount->ns, call->to_node) : NULL;
	call->caller = call->for_nobody ? 0 : fuse_req_ctx(call->req)->pid;
	if (call->kind == CALL_CHANGES && mount->options->read_only)
		return -EROFS; /* the kernel lets it through if a parent has mounted us as rw */
	if (call->kind == CALL_CLOSES && is_in_a_hurry(mount->calls, call))
		return -EINTR;
	return enter(mount->calls, call);
}

static void leave_locked(struct calls *calls, struct call *call)
{
	DL_DELETE(calls->all, call);
	calls->count--;
	if (calls->looked_at == call)
		calls->looked_at = NULL;
	call->state = CALL_OURS;
}

static bool take_back(struct call *call)
{
	struct calls *calls = call->mount->calls;
	LOCK_GUARD(&calls->lock);

	if (call->state == CALL_WATCHED)
		leave_locked(calls, call);
	return call->state == CALL_OURS;
}

bool call_answer(struct call *call, int result)
{
	if (!take_back(call))
		return false;
	if (result)
		fuse_reply_err(call->req, -result);
	return !result;
}

void call_finish(struct call *call, int result)
{
	if (call_answer(call, result))
		fuse_reply_err(call->req, 0);
}

static void end_let_go(struct call *call)
{
	struct calls *calls = call->mount->calls;
	LOCK_GUARD(&calls->lock);

	if (call->kind == CALL_CHANGES)
		ns_announce(call->ns, call->inode, call->name);
	if (call->to_inode)
		ns_announce(call->ns, call->to_inode, call->to_name);
	leave_locked(calls, call);
	calls->let_go--;
	pthread_cond_broadcast(&calls->changed);
}

/* After call_answer(), only this thread changes the state. */
void call_end(struct call *call)
{
	store_set_call_start(0);
	if (call->state == CALL_LET_GO)
		end_let_go(call);
	if (call->close)
		calls_close_handle(call->mount, call->handle, call->close);
	for (size_t i = 0; i < ARRAY_SIZE(call->held); i++)
		if (call->held[i])
			ns_forget(call->ns, call->held[i], 1);
}

static bool leave_to_user(struct calls *calls, uint64_t handle, handle_closer *close)
{
	LOCK_GUARD(&calls->lock);

	for (struct call *call = calls->all; calls->let_go && call; call = call->next) {
		if (call->state == CALL_LET_GO && call->handle == handle) {
			call->close = close;
			return true;
		}
	}
	return false;
}

void calls_close_handle(struct mount *mount, uint64_t handle, handle_closer *close)
{
	if (!leave_to_user(mount->calls, handle, close))
		close(mount->ns, handle);
}

static void let_go_locked(struct calls *calls, struct call *call)
{
	hold_inodes(call);
	call->state = CALL_LET_GO;
	call->look_at = FOREVER;
	calls->let_go++;
	if (call->kind == CALL_CLOSES && !has_had_grace_locked(calls, call->caller))
		calls->graced[calls->graced_count++ % GRACED] = call->caller;
	fuse_reply_err(call->req, EINTR);
	pthread_cond_broadcast(&calls->changed);
}

/*
 * Of a hidden caller we know only that it had a signal. It may live on, so it gets EINTR only where
 * it can safely try again.
 */
static bool is_unwanted_locked(const struct call *call, enum caller_fate fate)
{
	if (fate != CALLER_HIDDEN)
		return fate == CALLER_KILLED;
	return only_looks(call) && fuse_req_interrupted(call->req);
}

/* Lets go of the lock meanwhile. */
static void look_at_locked(struct calls *calls, struct call *call)
{
	pid_t thread = call->caller;
	enum caller_fate fate;

	call->look_at = clock_now() + LOOK_PERIOD * (1 + calls->count / LOOKS_PER_PERIOD);
	calls->looked_at = call;
	pthread_mutex_unlock(&calls->lock);
	fate = caller_fate(thread);
	if (fate == CALLER_KILLED)
		log_debug("thread %d has been killed, and its request goes on", thread);
	pthread_mutex_lock(&calls->lock);
	if (calls->looked_at && is_unwanted_locked(call, fate))
		let_go_locked(calls, call);
}

static struct call *next_due_locked(const struct calls *calls)
{
	struct call *first = NULL;

	for (struct call *call = calls->all; call; call = call->next)
		if (call->state == CALL_WATCHED && (!first || call->look_at < first->look_at))
			first = call;
	return first;
}

/* A busy mount wakes it once a period, and not for each request. An idle one never does. */
static void *watch(void *arg)
{
	struct calls *calls = arg;
	LOCK_GUARD(&calls->lock);

	while (!calls->stopping) {
		struct call *call = next_due_locked(calls);
		int64_t now = clock_now();

		if (call && call->look_at <= now) {
			look_at_locked(calls, call);
			continue;
		}
		/* After an idle wait there is always a timed one, even if the call has ended. */
		calls->idle = !call && !calls->idle;
		cond_wait_until(&calls->wake, &calls->lock,
				calls->idle
					? FOREVER
					: MIN(call ? call->look_at : FOREVER, now + LOOK_PERIOD));
	}
	return NULL;
}

unsigned calls_deserted(const struct mount *mount)
{
	LOCK_GUARD(&mount->calls->lock);
	unsigned count = 0;

	for (const struct call *call = mount->calls->all; call; call = call->next)
		count += call->state == CALL_LET_GO && !only_looks(call);
	return count;
}

static void calls_free(struct calls *calls)
{
	pthread_cond_destroy(&calls->changed);
	pthread_cond_destroy(&calls->wake);
	pthread_mutex_destroy(&calls->lock);
	free(calls);
}

int calls_start(struct mount *mount)
{
	struct calls *calls = calloc(1, sizeof(*calls));
	int ret;

	if (!calls)
		return -ENOMEM;
	nosleep_mutex_init(&calls->lock);
	pthread_cond_init(&calls->wake, NULL);
	pthread_cond_init(&calls->changed, NULL);
	ret = thread_start(&calls->watcher, "watch", watch, calls);
	if (ret)
		calls_free(calls);
	else
		mount->calls = calls;
	return ret;
}

void calls_stop(struct mount *mount)
{
	struct calls *calls = mount->calls;

	pthread_mutex_lock(&calls->lock);
	calls->stopping = true;
	pthread_cond_signal(&calls->wake);
	pthread_mutex_unlock(&calls->lock);
	pthread_join(calls->watcher, NULL);
	calls_free(calls);
	mount->calls = NULL;
}
