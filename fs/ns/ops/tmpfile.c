/*
 * O_TMPFILE: making a file that has no name, and linking it into place. Its inode begins detached,
 * like that of a file that was deleted while open.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "mime.h"
#include "new_attrs.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/stat.h"
#include "ns/inode/thread_runs.h"
#include "ns/locks/exclusive_create.h"
#include "ns/locks/flock_rename.h"
#include "ns/lookup/create_check.h"
#include "ns/lookup/result.h"
#include "open.h"

static int add_and_open(const struct path_pin *dir, int flags, struct fields *meta,
			struct ns_entry *entry, struct ns_file **out)
{
	struct ns *ns = dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *inode;
	int ret = inode_add_unnamed_locked(ns, dir->inode, &inode);

	if (ret)
		return ret;
	file_learn_meta(inode->file, NULL, meta, 0);
	ret = open_inode_locked(ns, inode, flags, out);
	if (ret)
		inode_put_locked(ns, inode, 1);
	else
		stat_describe_locked(ns, inode, entry);
	return ret;
}

int ns_open_unnamed(struct ns *ns, struct inode *dir, int flags, const struct ns_creator *maker,
		    struct ns_entry *entry, struct ns_file **out)
{
	struct fields meta = { 0 };
	PIN_PATH(pin, ns, dir);
	int ret = new_attrs_make(&pin, "", S_IFREG, maker, &meta)
			  ?: add_and_open(&pin, flags, &meta, entry, out);

	fields_free(&meta);
	return ret;
}

struct link_op {
	const struct path_pin *dir;
	const char *name;
	struct inode *inode;
	pid_t thread;
};

static int check_inodes(const struct link_op *link)
{
	struct ns *ns = link->dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *holder = inode_child_locked(ns, link->dir->inode, link->name);

	if (!link->inode->unnamed)
		return -EPERM;
	return holder && !inode_state(holder).broken ? -ESTALE : 0;
}

static int set_type_and_ctime(struct fields *meta, const void *arg)
{
	const struct link_op *link = arg;
	struct ns *ns = link->dir->ns;
	struct attrs now = { .known = ns->config.attrs ? ATTR_CTIME : 0 };

	fields_set(meta, META_TYPE, mime_type_of(ns->mime, link->name));
	clock_gettime(CLOCK_REALTIME, &now.ctime);
	meta_write(meta, &now);
	return fields_error(meta);
}

/* Record @result in the tree. On success, the inode takes ownership of @name_copy. */
static void update_inodes(const struct link_op *link, char *name_copy, int result,
			  struct ns_entry *out)
{
	struct inode *inode = link->inode, *dir = link->dir->inode;
	struct ns *ns = link->dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *displaced = inode_child_locked(ns, dir, link->name);

	path_thaw_locked(ns, inode);
	if (result)
		return;
	if (displaced)
		inode_detach_locked(ns, displaced);
	name_changes_record_locked(ns, dir, link->name, false);
	inode_link_locked(ns, inode, dir, name_copy);
	inode->validated_at = clock_now();
	thread_run_note_made_locked(ns, inode, link->thread, true);
	inode_use_locked(ns, inode);
	stat_describe_locked(ns, inode, out);
}

static int store_and_attach(const struct link_op *link, const char *key, struct ns_entry *out)
{
	/* Allocate now, as nothing may fail once the object has been stored. */
	char *name_copy = strdup(link->name);
	struct meta_edit edit = { set_type_and_ctime, link };
	struct ns *ns = link->dir->ns;
	struct flock_moves locks;
	int ret;

	if (!name_copy)
		return -ENOMEM;
	path_freeze(ns, link->inode);
	ret = flock_link_begin(ns, link->inode, key, &locks)
		      ?: file_link(link->inode->file, key, edit);
	flock_rename_end(ns, &locks, key, !ret);
	update_inodes(link, name_copy, ret, out);
	if (ret) {
		lookup_distrust(ns, link->dir->inode, link->name);
		free(name_copy);
	}
	return ret;
}

/* The name is claimed as for O_EXCL, since another node may have made it and not yet stored it. */
int ns_link(struct ns *ns, struct inode *inode, struct inode *dir, const char *name, pid_t thread,
	    struct ns_entry *out)
{
	PIN_PATH(pin, ns, dir);
	struct link_op link = { &pin, name, inode, thread };
	struct lease *lease = NULL;
	struct ns_key key;
	int ret = check_inodes(&link) ?: key_join(ns, &pin.key, name, "", &key);

	if (!ret)
		ret = check_not_fenced(ns) ?: exclusive_create_claim(&pin, name, thread, &lease);
	if (!ret && !lease)
		ret = create_check_file(&pin, name, O_EXCL);
	if (!ret)
		ret = store_and_attach(&link, key.text, out);
	/* After a failure the store may be down, so then nobody waits for the lease to go. */
	if (ret)
		lease_release_later(lease);
	else
		lease_release(lease);
	return ret == -ESTALE ? -EEXIST : ret;
}
