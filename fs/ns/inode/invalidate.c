#include "invalidate.h"

#include <stdlib.h>
#include <string.h>

struct invalidation {
	struct work work;
	struct ns *ns;
	struct inode *inode; /* holds a reference */
	char name[];	     /* empty to invalidate the inode itself */
};

void invalidate_now_locked(struct ns *ns, struct inode *inode, const char *name)
{
	void (*drop)(void *, struct inode *, const char *) = ns->drop.call;
	void *context = ns->drop.context;

	if (!drop)
		return;
	ns->drop.in_call = true;
	UNLOCK(&ns->lock);
	drop(context, inode, name);
	LOCK(&ns->lock);
	ns->drop.in_call = false;
}

bool ns_set_invalidator(struct ns *ns,
			void (*drop)(void *context, struct inode *dir, const char *name),
			void *context)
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

void ns_retire(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	inode_detach_locked(ns, inode);
}

uint64_t ns_append_offset(struct inode *inode, uint64_t believed)
{
	return inode->missed_changes ? inode_state(inode).size : believed;
}

bool ns_missed_change(const struct ns_file *open)
{
	return open->missed_changes != open->inode->missed_changes;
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
