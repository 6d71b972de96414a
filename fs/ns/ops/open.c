#include "open.h"

#include <fcntl.h>
#include <stdlib.h>

#include "close.h"
#include "kernel_retry.h"
#include "ns/lookup/revalidate.h"
#include "open_check.h"

static unsigned access_of(int flags)
{
	unsigned access = (flags & O_ACCMODE) == O_WRONLY ? 0 : FILE_READ;

	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		access |= FILE_WRITE;
	return access;
}

/*
 * The only writer of an empty file gains nothing from the page cache, so its writes bypass the
 * cache. So do those of an appender: the kernel then sends each write(2) in one piece, which no
 * commit can tear, and caches no bytes at offsets that a race may change. The exception is O_DSYNC:
 * the kernel sends the fsync that this flag requires only after writes that went through the page
 * cache.
 *
 * Older kernels keep their cached pages when a write bypasses them. So the next open drops the
 * cached pages, and ns_note_bypass() does that for the handles that are open.
 */
static void choose_caching_locked(struct inode *inode, struct ns_file *open, int flags, bool empty)
	REQUIRES(ns_lock)
{
	bool gains_nothing =
		(flags & (O_APPEND | O_DIRECT)) == O_APPEND || (empty && !inode->opens);

	open->bypass_page_cache = open->access == FILE_WRITE && gains_nothing && !(flags & O_DSYNC);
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

static int add_handle_locked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
	REQUIRES(ns_lock)
{
	bool appends = (access_of(flags) & FILE_WRITE) && (flags & O_APPEND);
	struct ns_file *open = calloc(1, sizeof(*open));

	while (inode->catching_up)
		pthread_cond_wait(&ns->pins_changed, &ns->lock.mutex);
	if (!open ||
	    file_open(inode->file, access_of(flags) | (appends ? FILE_APPEND : 0), &open->handle)) {
		free(open);
		return -ENOMEM;
	}
	close_note_failure_locked(ns, inode); /* a commit may have displaced its bytes just now */
	open->inode = inode;
	open->users.last_changer = &inode->last_changer;
	open->missed_changes = inode->missed_changes;
	open->reversions = inode->reversions;
	open->access = access_of(flags);
	choose_caching_locked(inode, open, flags, !inode_state(inode).size || (flags & O_TRUNC));
	if (open->access & FILE_WRITE)
		inode_count_writers_locked(inode, 1);
	ns->writers += !!(open->access & FILE_WRITE);
	inode->ever_opened = true;
	/* A file that is read and closed within the ttl costs no further request. */
	if (!inode->opens)
		inode->polled_at = clock_now();
	inode->opens++;
	inode->refs++;
	DL_APPEND(ns->files, open);
	*out = open;
	return 0;
}

int open_inode_locked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct file_state state;

	close_note_failure_locked(ns, inode);
	file_state(inode->file, &state);
	if (inode_is_beyond_use_locked(inode, &state))
		inode_detach_locked(ns, inode);
	/* An unlinked file can still be opened, through /proc. */
	if (state.broken || (!inode->attached && (!inode->unlinked || state.lost)) ||
	    needs_fresh_size_locked(inode, flags))
		return -ESTALE;
	return add_handle_locked(ns, inode, flags, out);
}

/* The kernel never gets this handle, so it does not drop the pages that it was to drop. */
static void undo_open(struct ns *ns, struct ns_file *open)
{
	LOCK(&ns->lock);
	open->inode->page_cache_stale |= !open->page_cache_valid;
	UNLOCK(&ns->lock);
	ns_close(ns, open);
}

/*
 * Pinning the path waits for any unlink in progress. An unlink decides at its start whether to keep
 * the file's data for open readers, so it would miss a reader that opened the file midway.
 */
static int open_existing(struct ns *ns, struct inode *inode, int flags,
			 const struct ns_opener *opener, enum open_check *check,
			 struct ns_file **out)
{
	PIN_PATH(pin, ns, inode);
	int ret = 0;

	/*
	 * Check now that the version is current. Otherwise a writer would find out only at its
	 * commit that another client had replaced the object, and a reader at its first read.
	 */
	if (access_of(flags) & FILE_WRITE) {
		ret = revalidate_before_change(&pin);
	} else {
		revalidate_from_prefetch(&pin);
		*check = open_check_choose(ns, inode, flags & O_DIRECT ? NULL : opener);
		if (*check == CHECK_BY_HEAD)
			ret = revalidate_now(&pin);
	}

	LOCK_GUARD(&ns->lock);
	return ret ?: open_inode_locked(ns, inode, flags, out);
}

static int open_checked(struct ns *ns, struct inode *inode, int flags,
			const struct ns_opener *opener, struct ns_file **out)
{
	enum open_check check = CHECK_NOTHING;
	struct ns_file *open;
	int ret = inode->file ? revalidate_if_forgotten(ns, inode) : -EISDIR;

	if (!ret && (access_of(flags) & FILE_WRITE))
		ret = check_not_fenced(ns);
	if (!ret)
		ret = open_existing(ns, inode, flags, opener, &check, &open);
	if (ret)
		return ret;
	if (flags & O_TRUNC)
		ret = file_truncate(open->handle, 0);
	else if (check == CHECK_BY_GET)
		ret = file_fetch_for_open(inode->file);
	if (!ret) {
		*out = open;
		return 0;
	}
	undo_open(ns, open);
	/* The truncation may have waited for another process's commit, which has failed. */
	return inode_state(inode).error ? -ESTALE : ret;
}

static int add_handle(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	PIN_PATH(pin, ns, inode);
	LOCK_GUARD(&ns->lock);

	close_note_failure_locked(ns, inode);
	if (inode_state(inode).lost || needs_fresh_size_locked(inode, flags))
		return -ESTALE;
	return add_handle_locked(ns, inode, flags, out);
}

/*
 * If the commit of another process on this mount has just failed, the new handle fails along with
 * that one's, as if it had been opened a moment earlier.
 */
int open_unchecked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct ns_file *open;
	int ret = access_of(flags) & FILE_WRITE ? check_not_fenced(ns) : 0;

	if (!ret)
		ret = add_handle(ns, inode, flags, &open);
	if (ret)
		return ret;
	ret = flags & O_TRUNC ? file_truncate(open->handle, 0) : 0;
	if (ret && !inode_state(inode).error) {
		undo_open(ns, open);
		return ret;
	}
	*out = open;
	return 0;
}

int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	return open_checked(ns, inode, flags, NULL, out);
}

/* A change must be built on the object's complete metadata, even in a retry. */
int ns_open_for(struct ns *ns, struct inode *inode, int flags, const struct ns_opener *opener,
		struct ns_file **out)
{
	enum open_attempt attempt = kernel_retry_take_open(ns, inode, opener->thread);
	int ret;

	if (attempt == OPEN_RETRY && (access_of(flags) == FILE_READ || inode_state(inode).has_meta))
		return open_unchecked(ns, inode, flags, out);
	ret = open_checked(ns, inode, flags, opener, out);
	if (ret == -ESTALE && attempt == OPEN_FIRST)
		ns_expect_retry(ns, inode, NULL, flags, opener->thread);
	return ret;
}
