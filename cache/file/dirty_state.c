/* Taking turns on a file, and the life of its draft. */
#include "state.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

void file_io_lock(struct file *file)
{
	LOCK_GUARD(&file->lock);

	while (file->turn_taken)
		pthread_cond_wait(&file->turn_free, &file->lock);
	file->turn_taken = true;
	if (file->dirty)
		file->dirty->upload.keep_sent = file->readers > 0;
}

void file_io_unlock(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->turn_taken = file->copying = false;
	pthread_cond_signal(&file->turn_free);
}

void file_expect_copy(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->copying = true;
}

int file_begin_dirty(struct file *file)
{
	const struct fields *stored =
		file->deferred ? &file->deferred->base_meta : &file->target.meta;
	struct dirty_file *dirty;
	int ret = dirty_file_create(file->cache, &file->target, file->base, &dirty);

	if (ret)
		return ret;
	if (file->base && fields_copy(&dirty->upload.base_meta, stored)) {
		dirty_file_destroy(dirty);
		return -ENOMEM;
	}
	dirty->detached = file->removed;

	LOCK_GUARD(&file->lock);
	dirty->upload.keep_sent = file->readers > 0;
	file->dirty = dirty;
	return 0;
}

int file_begin_change(struct file *file, uint64_t size)
{
	int ret = file_check_failure(file)
			  ?: dirty_file_check_size(file->cache, file->target.key, size);

	if (!ret && !file->dirty && file->deferred)
		ret = retry_begin_change(file, !size);
	return ret || file->dirty ? ret : file_begin_dirty(file);
}

void file_adopt(struct file *file, struct version *stored, struct fields *meta)
{
	LOCK_GUARD(&file->lock);

	if (stored) {
		version_put(file->base);
		file->base = stored;
		memcpy(file->target.replaces, stored->object.etag, sizeof(file->target.replaces));
		file->stored_at = clock_now();
	}
	if (meta) {
		fields_move(&file->target.meta, meta);
		file->has_meta = true;
		file->meta_marked_written = false;
	}
}

/* Nobody misses the changes to a file that has been removed. */
static void report_failure(const struct file *file, int error)
{
	struct cache *cache = file->cache;
	const char *why = error == -ECANCELED ? "its rewriting was cut short" : strerror(-error);

	log_error("\"%s\" was not stored: %s", file->target.key, why);
	if (file->removed)
		return;

	LOCK_GUARD(&cache->lock);
	cache->failed_files++;
	err_format(&cache->last_failed_file, "\"%.200s\": %s", file->target.key, why);
}

static bool was_killed(struct file *file)
{
	LOCK_GUARD(&file->lock);

	return file->rewrite.killed;
}

bool failure_is_transient(const struct file *file, int error)
{
	return (error == -EIO || error == -ETIMEDOUT || error == -ENOMEM) &&
	       !file->dirty->upload.failure.refused;
}

/* Whether its writer has had an error, or will at its next write, so that it is not all there. */
static bool is_fragment(struct file *file)
{
	LOCK_GUARD(&file->lock);

	return file->in_write_call || file->write_error || file->sync_write ||
	       (file->rewrite.active && file->at_work);
}

static enum kept_cause cause_of(struct file *file, int error)
{
	struct cache *cache = file->cache;

	if (error == -ECANCELED)
		return was_killed(file) ? KEPT_KILLED : KEPT_STOPPED;
	if (is_fragment(file))
		return KEPT_FAILED_WRITE;
	if (!failure_is_transient(file, error))
		return error == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED;
	if (file->exclusive && !file->base) /* a lock file must not turn up after its time */
		return KEPT_EXCLUSIVE;
	return file->deferred || cache->deferred_files < cache->deferred_files_max ? KEPT_OUTAGE
										   : KEPT_OVERFLOW;
}

/* Return: the draft's changes, if the file is to wait for the store with them. */
static struct kept *keep_changes(struct file *file, int error)
{
	enum kept_cause cause = cause_of(file, error);
	struct dirty_file *dirty = file->dirty;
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

/* Return: whether the file is to wait for the store, with this draft's changes or earlier ones. */
static bool save_failed_changes(struct file *file, int error)
{
	struct kept *kept = NULL;

	report_failure(file, error);
	if (file->dirty && !file->removed && file->change_level != UNCHANGED)
		kept = keep_changes(file, error);
	if (kept && deferred_set(file, kept) == 0) {
		file->deferred_at_failure = file->failures + 1;
		return true;
	}
	if (kept)
		kept_hold_back(file->cache, kept, KEPT_OVERFLOW);
	kept_free(kept);
	if (!file->deferred || deferred_set(file, file->deferred))
		return false;

	LOCK_GUARD(&file->lock);
	file->reversions++;
	return true;
}

int file_end_dirty(struct file *file, int error)
{
	struct dirty_file *dirty = file->dirty;
	bool deferred;

	if (dirty)
		multipart_drain(&dirty->upload);
	deferred = error && save_failed_changes(file, error);
	if (dirty)
		dirty_file_detach(dirty);
	pthread_mutex_lock(&file->lock);
	file->dirty = NULL;
	file->rewrite = (struct rewrite){ 0 };
	file->sync_write = false;
	file->error = deferred ? 0 : error;
	file->failures += error != 0;
	file->last_failure = error ?: file->last_failure;
	file->stored_at = clock_now();
	pthread_mutex_unlock(&file->lock);
	file->change_level = UNCHANGED;
	file->write_error = 0;
	if (dirty)
		dirty_file_destroy(dirty);
	return file->error && file->deferred ? deferred_give_up(file, KEPT_OVERFLOW, error) : error;
}

int file_commit_meta(struct file *file)
{
	int ret = file_begin_dirty(file) ?: dirty_file_truncate(file->dirty, file->size);

	if (ret)
		return file_end_dirty(file, ret);
	fields_free(&file->dirty->upload.base_meta); /* what the object has now is out of date */
	file->change_level = CHANGED;
	return file_commit(file);
}

/* Metadata that has changed since a multipart upload began follows in a commit of its own. */
int file_finish_commit(struct file *file, struct version *stored)
{
	struct object_upload *upload = &file->dirty->upload;
	bool outdated = upload->meta_outdated;
	int ret = outdated ? upload_wanted_meta(upload, &upload->meta) : 0;

	file_adopt(file, stored, ret ? NULL : &upload->meta);
	deferred_mark_stored(file);
	file_end_dirty(file, 0);
	if (ret)
		return file_end_dirty(file, ret);
	return outdated ? file_commit_meta(file) : 0;
}

/* Return: why a rewrite may not take the place of the old object. Otherwise it is one no more. */
static int approve_rewrite(struct file *file)
{
	LOCK_GUARD(&file->lock);

	if (file->rewrite.killed)
		return -ECANCELED;
	if (file->rewrite.active && file->write_error)
		return file->write_error;
	file->rewrite.active = false;
	return 0;
}

/* The only way to save parts that have been dropped. Others see the padding for a moment. */
static int commit_padded(struct file *file)
{
	struct version *stored;
	int ret;

	log_info("\"%s\": committing early, with zeros for the parts that were cut off",
		 file->target.key);
	ret = dirty_file_pad(file->dirty) ?: dirty_file_commit(file->dirty, &stored);
	if (ret) {
		if (dirty_file_truncate(file->dirty, file->size))
			file->write_error = ret;
		return file_end_dirty(file, ret);
	}
	file->dirty->upload.meta_outdated = true; /* so that a second commit follows */
	return file_finish_commit(file, stored);
}

int file_commit(struct file *file)
{
	struct version *stored;
	int ret;

	if (file->removed)
		return file->error;
	/* A draft is made before its first write can fail. */
	if (file->dirty && file->change_level == UNCHANGED)
		file_end_dirty(file, 0);
	if (!file->dirty)
		return file->deferred ? retry_commit(file) : file->error;
	ret = approve_rewrite(file) ?: dirty_file_commit(file->dirty, &stored);
	if (ret == COMMIT_NEEDS_PADDING)
		return commit_padded(file);
	return ret ? file_end_dirty(file, ret) : file_finish_commit(file, stored);
}

int file_check_failure(struct file *file)
{
	int ret = 0;

	if (file->dirty && !file->removed)
		ret = was_killed(file) ? -ECANCELED : upload_error(&file->dirty->upload);
	return ret ? file_end_dirty(file, ret) : file->error;
}

int file_commit_early(struct file *file)
{
	if (file->removed) {
		log_error("\"%s\" was deleted, and the mount no longer holds all of it",
			  file->target.key);
		return -ESTALE;
	}
	log_info("\"%s\": committing early, to get at data that has been uploaded",
		 file->target.key);
	return file_commit(file);
}

int store_new_meta(struct file *file, const struct fields *meta)
{
	struct commit_target target = file->target;
	struct version *stored;
	int ret;

	target.meta = (struct fields){ 0 };
	file_expect_copy(file);
	ret = fields_copy(&target.meta, meta) ?: copy_version(file->base, &target, &stored);
	if (!ret)
		file_adopt(file, stored, &target.meta);
	else if (ret == -ESTALE)
		file->base->gone = true;
	fields_free(&target.meta);
	return ret;
}
