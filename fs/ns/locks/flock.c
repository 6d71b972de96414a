#include "flock.h"

#include "base/thread.h"
#include "cache/journal.h"
#include "flock_table.h"
#include "locked_file.h"
#include "ns/inode/expire_all.h"
#include "ns/inode/invalidate.h"
#include "ns/inode/path_pin.h"

/*
 * Wait once for the entry to change. A holder that is on its way out is waited for even past the
 * deadline, because its program may have seen close(2) return already.
 */
static int wait_locked(struct ns *ns, struct flock_entry *entry, struct lock_wait *wait)
	REQUIRES(ns_lock)
{
	int64_t now = clock_now();
	int ret;

	if (now >= wait->deadline && !entry->unlocking)
		return -EWOULDBLOCK;
	cond_wait_until(&entry->changed, &ns->lock.mutex, now + LOCK_WAIT_POLL);
	UNLOCK(&ns->lock);
	ret = wait->poll ? wait->poll(wait) : 0;
	LOCK(&ns->lock);
	return ret;
}

static void set_mode_locked(struct ns_file *open, enum flock_mode mode) REQUIRES(ns_lock)
{
	struct flock_entry *entry = open->inode->flock;

	entry->shared += (mode == FLOCK_SHARED) - (open->flock.mode == FLOCK_SHARED);
	if (mode == FLOCK_EXCLUSIVE || open->flock.mode == FLOCK_EXCLUSIVE)
		entry->exclusive = mode == FLOCK_EXCLUSIVE ? open : NULL;
	entry->unlocking -= open->flock.unlocking;
	open->flock.unlocking = false;
	open->flock.mode = mode;
	pthread_cond_broadcast(&entry->changed);
}

static void set_mode(struct ns *ns, struct ns_file *open, enum flock_mode mode)
{
	LOCK_GUARD(&ns->lock);

	set_mode_locked(open, mode);
}

/* As in the kernel, a shared lock is given up before the wait for an exclusive one. */
static int lock_on_node(struct ns *ns, struct ns_file *open, enum flock_mode mode,
			struct lock_wait *wait)
{
	LOCK_GUARD(&ns->lock);
	struct flock_entry *entry = open->inode->flock;
	int ret = 0;

	if (open->flock.mode)
		set_mode_locked(open, FLOCK_NONE);
	while (!ret && (entry->exclusive || (mode == FLOCK_EXCLUSIVE && entry->shared)))
		ret = wait_locked(ns, entry, wait);
	if (!ret)
		set_mode_locked(open, mode);
	return ret;
}

/* Return: false if the file has no key. */
static bool get_key(struct ns *ns, const struct ns_file *open, struct ns_key *out)
{
	LOCK_GUARD(&ns->lock);
	const char *key = open->inode->flock->key;

	stpcpy(out->text, key ?: "");
	return key;
}

/* The pin waits for a rename in progress. Return: false if the file no longer has the key @key. */
static bool install_lease(struct ns *ns, struct ns_file *open, const char *key, struct lease *lease)
{
	PIN_PATH(pin, ns, open->inode);
	LOCK_GUARD(&ns->lock);
	struct flock_entry *entry = open->inode->flock;

	if (strcmp(entry->key, key) != 0)
		return false;
	entry->lease = lease;
	return true;
}

static bool is_refusal(int error)
{
	return error == -EWOULDBLOCK || error == -EINTR;
}

static int lock_across_nodes(struct ns *ns, struct ns_file *open, struct lock_wait *wait)
{
	struct lease *lease;
	struct ns_key key;

	while (get_key(ns, open, &key)) {
		int ret = lease_acquire(ns->config.leases, LEASE_FLOCK, key.text, wait, &lease);

		if (ret || !lease)
			return !ret || is_refusal(ret) ? ret : -ENOLCK;
		if (install_lease(ns, open, key.text, lease)) {
			expire_all(ns, EXPIRE_AND_WAIT);
			return locked_file_catch_up(ns, open);
		}
		lease_release(lease);
	}
	return 0;
}

/* Return: whether the handle holds a lease. */
static bool begin_unlock(struct ns *ns, struct ns_file *open)
{
	LOCK_GUARD(&ns->lock);
	struct flock_entry *entry = open->inode->flock;

	if (!open->flock.mode)
		return false;
	entry->unlocking += !open->flock.unlocking;
	open->flock.unlocking = true;
	return open->flock.mode == FLOCK_EXCLUSIVE && entry->lease;
}

static void release_lease(struct ns *ns, struct ns_file *open)
{
	struct lease *lease;

	LOCK(&ns->lock);
	lease = open->inode->flock->lease;
	open->inode->flock->lease = NULL;
	UNLOCK(&ns->lock);
	lease_release(lease);
}

/*
 * The next holder must find the locked file in the bucket, and all that commit=background has
 * queued. If that fails, the lock is dropped all the same: a lock that cannot be given up would
 * stop every node. A truncation through another handle is left out, as it may be that of a program
 * which is waiting to rewrite the file.
 */
static int store_and_release(struct ns *ns, struct ns_file *open)
{
	enum file_flush flush = open->users.changed ? FILE_FLUSH_ALL : FILE_FLUSH_WRITES;
	int ret = open->access & FILE_WRITE ? file_flush(open->handle, flush)
					    : file_commit_for_sync(open->inode->file, true);
	int queued = journal_drain(cache_journal(ns->config.cache));

	release_lease(ns, open);
	return ret ?: queued;
}

/* Unlike a close, this can tell its caller of a background commit that has failed. */
static int unlock_across_nodes(struct ns *ns, struct ns_file *open)
{
	return store_and_release(ns, open) ?: ns_sync_dir(ns, ns->root);
}

static int change_mode(struct ns *ns, struct ns_file *open, enum flock_mode mode,
		       struct lock_wait *wait)
{
	int ret = 0;

	if (mode == open->flock.mode)
		return 0;
	if (mode < open->flock.mode) {
		if (begin_unlock(ns, open))
			ret = unlock_across_nodes(ns, open);
		set_mode(ns, open, mode);
		return ret;
	}
	ret = lock_on_node(ns, open, mode, wait);
	if (ret || mode == FLOCK_SHARED)
		return ret;
	ret = lock_across_nodes(ns, open, wait);
	if (ret) {
		release_lease(ns, open);
		set_mode(ns, open, FLOCK_NONE);
	}
	return ret;
}

/*
 * Threads and processes that share a handle take turns. Return: -EALREADY for an unlock while
 * another call is under way, since the handle then holds no lock that its program knows of.
 */
static int begin_call(struct ns *ns, struct ns_file *open, enum flock_mode mode,
		      struct lock_wait *wait)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = open->inode;
	int ret = flock_table_join_locked(ns, inode);

	if (!ret && open->flock.in_call && !mode)
		return -EALREADY;
	while (!ret && open->flock.in_call)
		ret = wait_locked(ns, inode->flock, wait);
	if (ret)
		return ret;
	inode->flock_users += !open->flock.is_user;
	open->flock.is_user = open->flock.in_call = true;
	return 0;
}

static void end_call(struct ns *ns, struct ns_file *open)
{
	LOCK_GUARD(&ns->lock);

	open->flock.in_call = false;
	pthread_cond_broadcast(&open->inode->flock->changed);
}

int ns_flock(struct ns *ns, struct ns_file *open, enum flock_mode mode, struct lock_wait *wait)
{
	int ret = begin_call(ns, open, mode, wait);

	if (ret)
		return ret == -EALREADY ? 0 : ret;
	ret = change_mode(ns, open, mode, wait);
	if (mode == FLOCK_EXCLUSIVE)
		open->flock.refused = is_refusal(ret);
	end_call(ns, open);
	return ret;
}

static bool yields_locked(const struct ns_file *open) REQUIRES(ns_lock)
{
	struct file_state state = inode_state(open->inode);

	return (open->access & FILE_WRITE) && state.unsaved && !state.size && !state.waiting_since;
}

bool ns_yields_to_lock(struct ns *ns, const struct ns_file *open)
{
	if (!open->flock.refused)
		return false;

	LOCK_GUARD(&ns->lock);
	return yields_locked(open);
}

static bool is_still_used_locked(struct ns *ns, const struct inode *inode) REQUIRES(ns_lock)
{
	for (const struct ns_file *each = ns->files; each && inode->opens > 1; each = each->next)
		if (each->inode == inode && !each->flock.yielded)
			return true;
	return false;
}

/*
 * Several refused handles may be closing at once, and the last to come here acts for all. Once the
 * inode is detached, nobody else can open it.
 */
static bool detach_if_yielding(struct ns *ns, struct ns_file *open)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = open->inode;

	open->flock.yielded = true;
	if (!yields_locked(open) || is_still_used_locked(ns, inode) || inode->frozen)
		return false;
	inode_detach_locked(ns, inode);
	invalidate_expire_locked(ns, inode);
	return true;
}

void flock_discard_if_yielding(struct ns *ns, struct ns_file *open)
{
	if (!open->flock.refused || !detach_if_yielding(ns, open))
		return;
	file_unlink_begin(open->inode->file);
	file_unlink_end(open->inode->file, true);
}

bool flock_begin_close(struct ns *ns, struct ns_file *open)
{
	return open->flock.mode && begin_unlock(ns, open);
}

void flock_close(struct ns *ns, struct ns_file *open)
{
	if (flock_begin_close(ns, open))
		store_and_release(ns, open);
	if (open->flock.mode)
		set_mode(ns, open, FLOCK_NONE);
}

void flock_forget_handle_locked(struct ns *ns, struct ns_file *open)
{
	open->inode->flock_users -= open->flock.is_user;
	if (open->inode->opens == 1)
		flock_table_leave_locked(ns, open->inode);
}
