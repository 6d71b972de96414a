#include "commit_dirty.h"

#include "base/log.h"
#include "base/thread.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "lost_race.h"
#include "write/append_commit.h"
#include "write/commit_requests.h"
#include "write/dirty_file.h"

/* Copying a larger object would hold up its writer for too long, just to record its ancestry. */
#define ANCESTRY_COPY_MAX GIB

/* Whether the store has shown the base during this very system call. */
static bool was_just_seen(const struct file *file) REQUIRES(file_io_lock)
{
	return store_call_start() &&
	       file->content.seen_at > MAX(store_call_start(), file->content.stored_at);
}

int file_copy_in_place(struct file *file, const struct fields *meta)
{
	struct commit_target target = file->content.target;
	struct version *stored;
	int ret;

	target.meta = (struct fields){ 0 };
	target.intent = (struct write_intent){ .kind = WRITE_NO_BYTES,
					       .sets_attrs = !meta_same_attrs(
						       meta, &file->content.target.meta) };
	target.just_checked = was_just_seen(file);
	file_expect_copy(file);
	ret = fields_copy(&target.meta, meta)
		      ?: copy_version(file->content.base, &file->content.target.meta, &target,
				      &stored);
	if (!ret)
		file_adopt(file, stored, &target.meta);
	else if (ret == -ESTALE)
		file->content.base->gone = true;
	fields_free(&target.meta);
	return ret;
}

bool file_needs_ancestry_copy(const struct dirty_file *dirty)
{
	return dirty->upload.lacks_ancestry && dirty->base_len &&
	       (dirty->size <= ANCESTRY_COPY_MAX || dirty->cache->store->renames);
}

int file_commit_meta(struct file *file)
{
	int ret = file_begin_dirty(file)
			  ?: dirty_file_truncate(file->content.dirty, file->content.size);

	if (ret)
		return file_end_dirty(file, ret);
	/*
	 * The stored object's metadata is known to be outdated. Clearing base_meta stops the commit
	 * from reading that metadata and merging it into ours.
	 */
	fields_free(&file->content.dirty->upload.base_meta);
	file->change_level = CHANGED;
	LOCK(&file->state_lock);
	file->history.claims_name = file->history.wrote = false;
	UNLOCK(&file->state_lock);
	return file->removed ? file->failure.error : file_commit_dirty(file);
}

int file_finish_commit(struct file *file, struct version *stored)
{
	struct object_upload *upload = &file->content.dirty->upload;
	bool outdated = upload->meta_outdated,
	     needs_copy = file_needs_ancestry_copy(file->content.dirty);
	int ret = outdated ? upload_wanted_meta(upload, &upload->meta) : 0;

	file_adopt(file, stored, ret ? NULL : &upload->meta);
	deferred_mark_stored(file);
	file_end_dirty(file, 0);
	file_announce_commit(file);
	if (ret)
		return file_end_dirty(file, ret);
	if (outdated)
		return file_commit_meta(file);
	file_clear_history(file);
	if (needs_copy) /* the data is stored, whatever becomes of this */
		file_copy_in_place(file, &file->content.target.meta);
	return 0;
}

/*
 * If the file is being rewritten, decide whether the new contents may replace the old object.
 * Return: 0 if so, which also ends the rewrite; or the error that forbids it.
 */
static int approve_rewrite(struct file *file) REQUIRES(file_io_lock)
{
	LOCK_GUARD(&file->state_lock);

	if (file->rewrite.killed)
		return -ECANCELED;
	if (file->rewrite.active && file->write_error)
		return file->write_error;
	file->rewrite.active = false;
	return 0;
}

/*
 * Handle COMMIT_NEEDS_PADDING: the store will not complete the upload without the parts that a
 * truncation cut off, and some other parts exist only in that upload. To save those, commit the
 * file padded with zeros, and then again at its true size. Other clients can see the zeros for a
 * moment.
 */
static int commit_padded(struct file *file) REQUIRES(file_io_lock)
{
	struct version *stored;
	int ret;

	log_info("\"%s\": committing early, with zeros for the parts that were cut off",
		 file->content.target.key);
	ret = dirty_file_pad(file->content.dirty)
		      ?: dirty_file_commit(file->content.dirty, &stored);
	if (ret) {
		if (dirty_file_truncate(file->content.dirty, file->content.size))
			file->write_error = ret;
		return file_end_dirty(file, ret);
	}
	file->content.dirty->upload.meta_outdated = true; /* forces the second commit */
	return file_finish_commit(file, stored);
}

static int commit_appends(struct file *file) REQUIRES(file_io_lock)
{
	struct commit_doubt doubt = { 0 };
	struct version *stored;
	bool displaced;
	int ret = append_commit(file->content.dirty, &doubt, false, &stored, &displaced);

	commit_doubt_clear(&doubt);
	if (ret)
		return file_end_dirty(file, ret);
	if (displaced)
		file_note_displaced(file, stored->object.size);
	return file_finish_commit(file, stored);
}

int file_commit_dirty(struct file *file)
{
	struct version *stored;
	int ret;

	file->content.target.intent = file_intent(file);
	ret = approve_rewrite(file);
	if (ret)
		return file_end_dirty(file, ret);
	if (file->content.target.intent.kind == WRITE_APPEND)
		return commit_appends(file);
	ret = dirty_file_commit(file->content.dirty, &stored);
	if (ret == -ESTALE)
		ret = file_settle_race(file, &stored);
	if (ret == COMMIT_NEEDS_PADDING)
		return commit_padded(file);
	return ret ? file_end_dirty(file, ret) : file_finish_commit(file, stored);
}
