#include "retry.h"

#include <stdlib.h>
#include <string.h>

#include "commit_dirty.h"
#include "commit_failure.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "kept_changes/inventory.h"
#include "log_snapshot.h"
#include "lost_race.h"
#include "upload/multipart.h"
#include "write/commit_requests.h"
#include "write/dirty_file.h"
#include "write/kept_replay.h"

/*
 * The failed commit did reach the store, so that object becomes the base. If the object may have
 * the wrong bytes, the commit stays deferred, and the retry will overwrite the object.
 */
static int adopt_stored_object(struct file *file, const struct store_reply *head)
	REQUIRES(file_io_lock)
{
	bool outdated = store_meta_hash(&head->meta) != store_meta_hash(&file->content.target.meta);

	if (file_adopt_object(file, &head->object, NULL))
		return -ENOMEM;
	if (file->content.deferred->doubted)
		return 0;
	deferred_mark_stored(file);
	if (outdated)
		return file_commit_meta(file);
	file_clear_history(file);
	return 0;
}

/* Whether the object that @head describes was made by the commit that we took to have failed. */
static bool was_stored(const struct kept *kept, const struct store_reply *head)
{
	if (head->result || !meta_same_write(&head->meta, &kept->meta))
		return false;
	/*
	 * After a doubtful transfer, an empty object can be ours too: that is what a server stores
	 * if it ignores the RDMA token.
	 */
	if (kept->doubted)
		return !kept_bytes(kept, KEPT_UNCHANGED) &&
		       (head->object.size == kept->size || !head->object.size);
	return head->object.size == kept->size;
}

static void set_retry_error(struct file *file, const char *why) REQUIRES(file_io_lock)
{
	free(file->retry_error);
	file->retry_error = why ? strdup(why) : NULL;
}

static int settle_conflict(struct file *file) REQUIRES(file_io_lock)
{
	struct err why;
	int ret = file_settle_deferred_race(file, &why);

	set_retry_error(file, ret ? why.msg : NULL);
	return ret == -ESTALE ? deferred_give_up(file, KEPT_CONFLICT, ret) : ret;
}

int retry_check_store(struct file *file)
{
	struct store_req head = { .op = STORE_HEAD, .key = file->content.target.key };
	int ret = store_call(file->cache->store, &head);

	if (ret && ret != -ENOENT) {
		store_report(&head);
		set_retry_error(file, head.reply.err.msg);
		if (!head.reply.expired && ret != -ENOMEM && ret != -ECANCELED)
			deferred_give_up(file, KEPT_REFUSED, ret);
	} else if (was_stored(file->content.deferred, &head.reply)) {
		ret = adopt_stored_object(file, &head.reply);
	} else if (strcmp(ret ? "" : head.reply.object.etag, file->content.target.replaces) != 0) {
		bool is_ours = kept_base_was_queued(file->content.deferred, &head.reply) ||
			       snapshot_was_stored(file, &head.reply);

		ret = is_ours ? file_adopt_object(file, &head.reply.object, NULL)
			      : settle_conflict(file);
	} else {
		ret = 0;
	}
	store_req_fini(&head);
	return ret;
}

/*
 * The store has discarded the multipart upload, so mark the parts that existed only there as lost.
 */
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

/*
 * Clean up after a retry has failed with @error. -ECANCELED counts as transient: it means that this
 * mount is stopping, and the next mount will try again.
 */
static int end_attempt(struct file *file, int error) REQUIRES(file_io_lock)
{
	struct object_upload *upload = &file->content.dirty->upload;
	enum kept_cause cause = error == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED;
	bool transient;

	multipart_drain(upload);
	transient = failure_is_transient(file, error) || error == -ECANCELED;
	set_retry_error(file, upload->failure.message ?: strerror(-error));
	if (upload->failure.doubted && !file->content.deferred->doubted) {
		file->content.deferred->doubted = true;
		kept_write_manifest(file->cache, file->content.deferred);
	}
	if (upload->failure.gone && upload->kept_open) {
		lose_upload(file->content.deferred);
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

static int commit_kept(struct file *file) REQUIRES(file_io_lock)
{
	struct version *stored;
	int ret;

	if (!fits_grid(file, file->content.deferred)) {
		set_retry_error(file, "it needs a mount with the part_size that it was written by");
		return deferred_give_up(file, KEPT_REFUSED, -EINVAL);
	}
	ret = file_begin_dirty(file);
	if (ret)
		return ret;
	file->content.dirty->upload.keeps_write_id = true;
	file->content.dirty->upload.committing = true;
	file->content.dirty->upload.few_retries = file->few_retries;
	ret = kept_replay(file->content.dirty, file->content.deferred)
		      ?: dirty_file_commit(file->content.dirty, &stored);
	return ret ? end_attempt(file, ret) : file_finish_commit(file, stored);
}

int retry_commit(struct file *file)
{
	int ret = retry_check_store(file);

	return ret || !file->content.deferred ? ret : commit_kept(file);
}

static int replay_for_changes(struct file *file, bool empty) REQUIRES(file_io_lock)
{
	int ret = file_begin_dirty(file);

	if (ret || empty)
		return ret ?: dirty_file_truncate(file->content.dirty, 0);
	file->content.dirty->detached = true;
	ret = kept_replay(file->content.dirty, file->content.deferred);
	file->content.dirty->detached = false;
	if (ret)
		file_end_dirty(file, 0);
	return ret;
}

/*
 * If the kept change has an open multipart upload, commit the change first. Otherwise new writes
 * would replace parts of that upload, and after another failure the file could not go back to the
 * kept contents.
 */
int retry_begin_change(struct file *file, bool empty)
{
	int ret = retry_check_store(file);

	if (ret || !file->content.deferred)
		return ret;
	return file->content.deferred->upload_id && !empty ? commit_kept(file)
							   : replay_for_changes(file, empty);
}

/*
 * Take the I/O lock, whatever the result. Return: 0 if the file's commit is deferred; -EALREADY if
 * not; or -EBUSY if the file has newer changes, in which case their commit will store everything.
 */
static int lock_if_deferred(struct file *file) ACQUIRES(file_io_lock)
{
	file_io_lock(file);
	return file->content.dirty ? -EBUSY : file->content.deferred ? 0 : -EALREADY;
}

int file_retry(struct file *file, bool few_retries, struct err *err)
{
	int ret = lock_if_deferred(file);

	set_retry_error(file, NULL);
	file->few_retries = few_retries;
	ret = ret ?: retry_commit(file);
	file->few_retries = false;
	if (ret)
		err_format(err, "%s", file->retry_error ?: strerror(-ret));
	file_io_unlock(file);
	return ret;
}

int file_stop_retrying(struct file *file, enum kept_cause cause)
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
		file_fail(file, -ESTALE);
		deferred_discard(file);
	}
	file_io_unlock(file);
	return ret;
}
