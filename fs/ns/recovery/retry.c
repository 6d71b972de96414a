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
 * Check that the file's directory still exists, and that no directory has taken its name. If either
 * check fails, *@cause says which. A store that denies the LIST may still accept the file, so
 * -EACCES is ignored. Return: 0 or STORE_IS_DOWN.
 */
static int check_destination(struct ns *ns, struct inode *inode, enum retry_mode mode,
			     enum kept_cause *cause)
{
	PIN_PATH(pin, ns, inode);
	const char *slash = strrchr(pin.key.text, '/');
	struct ns_key below, dir = pin.key;
	struct store_req lists[] = { { .key = dir.text }, { .key = below.text } };
	size_t count = 1 + !key_join(ns, &pin.key, "", "/", &below);
	int ret = 0;

	dir.text[slash ? slash + 1 - pin.key.text : 0] = '\0';
	for (size_t i = 0; i < count; i++) {
		lists[i].op = STORE_LIST;
		lists[i].max_keys = 1;
		lists[i].few_retries = mode != RETRY_PATIENTLY;
		lists[i].timeout = mode == RETRY_BRIEFLY ? BRIEF_TIMEOUT : 0;
	}
	store_call_all(ns->config.store, lists, count);
	if (slash && !lists[0].reply.result && !has_entries(&lists[0]))
		*cause = KEPT_ORPHANED;
	if (lists[1].reply.page.count)
		*cause = KEPT_CONFLICT; /* a directory has taken the name */
	for (size_t i = 0; i < count; i++) {
		if (lists[i].reply.result && lists[i].reply.result != -EACCES)
			ret = STORE_IS_DOWN;
		store_req_fini(&lists[i]);
	}
	return ret;
}

int retry_now(struct ns *ns, struct inode *inode, enum retry_mode mode)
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
		ret = check_destination(ns, inode, mode, &cause);
	if (!ret)
		ret = cause == KEPT_OUTAGE ? file_retry(inode->file, mode != RETRY_PATIENTLY, &err)
					   : file_stop_retrying(inode->file, cause);
	return ret != -EBUSY && inode_state(inode).waiting_since ? ret : 0;
}

static void dequeue_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	DL_DELETE2(ns->retries.queue, inode, queue_prev, queue_next);
	inode->queued = false;
	inode_count_writers_locked(inode, -1);
	inode_put_locked(ns, inode, 1);
}

/*
 * Retry each queued file once. The files go one at a time, in the order of their failures, so that
 * a file such as _SUCCESS is stored after the files whose completion it announces. The lock is
 * released during each attempt. That is safe because only this function removes inodes from the
 * queue.
 */
static void retry_all_locked(struct ns *ns, bool last) REQUIRES(ns_lock)
{
	struct retry_queue *retries = &ns->retries;
	bool given_up = false;

	retries->attempting = true;
	for (struct inode *inode = retries->queue, *following; inode; inode = following) {
		if (!given_up && (last || !retries->stopping)) {
			int ret;

			UNLOCK(&ns->lock);
			ret = retry_now(ns, inode, last ? RETRY_BRIEFLY : RETRY_ONCE);
			LOCK(&ns->lock);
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
	struct retry_queue *retries = &ns->retries;
	LOCK_GUARD(&ns->lock);

	for (int64_t pause = FIRST_PAUSE; retries->queue && !retries->stopping;
	     pause = MIN(2 * pause, PAUSE_MAX)) {
		if (!retries->skip_pause)
			cond_wait_until(&retries->wake, &ns->lock.mutex, clock_now() + pause);
		retries->skip_pause = false;
		if (!retries->stopping)
			retry_all_locked(ns, false);
	}
	retries->running = false;
}

void retry_later_locked(struct ns *ns, struct inode *inode)
{
	struct retry_queue *retries = &ns->retries;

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

void retry_queue_wake(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	ns->retries.skip_pause = ns->retries.running;
	pthread_cond_signal(&ns->retries.wake);
}

void retry_queue_finish(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	ns->retries.stopping = true;
	if (!ns->retries.attempting)
		retry_all_locked(ns, true);
}

int retry_queue_init(struct ns *ns)
{
	pthread_cond_init(&ns->retries.wake, NULL);
	ns->retries.work.run = run;
	return workq_create("retry", 1, &ns->retries.thread);
}

void retry_queue_fini(struct ns *ns)
{
	LOCK(&ns->lock);
	ns->retries.stopping = true;
	pthread_cond_signal(&ns->retries.wake);
	UNLOCK(&ns->lock);
	if (ns->retries.thread)
		workq_destroy(ns->retries.thread);
	pthread_cond_destroy(&ns->retries.wake);
}
