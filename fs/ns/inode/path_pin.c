#include "path_pin.h"

static bool is_frozen_locked(const struct inode *inode) REQUIRES(ns_lock)
{
	while (inode && !inode->frozen)
		inode = inode->parent;
	return inode;
}

static void pin_locked(struct ns *ns, struct inode *inode, struct path_pin *out) REQUIRES(ns_lock)
{
	out->ns = ns;
	out->inode = inode;
	inode_key_locked(inode, &out->key);
	for (; inode; inode = inode->parent)
		inode->pins++;
}

struct path_pin path_pin(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);
	struct path_pin pin;

	while (is_frozen_locked(inode))
		pthread_cond_wait(&ns->pins_changed, &ns->lock.mutex);
	pin_locked(ns, inode, &pin);
	return pin;
}

void path_pin_both(struct ns *ns, struct inode *a, struct inode *b, struct path_pin out[2])
{
	LOCK_GUARD(&ns->lock);

	while (is_frozen_locked(a) || is_frozen_locked(b))
		pthread_cond_wait(&ns->pins_changed, &ns->lock.mutex);
	pin_locked(ns, a, &out[0]);
	pin_locked(ns, b, &out[1]);
}

void path_unpin(struct path_pin *pin)
{
	LOCK_GUARD(&pin->ns->lock);

	for (struct inode *inode = pin->inode; inode; inode = inode->parent)
		if (--inode->pins == 0 && inode->frozen)
			pthread_cond_broadcast(&pin->ns->pins_changed);
}

void path_freeze(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	inode->frozen = true;
	while (inode->pins)
		pthread_cond_wait(&ns->pins_changed, &ns->lock.mutex);
}

void path_thaw_locked(struct ns *ns, struct inode *inode)
{
	inode->frozen = false;
	pthread_cond_broadcast(&ns->pins_changed);
}
