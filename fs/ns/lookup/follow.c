/*
 * Keeping open files up with their objects: asking the store about one whose program wants to know
 * its size.
 *
 * An open file is readable without the store, so fstat() must not depend on that either. The HEAD
 * is sent from another thread, and is awaited only briefly, and only while the store is answering.
 * Whatever it finds is applied when it arrives.
 */
#include <stdlib.h>

#include "base/thread.h"
#include "ns/inode/stat.h"
#include "ns/prefetch/stat_prefetch.h"
#include "query.h"

#define POLL_WAIT SEC
#define POLL_TIMEOUT (10 * SEC) /* a rename of the file, and an unmount, wait for its HEAD */

struct object_poll {
	struct work work;
	struct ns *ns;
	struct inode *inode; /* holds a reference */
};

static bool is_open(struct ns *ns, const struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode->opens;
}

/* Return: whether the store has answered. */
static bool ask_and_apply(struct ns *ns, struct inode *inode)
{
	PIN_PATH(pin, ns, inode);
	struct store_req req = { .op = STORE_HEAD,
				 .key = pin.key.text,
				 .timeout = MIN(ns->config.timeout, POLL_TIMEOUT),
				 .few_retries = true };
	int64_t asked_at = clock_now();
	struct lookup_result result;
	struct head_result head;

	store_call(ns->config.store, &req);
	head_from_reply(&req, asked_at, &head);
	if (head.result && head.result != -ENOENT) {
		fields_free(&head.meta);
		return false;
	}
	result_from_head(ns, &head, false, &result);
	fields_free(&head.meta);

	LOCK_GUARD(&ns->lock);
	result_revalidate_locked(ns, inode, &result);
	fields_free(&result.meta);
	return true;
}

static void run_poll(struct work *work)
{
	struct object_poll *poll = container_of(work, struct object_poll, work);
	struct inode *inode = poll->inode;
	struct ns *ns = poll->ns;
	bool wanted = is_open(ns, inode), answered = wanted && ask_and_apply(ns, inode);
	LOCK_GUARD(&ns->lock);

	if (wanted)
		ns->polls_are_slow = !answered;
	inode->polling = false;
	pthread_cond_broadcast(&ns->pins_changed);
	inode_put_locked(ns, inode, 1);
	free(poll);
}

static void start_poll_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	struct object_poll *poll = malloc(sizeof(*poll));

	if (!poll)
		return;
	*poll = (struct object_poll){ { .run = run_poll }, ns, inode };
	inode->refs++;
	inode->polling = true;
	inode->polled_at = clock_now();
	workq_add(ns->pollers, &poll->work);
}

static bool is_due_locked(const struct ns *ns, const struct inode *inode) REQUIRES(ns_lock)
{
	struct file_state state = inode_state(inode);

	return inode->file && inode->opens && !inode->unlinked && !inode->polling &&
	       !state.unsaved && !state.error && !stat_poll_ttl_locked(ns, inode, &state);
}

void ns_follow(struct ns *ns, struct inode *inode, const struct ns_file *reader)
{
	int64_t deadline = clock_now() + POLL_WAIT;
	LOCK_GUARD(&ns->lock);

	/* A program that has only just come to the end of the file is not waiting for more. */
	if (reader &&
	    MAX(inode->validated_at, inode->polled_at) > inode_expired_at_locked(ns, inode))
		inode->polled_at = MAX(inode->polled_at, reader->advanced_at);
	if (is_due_locked(ns, inode))
		start_poll_locked(ns, inode);
	while (inode->polling && !ns->polls_are_slow)
		if (cond_wait_until(&ns->pins_changed, &ns->lock.mutex, deadline))
			ns->polls_are_slow = inode->polling;
}

void ns_note_read(struct ns_file *open, uint64_t off, int64_t now)
{
	if (off > open->furthest_read || !open->advanced_at) {
		open->furthest_read = off;
		open->advanced_at = now;
	}
}
