/* For "s3rdmafs sync" and unmounting: store everything that has been closed below a directory. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cache/journal.h"
#include "ns/inode/path_pin.h"
#include "retry.h"

struct sync_job {
	struct inode *inode; /* holds a reference */
	bool open_too;
	int error;
};

static bool is_below_locked(const struct inode *inode, const struct inode *top) REQUIRES(ns_lock)
{
	while (inode && inode != top)
		inode = inode->attached ? inode->parent : NULL;
	return inode;
}

static void add_locked(struct inode *inode, struct inode *top, struct sync_job *all, size_t *count)
	REQUIRES(ns_lock)
{
	if (!is_below_locked(inode, top))
		return;
	if (all) {
		inode->refs++;
		all[*count].inode = inode;
	}
	++*count;
}

/*
 * Collect the files at or below @top that are waiting or open for writing. A file may be collected
 * more than once. If @all is NULL, only count them.
 */
static size_t gather_locked(struct ns *ns, struct inode *top, struct sync_job *all)
	REQUIRES(ns_lock)
{
	size_t count = 0;

	for (struct inode *inode = ns->retries.queue; inode; inode = inode->queue_next)
		add_locked(inode, top, all, &count);
	for (struct ns_file *open = ns->files; open; open = open->next)
		if (open->access & FILE_WRITE)
			add_locked(open->inode, top, all, &count);
	return count;
}

static struct sync_job *gather(struct ns *ns, struct inode *top, size_t *count)
{
	LOCK_GUARD(&ns->lock);
	struct sync_job *all = calloc(gather_locked(ns, top, NULL) + 1, sizeof(*all));

	*count = all ? gather_locked(ns, top, all) : 0;
	return all;
}

static void sync_one(void *item)
{
	struct sync_job *job = item;
	struct inode *inode = job->inode;
	int64_t waiting_since = inode_state(inode).waiting_since;

	job->error = file_commit_for_sync(inode->file, job->open_too);
	/* file_commit_for_sync() returns 0 if the commit failed but will be retried. */
	if (!job->error && inode_state(inode).waiting_since > waiting_since)
		job->error = -EIO;
}

/* Return: whether that has changed @key. */
static bool update_key(struct ns *ns, struct inode *inode, struct ns_key *key)
{
	struct path_pin pin = path_pin(ns, inode);
	bool changed = strcmp(key->text, pin.key.text) != 0;

	*key = pin.key;
	path_unpin(&pin);
	return changed;
}

/* A rename can carry the queued changes off to other keys during the wait. */
static int wait_for_queue(struct ns *ns, struct inode *top, enum journal_patience patience)
{
	struct journal *journal = cache_journal(ns->config.cache);
	struct ns_key key = { "/" }; /* no inode has this key */
	int ret = 0;

	while (!ret && journal && update_key(ns, top, &key))
		ret = journal_wait(journal, key.text, patience);
	return ret;
}

int ns_sync_dir(struct ns *ns, struct inode *dir)
{
	return wait_for_queue(ns, dir, JOURNAL_PATIENTLY);
}

/*
 * First commit the files in parallel, and then retry those that are waiting. Once the store seems
 * to be down, the remaining retries are skipped, as each would only time out.
 *
 * The commits run on the close workers. On the rename workers they could deadlock, by waiting for a
 * file that a rename holds while the rename waits for a worker.
 */
int ns_sync(struct ns *ns, struct inode *top, enum ns_sync mode)
{
	size_t count;
	struct sync_job *all = gather(ns, top, &count);
	int error = all ? 0 : -ENOMEM, queue_error;
	bool given_up = false;

	for (size_t i = 0; i < count; i++)
		all[i].open_too = mode == NS_SYNC_OPEN_TOO;
	workq_run_each(ns->close_workers, sync_one, all, count, sizeof(*all));
	for (size_t i = 0; i < count; i++) {
		error = error ?: all[i].error;
		given_up |= all[i].error == -EIO && inode_state(all[i].inode).waiting_since;
	}
	for (size_t i = 0; i < count; i++) {
		bool was_waiting = inode_state(all[i].inode).waiting_since;
		struct file_state state;

		given_up = given_up ||
			   retry_now(ns, all[i].inode,
				     mode == NS_SYNC_CLOSED ? RETRY_PATIENTLY : RETRY_BRIEFLY);
		state = inode_state(all[i].inode);
		if (was_waiting && (state.waiting_since || state.error) && !state.lost)
			error = error ?: -EIO;
		ns_forget(ns, all[i].inode, 1);
	}
	free(all);
	if (!given_up)
		retry_queue_wake(ns);
	queue_error = wait_for_queue(
		ns, top, mode == NS_SYNC_CLOSED ? JOURNAL_PATIENTLY : JOURNAL_UNLESS_STALLED);
	return error ?: given_up ? -EIO : queue_error;
}

struct kept_count {
	struct ns_key key;
	bool is_dir;
	uint64_t count;
};

/*
 * Only closed files count. So skip a rewrite whose writer was killed, or was cut off by an unmount.
 */
static int count_if_below(void *context, const char *path, const struct kept *kept, int error)
{
	struct kept_count *tally = context;
	const char *rest = skip_prefix(kept->key, tally->key.text);

	tally->count += rest && (tally->is_dir || !*rest) && kept->cause != KEPT_KILLED &&
			kept->cause != KEPT_STOPPED;
	return 0;
}

int ns_count_kept(struct ns *ns, struct inode *top, uint64_t *out)
{
	struct kept_count tally = { .is_dir = !top->file };
	int ret;

	LOCK(&ns->lock);
	inode_key_locked(top, &tally.key);
	UNLOCK(&ns->lock);
	ret = kept_scan_ours(ns->config.cache, count_if_below, &tally);
	*out = tally.count;
	return ret;
}
