#include "retry.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ns/inode/path_pin.h"

#define FIRST_PAUSE SEC
#define PAUSE_MAX (8 * SEC)
#define BRIEF_TIMEOUT (5 * SEC)
#define STORE_IS_DOWN (-EHOSTDOWN)

static bool has_entries(const struct store_req *list)
{
	return list->reply.page.count || list->reply.page.next;
}

/*
 * See whether the file still has a place. If it has none, *@cause says why. A store that refuses
 * the question may yet take the file.
 */
static int probe(struct ns *ns, struct inode *inode, enum retry_manner manner,
		 enum kept_cause *cause)
{
	VISIT(visit, ns, inode);
	const char *slash = strrchr(visit.key.text, '/');
	struct key below, dir = visit.key;
	struct store_req lists[] = { { .key = dir.text }, { .key = below.text } };
	size_t count = 1 + !key_join(ns, &visit.key, "", "/", &below);
	int ret = 0;

	dir.text[slash ? slash + 1 - visit.key.text : 0] = '\0';
	for (size_t i = 0; i < count; i++) {
		lists[i].op = STORE_LIST;
		lists[i].max_keys = 1;
		lists[i].in_haste = manner != RETRY_PATIENTLY;
		lists[i].timeout = manner == RETRY_BRIEFLY ? BRIEF_TIMEOUT : 0;
	}
	store_call_all(ns->config.store, lists, count);
	if (slash && !lists[0].reply.result && !has_entries(&lists[0]))
		*cause = KEPT_ORPHANED;
	if (lists[1].reply.page.count)
		*cause = KEPT_CONFLICT; /* a directory has its name */
	for (size_t i = 0; i < count; i++) {
		if (lists[i].reply.result && lists[i].reply.result != -EACCES)
			ret = STORE_IS_DOWN;
		store_req_fini(&lists[i]);
	}
	return ret;
}

int retry_now(struct ns *ns, struct inode *inode, enum retry_manner manner)
{
	struct file_state state = inode_state(inode);
	enum kept_cause cause = KEPT_OUTAGE;
	struct err err;
	int ret = 0;

	if (!state.waiting_since || state.at_work)
		return 0;
	if (clock_wall() - state.waiting_since > RETRY_AGE_MAX)
		cause = KEPT_EXPIRED;
	else
		ret = probe(ns, inode, manner, &cause);
	if (!ret)
		ret = cause == KEPT_OUTAGE
			      ? file_retry(inode->file, manner != RETRY_PATIENTLY, &err)
			      : file_hold_back(inode->file, cause);
	return ret != -EBUSY && inode_state(inode).waiting_since ? ret : 0;
}

static void dequeue_locked(struct ns *ns, struct inode *inode)
{
	DL_DELETE2(ns->retries.queue, inode, queue_prev, queue_next);
	inode->queued = false;
	inode_count_writers_locked(inode, -1);
	inode_put_locked(ns, inode, 1);
}

/*
 * One at a time and in order, so that a file that marks others as complete comes after them. Only
 * this takes an inode out of the queue. Lets go of the lock meanwhile.
 */
static void make_round_locked(struct ns *ns, bool last)
{
	struct retries *retries = &ns->retries;
	bool given_up = false;

	retries->attempting = true;
	for (struct inode *inode = retries->queue, *following; inode; inode = following) {
		if (!given_up && (last || !retries->stopping)) {
			int ret;

			pthread_mutex_unlock(&ns->lock);
			ret = retry_now(ns, inode, last ? RETRY_BRIEFLY : RETRY_ONCE);
			pthread_mutex_lock(&ns->lock);
			given_up = last ? ret : ret == STORE_IS_DOWN;
		}
		following = inode->queue_next;
		if (!inode_state(inode).waiting_since)
			dequeue_locked(ns, inode);
	}
	retries->attempting = false;
}

static void run(struct work *work)
{
	struct ns *ns = container_of(work, struct ns, retries.work);
	struct retries *retries = &ns->retries;
	LOCK_GUARD(&ns->lock);

	for (int64_t pause = FIRST_PAUSE; retries->queue && !retries->stopping;
	     pause = MIN(2 * pause, PAUSE_MAX)) {
		if (!retries->hastened)
			cond_wait_until(&retries->wake, &ns->lock, clock_now() + pause);
		retries->hastened = false;
		if (!retries->stopping)
			make_round_locked(ns, false);
	}
	retries->running = false;
}

void retry_later_locked(struct ns *ns, struct inode *inode)
{
	struct retries *retries = &ns->retries;

	if (inode->queued || !inode_state(inode).waiting_since)
		return;
	inode->queued = true;
	inode->refs++;
	inode_count_writers_locked(inode, 1);
	DL_APPEND2(retries->queue, inode, queue_prev, queue_next);
	if (!retries->running && !retries->stopping) {
		retries->running = true;
		workq_add(retries->thread, &retries->work);
	}
}

void retries_hasten(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	ns->retries.hastened = ns->retries.running;
	pthread_cond_signal(&ns->retries.wake);
}

void retries_finish(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	ns->retries.stopping = true;
	if (!ns->retries.attempting)
		make_round_locked(ns, true);
}

int retries_init(struct ns *ns)
{
	pthread_cond_init(&ns->retries.wake, NULL);
	ns->retries.work.run = run;
	return workq_create("retry", 1, &ns->retries.thread);
}

void retries_fini(struct ns *ns)
{
	pthread_mutex_lock(&ns->lock);
	ns->retries.stopping = true;
	pthread_cond_signal(&ns->retries.wake);
	pthread_mutex_unlock(&ns->lock);
	if (ns->retries.thread)
		workq_destroy(ns->retries.thread);
	pthread_cond_destroy(&ns->retries.wake);
}
