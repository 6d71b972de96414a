#include "path_pin.h"

#include "base/thread.h"

static bool is_frozen_locked(const struct inode *inode)
{
	while (inode && !inode->frozen)
		inode = inode->parent;
	return inode;
}

static void enter_locked(struct ns *ns, struct inode *inode, struct visit *out)
{
	out->ns = ns;
	out->inode = inode;
	inode_key_locked(inode, &out->key);
	for (; inode; inode = inode->parent)
		inode->visits++;
}

struct visit visit_begin(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);
	struct visit visit;

	while (is_frozen_locked(inode))
		pthread_cond_wait(&ns->visits_changed, &ns->lock);
	enter_locked(ns, inode, &visit);
	return visit;
}

void visit_begin_both(struct ns *ns, struct inode *a, struct inode *b, struct visit out[2])
{
	LOCK_GUARD(&ns->lock);

	while (is_frozen_locked(a) || is_frozen_locked(b))
		pthread_cond_wait(&ns->visits_changed, &ns->lock);
	enter_locked(ns, a, &out[0]);
	enter_locked(ns, b, &out[1]);
}

void visit_end(struct visit *visit)
{
	LOCK_GUARD(&visit->ns->lock);

	for (struct inode *inode = visit->inode; inode; inode = inode->parent)
		if (--inode->visits == 0 && inode->frozen)
			pthread_cond_broadcast(&visit->ns->visits_changed);
}

void visit_freeze(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	inode->frozen = true;
	while (inode->visits)
		pthread_cond_wait(&ns->visits_changed, &ns->lock);
}

void visit_thaw_locked(struct ns *ns, struct inode *inode)
{
	inode->frozen = false;
	pthread_cond_broadcast(&ns->visits_changed);
}
