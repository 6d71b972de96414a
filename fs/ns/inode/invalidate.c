#include "invalidate.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

struct invalidation {
	struct work work;
	struct ns *ns;
	struct inode *inode; /* holds a reference */
	char name[];	     /* empty to invalidate the inode itself */
};

static void call_with_tail_locked(struct ns *ns, struct inode *inode, const char *name,
				  enum ns_invalidation how, struct ns_tail tail) REQUIRES(ns_lock)
{
	ns_invalidator *drop = ns->drop.call;
	void *context = ns->drop.context;

	if (!drop)
		return;
	ns->drop.in_call = true;
	UNLOCK(&ns->lock);
	drop(context, inode, name, how, tail);
	LOCK(&ns->lock);
	ns->drop.in_call = false;
}

static void call_locked(struct ns *ns, struct inode *inode, const char *name,
			enum ns_invalidation how) REQUIRES(ns_lock)
{
	call_with_tail_locked(ns, inode, name, how, (struct ns_tail){ 0 });
}

void invalidate_now_locked(struct ns *ns, struct inode *inode, const char *name)
{
	call_locked(ns, inode, name, NS_DROP);
}

void invalidate_tail_locked(struct ns *ns, struct inode *inode, struct ns_tail tail)
{
	call_with_tail_locked(ns, inode, NULL, NS_DROP_TAIL, tail);
}

void invalidate_attrs_locked(struct ns *ns, struct inode *const *inodes, size_t count)
{
	ns_invalidator *drop = ns->drop.call;
	void *context = ns->drop.context;

	UNLOCK(&ns->lock);
	for (size_t i = 0; drop && i < count; i++)
		drop(context, inodes[i], NULL, NS_EXPIRE, (struct ns_tail){ 0 });
	LOCK(&ns->lock);
}

bool ns_set_invalidator(struct ns *ns, ns_invalidator *drop, void *context)
{
	LOCK_GUARD(&ns->lock);

	ns->drop.call = drop;
	ns->drop.context = context;
	return ns->drop.in_call;
}

static void run_invalidation(struct work *work)
{
	struct invalidation *item = container_of(work, struct invalidation, work);
	LOCK_GUARD(&item->ns->lock);

	invalidate_now_locked(item->ns, item->inode, *item->name ? item->name : NULL);
	inode_put_locked(item->ns, item->inode, 1);
	free(item);
}

void invalidate_locked(struct ns *ns, struct inode *inode, const char *name)
{
	struct invalidation *item = malloc(sizeof(*item) + strlen(name) + 1);

	if (!item)
		return;
	*item = (struct invalidation){ .work.run = run_invalidation, .ns = ns, .inode = inode };
	stpcpy(item->name, name);
	inode->refs++;
	workq_add(ns->invalidator, &item->work);
}

void ns_invalidate(struct ns *ns, struct inode *inode, const char *name)
{
	LOCK_GUARD(&ns->lock);

	if (!name)
		inode->missed_changes++;
	invalidate_locked(ns, inode, name ?: "");
}

/*
 * A directory's name is never dropped, as that would detach the mounts below it, and break getcwd()
 * there. A file's is dropped only for a refresh. If the kernel keeps the name, ns_getattr() finds
 * out whether it is still good.
 */
static void expire_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	bool may_drop = inode->file && inode->forgotten_at > inode->validated_at;
	struct inode *dir = inode->parent;
	char name[NAME_MAX + 1];

	if (dir) {
		stpcpy(name, inode->name);
		dir->refs++;
		call_locked(ns, dir, name, may_drop ? NS_EXPIRE_OR_DROP : NS_EXPIRE);
		inode_put_locked(ns, dir, 1);
	}
	call_locked(ns, inode, NULL, NS_EXPIRE);
}

static void run_expiry(struct work *work)
{
	struct ns *ns = container_of(work, struct ns, expiry.work);
	LOCK_GUARD(&ns->lock);

	/* Stop at the present end of the queue, so that other invalidations get their turn. */
	for (uint64_t end = ns->expiry.queued; ns->expiry.done < end; ns->expiry.done++) {
		struct inode *inode = ns->expiry.queue;

		DL_DELETE2(ns->expiry.queue, inode, expiry_prev, expiry_next);
		inode->expiry_prev = inode->expiry_next = NULL;
		expire_locked(ns, inode);
		inode_put_locked(ns, inode, 1);
	}
	pthread_cond_broadcast(&ns->pins_changed);
	if (ns->expiry.queue)
		workq_add(ns->invalidator, work);
}

void invalidate_expire_locked(struct ns *ns, struct inode *inode)
{
	if (inode->expiry_prev)
		return;
	inode->refs++;
	DL_APPEND2(ns->expiry.queue, inode, expiry_prev, expiry_next);
	if (ns->expiry.queued++ == ns->expiry.done) {
		ns->expiry.work.run = run_expiry;
		workq_add(ns->invalidator, &ns->expiry.work);
	}
}

bool ns_await_refresh(struct ns *ns, uint64_t ticket, int64_t deadline)
{
	LOCK_GUARD(&ns->lock);

	while (ns->expiry.done < ticket)
		if (cond_wait_until(&ns->pins_changed, &ns->lock.mutex, deadline))
			break;
	return ns->expiry.done >= ticket;
}

void ns_retire(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	inode_detach_locked(ns, inode);
}

uint64_t ns_append_offset(struct inode *inode, uint64_t believed)
{
	struct file_state state = inode_state(inode);

	return inode->missed_changes || state.growths ? state.size : believed;
}

bool ns_missed_change(const struct ns_file *open)
{
	return open->missed_changes != open->inode->missed_changes ||
	       open->reversions != inode_state(open->inode).reversions;
}

/* The queue has one thread, so when this work runs, all that was queued before it is done. */
struct invalidation_barrier {
	struct work work;
	struct ns *ns;
	bool passed;
};

static void pass_barrier(struct work *work)
{
	struct invalidation_barrier *barrier =
		container_of(work, struct invalidation_barrier, work);
	struct ns *ns = barrier->ns;
	LOCK_GUARD(&ns->lock);

	barrier->passed = true;
	pthread_cond_broadcast(&ns->pins_changed);
}

void invalidate_wait(struct ns *ns)
{
	struct invalidation_barrier barrier = { .work.run = pass_barrier, .ns = ns };
	LOCK_GUARD(&ns->lock);

	workq_add(ns->invalidator, &barrier.work);
	while (!barrier.passed)
		pthread_cond_wait(&ns->pins_changed, &ns->lock.mutex);
}
