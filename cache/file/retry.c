/*
 * A file that waits for the store. Its contents are a kept change, which is never altered: each
 * attempt to store it, and each further change, plays it back into a new draft.
 */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "kept/inventory.h"
#include "state.h"

/* Return: the change that the file had, if any. */
static struct kept *swap_deferred(struct file *file, struct kept *kept)
{
	LOCK_GUARD(&file->lock);
	struct kept *old = file->deferred;

	file->deferred = kept;
	file->cache->deferred_files += !!kept - !!old;
	return old;
}

void deferred_discard(struct file *file)
{
	struct kept *kept = swap_deferred(file, NULL);

	if (kept)
		kept_discard(file->cache, kept);
	kept_free(kept);
}

void deferred_mark_stored(struct file *file)
{
	struct kept *kept = file->deferred;

	if (kept && (!file->dirty || file->dirty->upload.keeps_write_id)) {
		log_info("\"%s\" has now been stored, from %s", file->target.key, kept_id(kept));
		free(kept->upload_id); /* it has become the object */
		kept->upload_id = NULL;
	}
	deferred_discard(file);
}

int deferred_set(struct file *file, struct kept *kept)
{
	struct fields meta = { 0 };
	struct kept *old;

	if (fields_copy(&meta, &kept->meta))
		return -ENOMEM;
	file_adopt(file, NULL, &meta);
	pthread_mutex_lock(&file->lock);
	file->size = kept->size;
	pthread_mutex_unlock(&file->lock);
	old = swap_deferred(file, kept);
	if (old && old != kept) {
		kept_discard(file->cache, old);
		kept_free(old);
	}
	return 0;
}

static void fail(struct file *file, int error)
{
	LOCK_GUARD(&file->lock);

	file->error = error;
	file->stored_at = clock_now();
}

int deferred_give_up(struct file *file, enum kept_cause cause, int error)
{
	struct kept *kept = file->deferred;

	fail(file, error);
	if (cause == KEPT_REFUSED || cause == KEPT_CONFLICT || cause == KEPT_INCOMPLETE) {
		free(kept->error);
		kept->error = file->retry_error ? strdup(file->retry_error) : NULL;
	}
	if (kept->cause == KEPT_OUTAGE || cause == KEPT_INCOMPLETE)
		kept_hold_back(file->cache, kept, cause);
	kept_free(swap_deferred(file, NULL));
	return error;
}

/* The commit that failed did reach the store. If its bytes are in doubt, they replace themselves.
 */
static int adopt_stored_object(struct file *file, const struct store_reply *head)
{
	struct version *stored = version_create(file->cache, file->target.key);
	bool outdated = meta_hash(&head->meta) != meta_hash(&file->target.meta);

	if (!stored)
		return -ENOMEM;
	stored->object = head->object;
	file_adopt(file, stored, NULL);
	if (file->deferred->doubted)
		return 0;
	deferred_mark_stored(file);
	return outdated ? file_commit_meta(file) : 0;
}

static bool was_stored(const struct kept *kept, const struct store_reply *head)
{
	if (head->result || !meta_same_write(&head->meta, &kept->meta))
		return false;
	if (kept->doubted) /* a server that ignores a token stores an empty object */
		return !kept_bytes(kept, KEPT_UNCHANGED) &&
		       (head->object.size == kept->size || !head->object.size);
	return head->object.size == kept->size;
}

static void set_retry_error(struct file *file, const char *why)
{
	free(file->retry_error);
	file->retry_error = why ? strdup(why) : NULL;
}

/* Return: 0 if the store still has the base, or has the change itself, which then ends its wait. */
static int check_store(struct file *file)
{
	struct store_req head = { .op = STORE_HEAD, .key = file->target.key };
	int ret = store_call(file->cache->store, &head);

	if (ret && ret != -ENOENT) {
		store_report(&head);
		set_retry_error(file, head.reply.err.msg);
		if (!head.reply.expired && ret != -ENOMEM && ret != -ECANCELED)
			deferred_give_up(file, KEPT_REFUSED, ret);
	} else if (was_stored(file->deferred, &head.reply)) {
		ret = adopt_stored_object(file, &head.reply);
	} else if (strcmp(ret ? "" : head.reply.object.etag, file->target.replaces) != 0) {
		set_retry_error(file, "the object is not the one that was changed");
		ret = deferred_give_up(file, KEPT_CONFLICT, -ESTALE);
	} else {
		ret = 0;
	}
	store_req_fini(&head);
	return ret;
}

static void lose_upload(struct kept *kept)
{
	for (size_t i = 0; i < kept->count; i++) {
		if (kept->ranges[i].kind != KEPT_UPLOADED)
			continue;
		free(kept->ranges[i].receipt);
		kept->ranges[i].receipt = NULL;
		kept->ranges[i].kind = KEPT_LOST;
	}
	free(kept->upload_id);
	kept->upload_id = NULL;
}

/* The mount cancels its requests as it stops, and the next one tries again. */
static int end_attempt(struct file *file, int error)
{
	struct object_upload *upload = &file->dirty->upload;
	enum kept_cause cause = error == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED;
	bool transient;

	multipart_drain(upload);
	transient = failure_is_transient(file, error) || error == -ECANCELED;
	set_retry_error(file, upload->failure.message ?: strerror(-error));
	if (upload->failure.doubted && !file->deferred->doubted) {
		file->deferred->doubted = true;
		kept_write_manifest(file->cache, file->deferred);
	}
	if (upload->failure.gone && upload->kept_open) {
		lose_upload(file->deferred);
		cause = KEPT_INCOMPLETE;
	}
	file_end_dirty(file, 0);
	return transient ? error : deferred_give_up(file, cause, error);
}

static bool fits_grid(const struct file *file, const struct kept *kept)
{
	return kept->size <= file->cache->file_size_max &&
	       (!kept->upload_id || kept->part_size == file->cache->grid.first_size);
}

static int commit_kept(struct file *file)
{
	struct version *stored;
	int ret;

	if (!fits_grid(file, file->deferred)) {
		set_retry_error(file, "it needs a mount with the part_size that it was written by");
		return deferred_give_up(file, KEPT_REFUSED, -EINVAL);
	}
	ret = file_begin_dirty(file);
	if (ret)
		return ret;
	file->dirty->upload.keeps_write_id = true;
	file->dirty->upload.committing = true;
	file->dirty->upload.in_haste = file->in_haste;
	ret = kept_replay(file->dirty, file->deferred) ?: dirty_file_commit(file->dirty, &stored);
	return ret ? end_attempt(file, ret) : file_finish_commit(file, stored);
}

int retry_commit(struct file *file)
{
	int ret = check_store(file);

	return ret || !file->deferred ? ret : commit_kept(file);
}

static int replay_for_changes(struct file *file, bool empty)
{
	int ret = file_begin_dirty(file);

	if (ret || empty)
		return ret ?: dirty_file_truncate(file->dirty, 0);
	file->dirty->detached = true;
	ret = kept_replay(file->dirty, file->deferred);
	file->dirty->detached = false;
	if (ret)
		file_end_dirty(file, 0);
	return ret;
}

/* A draft that changed the parts of the open upload would spoil them for the kept change. */
int retry_begin_change(struct file *file, bool empty)
{
	int ret = check_store(file);

	if (ret || !file->deferred)
		return ret;
	return file->deferred->upload_id && !empty ? commit_kept(file)
						   : replay_for_changes(file, empty);
}

static int by_offset(const void *offset, const void *item)
{
	const struct kept_range *range = item;
	uint64_t off = *(const uint64_t *)offset;

	return off < range->start ? -1 : off >= range->end;
}

int deferred_read(struct file *file, struct read_context *reader, struct range range, char *out)
{
	const struct kept *kept = file->deferred;
	const struct kept_range *each =
		bsearch(&range.start, kept->ranges, kept->count, sizeof(*each), by_offset);
	int ret = 0;

	for (; range_len(range) && !ret; each++) {
		struct range run = { range.start, MIN(range.end, each->end) };

		if (each->kind == KEPT_UPLOADED)
			ret = PART_DROPPED;
		else if (each->kind == KEPT_UNCHANGED)
			ret = version_copy(file->base, reader, run, out);
		else
			ret = kept_read(kept, run.start, range_len(run), out) ? -EIO : 0;
		out += range_len(run);
		range.start = run.end;
	}
	return ret;
}

/* Anything else would need a copy in the store, so the store has to be back. */
int retry_before_rename(struct file *file)
{
	return file->base || file->dirty || file->deferred->upload_id ? file_commit(file)
								      : check_store(file);
}

void deferred_rename(struct file *file)
{
	struct kept *kept = file->deferred;
	char *key = strdup(file->target.key);
	int ret = key ? fields_copy(&kept->meta, &file->target.meta) : -ENOMEM;

	if (key) {
		free(kept->key);
		kept->key = key;
		stpcpy(kept->base.etag, file->target.replaces);
	}
	ret = ret ?: kept_write_manifest(file->cache, kept);
	if (ret)
		log_error("\"%s\": %s" KEPT_NOTE_SUFFIX " still has its old name: %s",
			  file->target.key, kept->path, strerror(-ret));
}

int file_create_waiting(struct cache *cache, struct kept *kept, struct file **out)
{
	struct file *file;
	int ret = file_create(cache, kept->key, kept->has_base_size ? &kept->base : NULL, &file);

	if (ret)
		return ret;
	file_end_dirty(file, 0); /* that of a new file. No other thread knows of it yet. */
	stpcpy(file->target.replaces, kept->base.etag);
	file->target.mtime = (struct timespec){ kept->time / SEC, kept->time % SEC };
	ret = deferred_set(file, kept);
	if (ret)
		file_destroy(file);
	else
		*out = file;
	return ret;
}

/* While a draft lies over the kept change, its writer's commit will see to both. */
static int lock_if_deferred(struct file *file)
{
	file_io_lock(file);
	return file->dirty ? -EBUSY : file->deferred ? 0 : -EALREADY;
}

int file_retry(struct file *file, bool in_haste, struct err *err)
{
	int ret = lock_if_deferred(file);

	set_retry_error(file, NULL);
	file->in_haste = in_haste;
	ret = ret ?: retry_commit(file);
	file->in_haste = false;
	if (ret)
		err_format(err, "%s", file->retry_error ?: strerror(-ret));
	file_io_unlock(file);
	return ret;
}

int file_hold_back(struct file *file, enum kept_cause cause)
{
	int ret = lock_if_deferred(file);

	if (!ret)
		deferred_give_up(file, cause, -ESTALE);
	file_io_unlock(file);
	return ret;
}

int file_discard_waiting(struct file *file)
{
	int ret = lock_if_deferred(file);

	if (!ret) {
		fail(file, -ESTALE);
		deferred_discard(file);
	}
	file_io_unlock(file);
	return ret;
}
