#include "commit_failure.h"

#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "deferred_commit.h"
#include "kept_changes/inventory.h"
#include "write/kept_save.h"

/* A deleted file is not counted as failed, since nobody will miss its changes. */
static void report_failure(const struct file *file, int error) REQUIRES(file_io_lock)
{
	const char *why = error == -ECANCELED ? "its rewriting was cut short" : strerror(-error);

	log_error("\"%s\" was not stored: %s", file->content.target.key, why);
	if (!file->removed)
		kept_count_failure(file->cache, file->content.target.key, why);
}

bool failure_is_transient(const struct file *file, int error)
{
	return (error == -EIO || error == -ETIMEDOUT || error == -ENOMEM) &&
	       !file->content.dirty->upload.failure.refused;
}

/*
 * Whether the contents are incomplete, because the writer has had an error or will get one on its
 * next write.
 */
static bool is_unfinished(struct file *file) REQUIRES(file_io_lock)
{
	LOCK_GUARD(&file->state_lock);

	return file->in_write_call || file->write_error || file->sync_write ||
	       (file->rewrite.active && file->unreleased);
}

static enum kept_cause cause_of(struct file *file, int error) REQUIRES(file_io_lock)
{
	struct cache *cache = file->cache;

	if (error == -ECANCELED)
		return file_writer_was_killed(file) ? KEPT_KILLED : KEPT_STOPPED;
	if (is_unfinished(file))
		return KEPT_FAILED_WRITE;
	if (!failure_is_transient(file, error))
		return error == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED;
	/*
	 * A new file that was created with O_EXCL may be a lock file. Do not retry it, or it could
	 * appear long after its creator was told that the creation failed.
	 */
	if (file->exclusive && !file->content.base)
		return KEPT_EXCLUSIVE;
	return file->content.deferred || cache->deferred_files < cache->deferred_files_max
		       ? KEPT_OUTAGE
		       : KEPT_OVERFLOW;
}

/* Save the changes to disk. Return: the kept change if the mount is to retry it, or else NULL. */
static struct kept *keep_changes(struct file *file, int error) REQUIRES(file_io_lock)
{
	enum kept_cause cause = cause_of(file, error);
	struct dirty_file *dirty = file->content.dirty;
	struct kept *kept;

	if (!dirty->ranges.total && cause != KEPT_OUTAGE)
		return NULL;
	kept = kept_save(dirty, cause,
			 dirty->upload.failure.message
				 ?: error == -ECANCELED ? NULL
							: strerror(-error));
	if (kept && kept->cause == KEPT_OUTAGE)
		return kept;
	kept_free(kept);
	return NULL;
}

bool failure_keep_changes(struct file *file, int error)
{
	struct kept *kept = NULL;

	if (error == -ESTALE && file_is_being_created(file))
		return false;
	report_failure(file, error);
	if (file->content.dirty && !file->removed && file->change_level != UNCHANGED)
		kept = keep_changes(file, error);
	if (kept && deferred_set(file, kept) == 0) {
		file->deferred_at_failure = file->failure.count + 1;
		return true;
	}
	if (kept)
		kept_stop_retrying(file->cache, kept, KEPT_OVERFLOW);
	kept_free(kept);
	if (!file->content.deferred || deferred_set(file, file->content.deferred))
		return false;

	LOCK_GUARD(&file->state_lock);
	file->failure.reversions++;
	return true;
}
