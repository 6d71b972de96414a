/* stat.h: turning what is known about an inode into what stat(2) shows. It sends no requests. */
#pragma once

#include "ns_state.h"

/* Fill in the attributes, and how long the kernel may cache them and the name. */
void stat_describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out)
	REQUIRES(ns_lock);

/* How much longer an open file with this @state may go without ns_follow() asking the store. */
int64_t stat_poll_ttl_locked(const struct ns *ns, const struct inode *inode,
			     const struct file_state *state) REQUIRES(ns_lock);

/* The time to show for a directory whose metadata has none. */
struct timespec stat_marker_time_locked(const struct ns *ns, const struct inode *inode)
	REQUIRES(ns_lock);

/* The root of a whole bucket can have no marker, so its attributes are kept only in memory. */
static inline bool can_have_marker(const struct ns *ns, const struct inode *dir)
{
	return dir->parent || ns->root_marker;
}

/* Whether this is the root of a mount that keeps the root's attributes in its prefix's marker. */
static inline bool is_prefix_root(const struct ns *ns, const struct inode *inode)
{
	return inode == ns->root && ns->root_marker;
}
