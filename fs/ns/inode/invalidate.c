/*
 * Asking the kernel to forget names, so that the inodes that it holds stay within a bound.
 *
 * Directories are left to the kernel's own reclaim: one may be a program's working directory, or
 * have a mount on it, and dropping its name would cut that off.
 */
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "inode.h"

enum {
	SWEEP_SHARE = 16 /* a sweep goes this fraction under the bound */
};

struct dropping {
	struct work work;
	struct ns *ns;
	struct inode *dir; /* a reference */
	char name[];	   /* or empty, for the inode itself */
};

/* Lets go of the lock meanwhile. */
static void call_locked(struct ns *ns, struct inode *dir, const char *name)
{
	void (*drop)(void *, struct inode *, const char *) = ns->drop;
	void *context = ns->drop_context;

	if (!drop)
		return;
	ns->dropping = true;
	pthread_mutex_unlock(&ns->lock);
	drop(context, dir, name);
	pthread_mutex_lock(&ns->lock);
	ns->dropping = false;
}

bool ns_set_dropper(struct ns *ns, void (*drop)(void *context, struct inode *dir, const char *name),
		    void *context)
{
	LOCK_GUARD(&ns->lock);

	ns->drop = drop;
	ns->drop_context = context;
	return ns->dropping;
}

static void drop_one(struct work *work)
{
	struct dropping *dropping = container_of(work, struct dropping, work);
	LOCK_GUARD(&dropping->ns->lock);

	call_locked(dropping->ns, dropping->dir, *dropping->name ? dropping->name : NULL);
	inode_put_locked(dropping->ns, dropping->dir, 1);
	free(dropping);
}

/* Without memory, the name just lasts its time. */
void drop_name_locked(struct ns *ns, struct inode *dir, const char *name)
{
	struct dropping *dropping = malloc(sizeof(*dropping) + strlen(name) + 1);

	if (!dropping)
		return;
	*dropping = (struct dropping){ .work.run = drop_one, .ns = ns, .dir = dir };
	stpcpy(dropping->name, name);
	dir->refs++;
	workq_add(ns->dropper, &dropping->work);
}

void ns_announce(struct ns *ns, struct inode *inode, const char *name)
{
	LOCK_GUARD(&ns->lock);

	if (!name)
		inode->unheard++;
	drop_name_locked(ns, inode, name ?: "");
}

uint64_t ns_end_of(struct inode *inode, uint64_t believed)
{
	return inode->unheard ? inode_state(inode).size : believed;
}

bool ns_missed_change(const struct ns_file *open)
{
	return open->unheard != open->inode->unheard;
}

/* Return: whether it can go. */
static bool drop_oldest_locked(struct ns *ns)
{
	struct inode *inode = ns->all, *dir = inode->parent;
	bool idle = inode->file && inode->attached && !inode->opens && !inode->frozen;
	bool kept_dir = !inode->file && inode->kept;
	char name[NAME_MAX + 1];

	inode_use_locked(ns, inode);
	inode_let_go_locked(ns, inode);
	if (idle) {
		stpcpy(name, inode->name);
		dir->refs++;
		call_locked(ns, dir, name);
		inode_put_locked(ns, dir, 1);
	}
	inode_put_locked(ns, inode, 1);
	return idle || kept_dir;
}

/* The kernel forgets in its own time, so what has been dropped is counted as gone. */
static void sweep(struct work *work)
{
	struct ns *ns = container_of(work, struct ns, sweep);
	size_t goal = ns->config.files_max - ns->config.files_max / SWEEP_SHARE;
	LOCK_GUARD(&ns->lock);
	size_t excess = ns->droppable - MIN(ns->droppable, goal);

	ns->sweep_due = false;
	ns->added_since_sweep = 0;
	for (size_t left = ns->count; left && excess && ns->droppable > goal && ns->drop; left--)
		excess -= drop_oldest_locked(ns);
}

/* Files that are open cannot go, so a sweep may achieve nothing, and must not come at every turn.
 */
void drop_excess_locked(struct ns *ns)
{
	if (++ns->added_since_sweep < ns->config.files_max / SWEEP_SHARE ||
	    ns->droppable <= ns->config.files_max || ns->sweep_due)
		return;
	ns->sweep_due = true;
	ns->sweep.run = sweep;
	workq_add(ns->dropper, &ns->sweep);
}

struct barrier {
	struct work work;
	struct ns *ns;
	bool passed;
};

static void pass_barrier(struct work *work)
{
	struct barrier *barrier = container_of(work, struct barrier, work);
	struct ns *ns = barrier->ns;
	LOCK_GUARD(&ns->lock);

	barrier->passed = true;
	pthread_cond_broadcast(&ns->visits_changed);
}

void drop_await(struct ns *ns)
{
	struct barrier barrier = { .work.run = pass_barrier, .ns = ns };
	LOCK_GUARD(&ns->lock);

	workq_add(ns->dropper, &barrier.work);
	while (!barrier.passed)
		pthread_cond_wait(&ns->visits_changed, &ns->lock);
}
