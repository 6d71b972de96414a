#include "getattr.h"

#include "process/intent.h"
#include "revalidate.h"
#include "root_marker.h"

static bool needs_lookup(struct ns *ns, struct inode *inode, const struct ns_entry *entry)
{
	LOCK_GUARD(&ns->lock);

	return inode->attached && (entry->guessed || (!inode->file && !entry->attr_ttl));
}

/*
 * If a file's object has gone, its attributes can no longer be fetched. A program that has the file
 * open must still be able to see its size.
 */
static bool can_do_with_guess(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode->opens || inode->unlinked || !inode->file;
}

static bool is_open(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode->opens;
}

/* A writer's handle may still await its release. Any other belongs to a program that reads. */
static bool has_been_given_up(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode_state(inode).gave_way && inode->opens == inode->writers;
}

static int refresh(struct ns *ns, struct inode *inode)
{
	PIN_PATH(pin, ns, inode);

	return revalidate_attrs(&pin);
}

int ns_confirm_name(struct ns *ns, struct inode *inode)
{
	return inode->file ? revalidate_if_forgotten(ns, inode) : 0;
}

/* ns_getattr() sees to a file that is not open. */
int ns_confirm_name_for_stat(struct ns *ns, struct inode *inode, pid_t thread)
{
	return revalidate_is_due(ns, inode) && is_open(ns, inode) && caller_stats_by_path(thread)
		       ? ns_confirm_name(ns, inode)
		       : 0;
}

int ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	int ret;

	if (inode == ns->root) {
		root_marker_refresh(ns);
		return ns_peek(ns, inode, out);
	}
	if (has_been_given_up(ns, inode))
		return -ESTALE; /* so that the kernel looks the name up again */
	/* An open file keeps its version, so its fstat() must not depend on the store. */
	ret = is_open(ns, inode) ? 0 : revalidate_if_forgotten(ns, inode);
	if (!ret)
		ret = ns_peek(ns, inode, out);
	if (!ret && needs_lookup(ns, inode, out))
		ret = refresh(ns, inode) ?: ns_peek(ns, inode, out);
	if (!ret && out->has_grown)
		ns_show_growth(ns, inode);
	return !ret && out->guessed && !can_do_with_guess(ns, inode) ? -ESTALE : ret;
}

int attrs_get_meta(struct ns *ns, struct inode *inode, struct fields *out)
{
	LOCK_GUARD(&ns->lock);

	return inode_get_meta_locked(inode, out);
}
