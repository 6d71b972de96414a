/* flush, fsync and close: which of these calls commit a file, and what they return. */
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "cache/journal.h"
#include "commit.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "log_commit.h"

void file_opener_closed(struct file_handle *handle)
{
	LOCK_GUARD(&handle->file->state_lock);

	handle->file->unreleased -= handle->unreleased;
	handle->unreleased = false;
}

static void record_flush(struct file_handle *handle)
{
	LOCK_GUARD(&handle->file->state_lock);

	handle->file->unflushed -= handle->unflushed;
	handle->unflushed = false;
}

int file_flush(struct file_handle *handle, enum file_flush flush)
{
	struct file *file = handle->file;
	int ret;

	if (!(handle->access & FILE_WRITE))
		return 0;
	record_flush(handle);
	ret = handle_error(handle);
	if (flush == FILE_FLUSH_NOTHING && ret != -ECANCELED)
		return ret;
	file_io_lock(file);
	if (!handle_error(handle) &&
	    (flush == FILE_FLUSH_ALL || file->change_level != ONLY_EMPTIED))
		ret = file_commit(file);
	else
		ret = file_check_failure(file) ?: handle_error(handle);
	file_io_unlock(file);
	return ret;
}

static void end_rewrite(struct file *file) REQUIRES(file_io_lock)
{
	LOCK_GUARD(&file->state_lock);

	file->rewrite.active = false;
}

int file_commit_now(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret;

	file_io_lock(file);
	if (handle_error(handle)) {
		ret = file_check_failure(file) ?: handle_error(handle);
	} else {
		end_rewrite(file);
		ret = file_commit(file);
	}
	file_io_unlock(file);
	return ret;
}

int file_commit_creation(struct file_handle *handle)
{
	LOCK(&handle->file->state_lock);
	handle->file->history.creating = true;
	UNLOCK(&handle->file->state_lock);
	return file_commit_now(handle);
}

/* Set @key and @etag to the file's. Return: whether that has changed @key. */
static bool has_moved_on(struct file *file, char key[STORE_KEY_MAX + 1], char etag[STORE_ETAG_SIZE])
{
	bool moved;

	file_io_lock(file);
	moved = !file->removed && strcmp(key, file->content.target.key) != 0;
	stpcpy(key, file->content.target.key);
	stpcpy(etag, file->content.target.replaces);
	file_io_unlock(file);
	return moved;
}

/* A rename can carry the queued contents off to another key during the wait. */
int file_sync(struct file_handle *handle)
{
	struct journal *journal = handle->file->cache->journal;
	char key[STORE_KEY_MAX + 1] = "", etag[STORE_ETAG_SIZE];
	int ret = file_commit_now(handle);

	while (!ret && journal && has_moved_on(handle->file, key, etag))
		ret = journal_wait_version(journal, key, etag);
	return ret;
}

/* Whether file_commit_for_sync() is to commit the file. */
static bool is_due(struct file *file, bool open_too)
{
	LOCK_GUARD(&file->state_lock);

	return file->content.dirty && (!file->unreleased || (open_too && !file->rewrite.active));
}

/* Checking first without the I/O lock avoids waiting for a writer whose file would be skipped. */
int file_commit_for_sync(struct file *file, bool open_too)
{
	int ret;

	if (!is_due(file, open_too))
		return 0;
	file_io_lock(file);
	if (is_due(file, open_too))
		file_commit(file);
	ret = file->failure.error;
	file_io_unlock(file);
	return ret == -ECANCELED ? 0 : ret;
}

/*
 * Only the rewrite of a binary file is abandoned when its writer is killed. An empty file counts as
 * binary, since it may be a checkpoint whose writer was killed before its first write.
 */
void file_writer_killed(struct file_handle *handle)
{
	struct rewrite *rewrite = &handle->file->rewrite;
	LOCK_GUARD(&handle->file->state_lock);

	/*
	 * If the file has failed since this handle was opened, the handle has had no part in the
	 * current rewrite. The death of its process then does not matter.
	 */
	rewrite->killed |= rewrite->active && !rewrite->is_text &&
			   handle->failures == handle->file->failure.count;
}

int file_abandon_rewrite(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret = 0;

	file_io_lock(file);
	if (file->content.dirty && !file->removed &&
	    (file->rewrite.active ||
	     (file->content.base && !file->content.deferred &&
	      file->content.dirty->base_len < file->content.base->object.size)))
		ret = file_end_dirty(file, -ECANCELED);
	file_io_unlock(file);
	return ret;
}

/* Return: whether it was the last writer. */
static bool count_handle_out(struct file_handle *handle)
{
	struct file *file = handle->file;
	LOCK_GUARD(&file->state_lock);

	file->readers -= !!(handle->access & FILE_READ);
	file->appenders -= !!(handle->access & FILE_APPEND);
	return (handle->access & FILE_WRITE) && --file->writers == 0;
}

/*
 * Commit after the last writer has closed the file. Another writer may have opened and truncated
 * the file while we waited for the I/O lock. In that case the commit is left to that writer's
 * close.
 */
static int commit_at_release(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret;

	file_io_lock(file);
	ret = file_check_failure(file);
	if (!file_has_writers(file)) {
		file->log.has_new_name = false;
		if (!ret && file->content.dirty)
			ret = file_commit(file);
	}
	file_io_unlock(file);
	log_stop_timer(file);
	return ret ?: handle_error(handle);
}

int file_close(struct file_handle *handle)
{
	int ret = 0;

	record_flush(handle);
	file_opener_closed(handle);
	if (count_handle_out(handle) ||
	    ((handle->access & FILE_WRITE) && handle_error(handle) == -ECANCELED))
		ret = commit_at_release(handle);
	read_context_fini(handle->file->cache, &handle->reader);
	free(handle);
	return ret;
}
