/* Opening and closing files. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "inode.h"

static unsigned access_of(int flags)
{
	unsigned access = (flags & O_ACCMODE) == O_WRONLY ? 0 : FILE_READ;

	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		access |= FILE_WRITE;
	return access;
}

static void count_writer_locked(struct inode *inode, int change)
{
	for (; inode; inode = inode->parent)
		inode->writers += change;
}

/*
 * Older kernels leave cached pages alone when a write goes around them. A reader that was already
 * there would notice by the file's time, but a mapping would not. So the next open empties the
 * cache. Nor does the kernel follow such a write with the fsync that O_DSYNC asks for.
 */
static void choose_caching_locked(struct inode *inode, struct ns_file *open, int flags, bool empty)
{
	open->bypass_page_cache =
		open->access == FILE_WRITE && empty && !inode->opens && !(flags & O_DSYNC);
	open->page_cache_valid = !inode->cache_bypassed;
	inode->bypassers += open->bypass_page_cache;
	inode->cache_bypassed = inode->bypassers > 0;
}

/* The handle takes its own reference to @inode. */
static int open_locked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct file_state state;
	struct ns_file *open;

	file_state(inode->file, &state);
	if (state.broken)
		inode_detach_locked(ns, inode);
	/* An unlinked file can still be opened, through /proc. */
	if (state.broken || (!inode->attached && !inode->unlinked))
		return -ESTALE;
	open = calloc(1, sizeof(*open));
	if (!open || file_open(inode->file, access_of(flags), &open->handle)) {
		free(open);
		return -ENOMEM;
	}
	open->inode = inode;
	open->access = access_of(flags);
	choose_caching_locked(inode, open, flags, !state.size || (flags & O_TRUNC));
	if (open->access & FILE_WRITE)
		count_writer_locked(inode, 1);
	inode->opens++;
	inode->refs++;
	DL_APPEND(ns->files, open);
	*out = open;
	return 0;
}

/* A writer that starts from an old version would only learn so at its commit. */
static int revalidate(struct ns *ns, struct inode *inode)
{
	struct store_req head = { .op = STORE_HEAD, .key = inode->key };
	struct news news = { .asked_at = clock_now() };
	bool needless;
	int ret;

	pthread_mutex_lock(&ns->lock);
	needless = !inode->attached || inode_unsaved_locked(inode);
	pthread_mutex_unlock(&ns->lock);
	if (needless)
		return 0;

	ret = store_call(ns->config.store, &head);
	news.kind = ret ? NEWS_ABSENT : NEWS_FILE;
	news.object = head.reply.object;
	ret = ret == -ENOENT ? 0 : store_report(&head);
	store_req_fini(&head);
	if (!ret) {
		LOCK_GUARD(&ns->lock);
		inode_revalidate_locked(ns, inode, &news);
	}
	return ret;
}

int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct ns_file *open;
	int ret = inode->file ? 0 : -EISDIR;

	if (!ret && (access_of(flags) & FILE_WRITE))
		ret = revalidate(ns, inode);
	if (ret)
		return ret;
	pthread_mutex_lock(&ns->lock);
	ret = open_locked(ns, inode, flags, &open);
	pthread_mutex_unlock(&ns->lock);
	if (ret)
		return ret;
	ret = flags & O_TRUNC ? file_truncate(open->handle, 0) : 0;
	if (ret)
		ns_close(ns, open);
	else
		*out = open;
	return ret;
}

/* A new file is opened for writing whatever @flags say, so that closing it stores it. */
static int add_and_open(struct ns *ns, struct inode *dir, const char *name, int flags,
			struct ns_entry *entry, struct ns_file **out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir, name);
	int ret;

	if (inode && !inode_broken_locked(inode))
		return -EEXIST;
	if (inode)
		inode_detach_locked(ns, inode);
	ret = inode_add_locked(ns, dir, name, false, NULL, &inode);
	if (ret)
		return ret;
	inode->seen_at = clock_now();
	ret = open_locked(ns, inode, flags | O_TRUNC, out);
	if (ret)
		inode_put_locked(ns, inode, 1);
	else
		inode_describe_locked(ns, inode, entry);
	return ret;
}

int ns_open_new(struct ns *ns, struct inode *dir, const char *name, int flags,
		struct ns_entry *entry, struct ns_file **out)
{
	int ret = ns_confirm_absent(ns, dir, name);

	if (!ret)
		ret = add_and_open(ns, dir, name, flags, entry, out);
	/* The name has been taken since the kernel learnt that it was free. */
	return ret == -EEXIST && !(flags & O_EXCL) ? -ESTALE : ret;
}

int ns_close(struct ns *ns, struct ns_file *open)
{
	struct inode *inode = open->inode;
	int ret = file_close(open->handle);
	LOCK_GUARD(&ns->lock);

	DL_DELETE(ns->files, open);
	if (open->access & FILE_WRITE)
		count_writer_locked(inode, -1);
	inode->bypassers -= open->bypass_page_cache;
	inode_closed_locked(ns, inode);
	free(open);
	return ret;
}

int ns_close_all(struct ns *ns, bool cut_off)
{
	struct ns_file *open, *following;
	int first_error = 0;

	DL_FOREACH_SAFE(ns->files, open, following) {
		bool unsaved = inode_unsaved_locked(open->inode); /* no other thread is left */
		int ret;

		if (cut_off)
			file_abandon_rewrite(open->handle);
		ret = file_sync(open->handle);
		ns_close(ns, open);
		if (unsaved && !first_error)
			first_error = ret;
	}
	return first_error;
}
