#include "open.h"

#include <fcntl.h>
#include <stdlib.h>

#include "close.h"
#include "ns/lookup/revalidate.h"

static unsigned access_of(int flags)
{
	unsigned access = (flags & O_ACCMODE) == O_WRONLY ? 0 : FILE_READ;

	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		access |= FILE_WRITE;
	return access;
}

/*
 * The only writer of an empty file gains nothing from the page cache, so its writes bypass the
 * cache. The exception is O_DSYNC: the kernel sends the fsync that this flag requires only after
 * writes that went through the page cache.
 *
 * Older kernels keep their cached pages when a write bypasses them. A read would notice the new
 * mtime, but a mapping would not. So the next open drops the cached pages.
 */
static void choose_caching_locked(struct inode *inode, struct ns_file *open, int flags, bool empty)
	REQUIRES(ns_lock)
{
	open->bypass_page_cache =
		open->access == FILE_WRITE && empty && !inode->opens && !(flags & O_DSYNC);
	open->page_cache_valid = !inode->page_cache_stale;
	inode->bypassers += open->bypass_page_cache;
	inode->page_cache_stale = inode->bypassers > 0;
}

/*
 * With O_APPEND and O_DIRECT, the kernel writes at the size that it has cached. If it has missed a
 * change since, the open must fail once with ESTALE, which makes the kernel look the file up again.
 */
static bool needs_fresh_size_locked(struct inode *inode, int flags) REQUIRES(ns_lock)
{
	if ((flags & (O_APPEND | O_DIRECT)) != (O_APPEND | O_DIRECT) ||
	    inode->missed_at_last_estale == inode->missed_changes)
		return false;
	inode->missed_at_last_estale = inode->missed_changes;
	return true;
}

int open_inode_locked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct file_state state;
	struct ns_file *open;

	close_note_failure_locked(ns, inode);
	file_state(inode->file, &state);
	if (state.broken)
		inode_detach_locked(ns, inode);
	/* An unlinked file can still be opened, through /proc. */
	if (state.broken || (!inode->attached && (!inode->unlinked || state.lost)) ||
	    needs_fresh_size_locked(inode, flags))
		return -ESTALE;
	open = calloc(1, sizeof(*open));
	if (!open || file_open(inode->file, access_of(flags), &open->handle)) {
		free(open);
		return -ENOMEM;
	}
	open->inode = inode;
	open->users.last_changer = &inode->last_changer;
	open->missed_changes = inode->missed_changes;
	open->access = access_of(flags);
	choose_caching_locked(inode, open, flags, !state.size || (flags & O_TRUNC));
	if (open->access & FILE_WRITE)
		inode_count_writers_locked(inode, 1);
	ns->writers += !!(open->access & FILE_WRITE);
	inode->ever_opened = true;
	inode->opens++;
	inode->refs++;
	DL_APPEND(ns->files, open);
	*out = open;
	return 0;
}

/*
 * Pinning the path waits for any unlink in progress. An unlink decides at its start whether to keep
 * the file's data for open readers, so it would miss a reader that opened the file midway.
 */
static int open_existing(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	PIN_PATH(pin, ns, inode);
	int ret = 0;

	/*
	 * Check now that the version is current. Otherwise a writer would find out only at its
	 * commit that another client had replaced the object.
	 */
	if (access_of(flags) & FILE_WRITE)
		ret = revalidate_before_change(&pin);
	else
		revalidate_from_prefetch(&pin);

	LOCK_GUARD(&ns->lock);
	return ret ?: open_inode_locked(ns, inode, flags, out);
}

int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct ns_file *open;
	int ret = inode->file ? revalidate_if_forgotten(ns, inode) : -EISDIR;

	if (!ret && (access_of(flags) & FILE_WRITE))
		ret = check_not_fenced(ns);
	if (!ret)
		ret = open_existing(ns, inode, flags, &open);
	if (ret)
		return ret;
	ret = flags & O_TRUNC ? file_truncate(open->handle, 0) : 0;
	if (ret)
		ns_close(ns, open);
	else
		*out = open;
	return ret;
}
