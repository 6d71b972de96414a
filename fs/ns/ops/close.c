#include "close.h"

#include <stdlib.h>

#include "ns/inode/invalidate.h"
#include "ns/locks/flock.h"
#include "ns/prefetch/stat_prefetch.h"
#include "ns/recovery/retry.h"

enum {
	CLOSE_BATCH = 1024
};

/*
 * A "waiting" file has contents on local disk whose commit is being retried. If later changes to
 * the file fail, it reverts to those contents. And appends that lose a race move behind the
 * winner's bytes. The inode stays the same, so the kernel's cached pages are then stale.
 */
void close_note_failure_locked(struct ns *ns, struct inode *inode)
{
	unsigned reversions = inode_state(inode).reversions;

	if (inode->reversions != reversions) {
		inode->reversions = reversions;
		inode->page_cache_stale = true;
		inode->missed_changes++;
		invalidate_locked(ns, inode, "");
	}
	retry_later_locked(ns, inode);
}

void ns_note_failure(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	close_note_failure_locked(ns, inode);
}

int ns_close(struct ns *ns, struct ns_file *open)
{
	struct inode *inode = open->inode;
	bool cold = file_was_cold(open->handle);
	uint64_t size = inode_state(inode).size;
	int ret;

	flock_discard_if_yielding(ns, open);
	flock_close(ns, open);
	ret = file_close(open->handle);

	LOCK_GUARD(&ns->lock);
	if (cold && size <= FILE_WHOLE_MAX) {
		stat_prefetch_note_read(&ns->listings, &inode->parent->listing, size);
		inode->parent->unread_files = 0;
	}
	DL_DELETE(ns->files, open);
	if (inode_state(inode).gave_way)
		invalidate_expire_locked(ns, inode);
	close_note_failure_locked(ns, inode);
	if (open->access & FILE_WRITE)
		inode_count_writers_locked(inode, -1);
	ns->writers -= !!(open->access & FILE_WRITE);
	inode->bypassers -= open->bypass_page_cache;
	flock_forget_handle_locked(ns, open);
	inode_closed_locked(ns, inode);
	free(open);
	return ret;
}

static void release(struct work *work)
{
	struct ns_file *open = container_of(work, struct ns_file, release);
	struct ns *ns = open->ns;

	ns_close(ns, open);
	ns->releases--;
}

void ns_release(struct ns *ns, struct ns_file *open)
{
	open->ns = ns;
	open->release.run = release;
	file_opener_closed(open->handle);
	if (flock_begin_close(ns, open) ||
	    ((open->access & FILE_WRITE) && inode_state(open->inode).unsaved)) {
		ns->releases++;
		workq_add(ns->close_workers, &open->release);
	} else {
		ns_close(ns, open);
	}
}

void ns_describe_close(const struct ns_file *open, struct close_facts *facts)
{
	struct file_state state = inode_state(open->inode);

	facts->inode = open->inode->number;
	facts->writers = state.writers;
	facts->rewriting = state.rewriting;
}

struct close_job {
	struct ns *ns;
	struct ns_file *open;
	bool still_mounted;
	int error;
};

static bool is_unsaved(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode_unsaved_locked(inode);
}

/*
 * An unmount drops the releases that are still on their way, so a file that is left may have been
 * closed. But "umount -f" looks the same to us, and ends the connection under running programs.
 */
static bool is_cut_off(const struct close_job *job)
{
	return job->still_mounted || ((job->open->access & FILE_WRITE) && !job->open->flushed);
}

/* Closing the last writer commits the file. The failure of a dropped release is only logged. */
static void close_one(void *item)
{
	struct close_job *job = item;
	bool cut_off = is_cut_off(job), unsaved = is_unsaved(job->ns, job->open->inode);
	int abandoned = cut_off ? file_abandon_rewrite(job->open->handle) : 0;
	int ret = ns_close(job->ns, job->open);

	job->error = abandoned ?: cut_off && unsaved ? ret : 0;
}

/* Files are closed in parallel, so that a store that is down does not cost a time-out for each. */
int ns_close_all(struct ns *ns, bool still_mounted)
{
	struct close_job batch[CLOSE_BATCH];
	int first_error = 0;

	if (ns->close_workers) /* destroying the queue waits for the releases on it */
		workq_destroy(ns->close_workers);
	ns->close_workers = NULL;
	retry_queue_finish(ns);
	/* No requests are served any more, so only the batches below change the list of files. */
	ASSUME_LOCKED(&ns->lock);
	while (ns->files) {
		size_t count = 0;

		for (struct ns_file *open = ns->files; open && count < CLOSE_BATCH;
		     open = open->next)
			batch[count++] = (struct close_job){ ns, open, still_mounted, 0 };
		workq_run_each(ns->rename_workers, close_one, batch, count, sizeof(*batch));
		for (size_t i = 0; i < count; i++)
			first_error = first_error ?: batch[i].error;
	}
	return first_error;
}
