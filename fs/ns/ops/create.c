/* Creating files, symbolic links and special files. */
#include <fcntl.h>
#include <string.h>

#include "new_attrs.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/stat.h"
#include "ns/inode/thread_runs.h"
#include "ns/locks/exclusive_create.h"
#include "ns/lookup/create_check.h"
#include "open.h"

/* A new file is opened for writing whatever @flags say, so that closing it stores it. */
static int add_and_open(const struct path_pin *dir, const char *name, mode_t type, int flags,
			struct fields *meta, struct ns_entry *entry, struct ns_file **out)
{
	struct ns *ns = dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir->inode, name);
	struct attrs attrs;
	int ret;

	/* The name may have been taken since the kernel looked it up. */
	if (inode && !inode_state(inode).broken)
		return -ESTALE;
	if (inode)
		inode_detach_locked(ns, inode);
	ret = inode_add_locked(ns, dir->inode, name, type, NULL, &inode);
	if (ret)
		return ret;
	meta_read(meta, false, &attrs);
	inode->device = attrs.device;
	file_learn_meta(inode->file, NULL, meta, 0);
	if (flags & O_EXCL)
		file_mark_exclusive(inode->file);
	if (flags & O_TRUNC)
		file_mark_truncated(inode->file);
	name_changes_record_locked(ns, dir->inode, name, false);
	inode->validated_at = clock_now();
	ret = open_inode_locked(ns, inode, flags | O_TRUNC, out);
	if (ret)
		inode_put_locked(ns, inode, 1);
	else
		stat_describe_locked(ns, inode, entry);
	return ret;
}

static int check_name(const struct path_pin *dir, const char *name, int flags, pid_t thread,
		      struct lease **lease)
{
	int ret = check_not_fenced(dir->ns);

	if (!ret && (flags & O_EXCL))
		ret = exclusive_create_claim(dir, name, thread, lease);
	return ret || *lease ? ret : create_check_file(dir, name, flags);
}

static int create(struct ns *ns, struct inode *dir, const char *name, const char *target, int flags,
		  const struct ns_creator *maker, struct ns_entry *entry, struct ns_file **out)
{
	mode_t type = target ? S_IFLNK : (maker->mode & S_IFMT) ?: S_IFREG;
	struct fields meta = { 0 };
	struct lease *lease = NULL;
	PIN_PATH(pin, ns, dir);
	int ret = new_attrs_check_type(ns, type) ?: check_name(&pin, name, flags, maker->thread, &lease)
			  ?: new_attrs_make(&pin, name, type, maker, &meta);

	if (!ret && target)
		meta_set_target(&meta, target);
	if (!ret)
		ret = fields_error(&meta)
			      ?: add_and_open(&pin, name, type, flags, &meta, entry, out);
	fields_free(&meta);
	if (ret) {
		lease_release(lease);
	} else {
		LOCK_GUARD(&ns->lock);

		file_hold_name(entry->inode->file, lease);
		thread_run_note_made_locked(ns, entry->inode, maker->thread, flags & O_EXCL);
	}
	return ret;
}

int ns_open_new(struct ns *ns, struct inode *dir, const char *name, int flags,
		const struct ns_creator *maker, struct ns_entry *entry, struct ns_file **out)
{
	return create(ns, dir, name, NULL, flags, maker, entry, out);
}

int ns_make(struct ns *ns, struct inode *dir, const char *name, const char *target,
	    const struct ns_creator *maker, struct ns_entry *out)
{
	struct ns_file *open;
	struct inode *inode;
	int ret = create(ns, dir, name, target, O_WRONLY, maker, out, &open);

	if (ret)
		return ret;
	inode = out->inode;
	file_mark_exclusive(inode->file);
	if (target)
		ret = file_write_back(open->handle, 0, target, strlen(target));
	ret = ret ?: file_commit_creation(open->handle);
	ns_close(ns, open);
	ret = ret ?: ns_peek(ns, inode, out);
	if (ret)
		ns_forget(ns, inode, 1);
	return ret;
}
