/* Taking turns on a file, and the life of its draft. */
#include "state.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

void turn_take(struct file *file)
{
	LOCK_GUARD(&file->lock);

	while (file->turn_taken)
		pthread_cond_wait(&file->turn_free, &file->lock);
	file->turn_taken = true;
	if (file->draft)
		file->draft->upload.keep_sent = file->readers > 0;
}

void turn_end(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->turn_taken = file->copying = false;
	pthread_cond_signal(&file->turn_free);
}

void turn_expect_copy(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->copying = true;
}

static int check_size(const struct cache *cache, const char *key, uint64_t size)
{
	if (size <= cache->file_size_max)
		return 0;
	log_error("\"%s\": files can be written up to %" PRIu64 " GiB; raise part_size=", key,
		  cache->file_size_max / GIB);
	return -EFBIG;
}

int turn_begin_draft(struct file *file)
{
	const struct fields *stored =
		file->waiting ? &file->waiting->base_meta : &file->target.meta;
	struct draft *draft;
	int ret = draft_create(file->cache, &file->target, file->base, &draft);

	if (ret)
		return ret;
	if (file->base && fields_copy(&draft->upload.base_meta, stored)) {
		draft_destroy(draft);
		return -ENOMEM;
	}
	draft->detached = file->removed;

	LOCK_GUARD(&file->lock);
	draft->upload.keep_sent = file->readers > 0;
	file->draft = draft;
	return 0;
}

int turn_begin_change(struct file *file, uint64_t size)
{
	int ret = turn_check(file) ?: check_size(file->cache, file->target.key, size);

	if (!ret && !file->draft && file->waiting)
		ret = turn_resume(file, !size);
	return ret || file->draft ? ret : turn_begin_draft(file);
}

void turn_adopt(struct file *file, struct version *stored, struct fields *meta)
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
		file->written = false;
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

bool turn_may_pass(const struct file *file, int error)
{
	return (error == -EIO || error == -ETIMEDOUT || error == -ENOMEM) &&
	       !file->draft->upload.refused;
}

/* Whether its writer has had an error, or will at its next write, so that it is not all there. */
static bool is_fragment(struct file *file)
{
	LOCK_GUARD(&file->lock);

	return file->changing || file->write_error || file->sync_write ||
	       (file->rewrite.active && file->at_work);
}

static enum kept_cause cause_of(struct file *file, int error)
{
	struct cache *cache = file->cache;

	if (error == -ECANCELED)
		return was_killed(file) ? KEPT_KILLED : KEPT_STOPPED;
	if (is_fragment(file))
		return KEPT_FAILED_WRITE;
	if (!turn_may_pass(file, error))
		return error == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED;
	if (file->exclusive && !file->base) /* a lock file must not turn up after its time */
		return KEPT_EXCLUSIVE;
	return file->waiting || cache->waiting < cache->waiting_max ? KEPT_OUTAGE : KEPT_OVERFLOW;
}

/* Return: the draft's changes, if the file is to wait for the store with them. */
static struct kept *keep_changes(struct file *file, int error)
{
	enum kept_cause cause = cause_of(file, error);
	struct draft *draft = file->draft;
	struct kept *kept;

	if (!draft->dirty.total && cause != KEPT_OUTAGE)
		return NULL;
	kept = draft_rescue(draft, cause,
			    draft->upload.failure
				    ?: error == -ECANCELED ? NULL
							   : strerror(-error));
	if (kept && kept->cause == KEPT_OUTAGE)
		return kept;
	kept_free(kept);
	return NULL;
}

/* Return: whether the file is to wait for the store, with this draft's changes or earlier ones. */
static bool fail_draft(struct file *file, int error)
{
	struct kept *kept = NULL;

	report_failure(file, error);
	if (file->draft && !file->removed && file->urgency != UNCHANGED)
		kept = keep_changes(file, error);
	if (kept && turn_wait(file, kept) == 0) {
		file->waiting_from = file->failures + 1;
		return true;
	}
	if (kept)
		kept_hold_back(file->cache, kept, KEPT_OVERFLOW);
	kept_free(kept);
	if (!file->waiting || turn_wait(file, file->waiting))
		return false;

	LOCK_GUARD(&file->lock);
	file->reversions++;
	return true;
}

int turn_end_draft(struct file *file, int error)
{
	struct draft *draft = file->draft;
	bool waits;

	if (draft)
		upload_drain(&draft->upload);
	waits = error && fail_draft(file, error);
	if (draft)
		draft_detach(draft);
	pthread_mutex_lock(&file->lock);
	file->draft = NULL;
	file->rewrite = (struct rewrite){ 0 };
	file->sync_write = false;
	file->error = waits ? 0 : error;
	file->failures += error != 0;
	file->last_failure = error ?: file->last_failure;
	file->stored_at = clock_now();
	pthread_mutex_unlock(&file->lock);
	file->urgency = UNCHANGED;
	file->write_error = 0;
	if (draft)
		draft_destroy(draft);
	return file->error && file->waiting ? turn_hold_back(file, KEPT_OVERFLOW, error) : error;
}

int turn_commit_meta(struct file *file)
{
	int ret = turn_begin_draft(file) ?: draft_truncate(file->draft, file->size);

	if (ret)
		return turn_end_draft(file, ret);
	fields_free(&file->draft->upload.base_meta); /* what the object has now is out of date */
	file->urgency = CHANGED;
	return turn_commit(file);
}

/* Metadata that has changed since a multipart upload began follows in a commit of its own. */
int turn_conclude(struct file *file, struct version *stored)
{
	struct upload *upload = &file->draft->upload;
	bool outdated = upload->meta_outdated;
	int ret = outdated ? upload_wanted_meta(upload, &upload->meta) : 0;

	turn_adopt(file, stored, ret ? NULL : &upload->meta);
	turn_stored_waiting(file);
	turn_end_draft(file, 0);
	if (ret)
		return turn_end_draft(file, ret);
	return outdated ? turn_commit_meta(file) : 0;
}

/* Return: why a rewrite may not take the place of the old object. Otherwise it is one no more. */
static int release_rewrite(struct file *file)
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
	ret = draft_pad(file->draft) ?: draft_commit(file->draft, &stored);
	if (ret) {
		if (draft_truncate(file->draft, file->size))
			file->write_error = ret;
		return turn_end_draft(file, ret);
	}
	file->draft->upload.meta_outdated = true; /* so that a second commit follows */
	return turn_conclude(file, stored);
}

int turn_commit(struct file *file)
{
	struct version *stored;
	int ret;

	if (file->removed)
		return file->error;
	/* A draft is made before its first write can fail. */
	if (file->draft && file->urgency == UNCHANGED)
		turn_end_draft(file, 0);
	if (!file->draft)
		return file->waiting ? turn_store_waiting(file) : file->error;
	ret = release_rewrite(file) ?: draft_commit(file->draft, &stored);
	if (ret == DRAFT_SPARE_PARTS)
		return commit_padded(file);
	return ret ? turn_end_draft(file, ret) : turn_conclude(file, stored);
}

int turn_check(struct file *file)
{
	int ret = 0;

	if (file->draft && !file->removed)
		ret = was_killed(file) ? -ECANCELED : upload_error(&file->draft->upload);
	return ret ? turn_end_draft(file, ret) : file->error;
}

int turn_commit_early(struct file *file)
{
	if (file->removed) {
		log_error("\"%s\" was deleted, and the mount no longer holds all of it",
			  file->target.key);
		return -ESTALE;
	}
	log_info("\"%s\": committing early, to get at data that has been uploaded",
		 file->target.key);
	return turn_commit(file);
}

int turn_relabel(struct file *file, const struct fields *meta)
{
	struct target target = file->target;
	struct version *stored;
	int ret;

	target.meta = (struct fields){ 0 };
	turn_expect_copy(file);
	ret = fields_copy(&target.meta, meta) ?: store_as(file->base, &target, &stored);
	if (!ret)
		turn_adopt(file, stored, &target.meta);
	else if (ret == -ESTALE)
		file->base->gone = true;
	fields_free(&target.meta);
	return ret;
}

int store_as(struct version *source, struct target *target, struct version **out)
{
	struct draft *draft;
	int ret = check_size(source->cache, target->key, source->object.size)
			  ?: draft_create(source->cache, target, source, &draft);

	if (ret)
		return ret;
	ret = draft_commit(draft, out);
	if (!ret)
		fields_move(&target->meta, &draft->upload.meta);
	draft_detach(draft);
	draft_destroy(draft);
	return ret;
}
