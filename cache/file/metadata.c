/* A file's metadata: caching what the store reports of it, and changing it, as for chmod. */
#include <string.h>

#include "base/thread.h"
#include "commit.h"
#include "commit_dirty.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "log_commit.h"
#include "retry.h"

/* Up to this size, fetching a file that is never read costs hardly more than a HEAD. */
#define FETCH_FOR_META_MAX MIB

/*
 * Whether metadata that was requested at @asked_at, and came with @object, may replace the file's.
 */
static bool may_learn_locked(const struct file *file, const struct store_object *object,
			     int64_t asked_at) REQUIRES(file_state_lock)
{
	if (!file->content.base || !object)
		return !file->content.has_meta;
	return !file->io_lock.held && !file->content.dirty && !file->content.deferred &&
	       asked_at >= file->content.stored_at &&
	       strcmp(object->etag, file->content.base->object.etag) == 0;
}

void file_learn_meta(struct file *file, const struct store_object *object, struct fields *meta,
		     int64_t asked_at)
{
	LOCK_GUARD(&file->state_lock);

	if (!may_learn_locked(file, object, asked_at))
		return;
	fields_move(&file->content.target.meta, meta);
	file->content.has_meta = true;
	file->content.meta_marked_written = false;
	file->content.seen_at = object ? asked_at : 0;
	if (object && !file->content.stored_at)
		file->content.target.mtime.tv_sec = object->mtime;
}

int file_get_meta(struct file *file, struct fields *out)
{
	LOCK_GUARD(&file->state_lock);

	return fields_copy(out, &file->content.target.meta);
}

uint64_t file_meta_hash(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return store_meta_hash(&file->content.target.meta);
}

void file_attrs(struct file *file, struct attrs *out)
{
	LOCK_GUARD(&file->state_lock);

	meta_read(&file->content.target.meta, false, out);
}

bool file_fetch_meta(struct file *file)
{
	struct fields meta = { 0 };
	struct version *base = NULL;
	struct file_view view;
	bool found;

	LOCK(&file->state_lock);
	if (file->readers && !file->content.dirty && file->content.base && file->content.size &&
	    file->content.size <= FETCH_FOR_META_MAX)
		base = version_get(file->content.base);
	UNLOCK(&file->state_lock);
	if (!base)
		return false;
	if (version_read(base, NULL, (struct range){ 0, 1 }, &view) == 0)
		file_view_release(&view);
	found = version_take_meta(base, &meta);
	if (found)
		file_learn_meta(file, NULL, &meta, 0);
	fields_free(&meta);
	version_put(base);
	return found;
}

/*
 * Whether a commit will follow anyway, so that a change of metadata can go with it. A writer's
 * handle that has not been flushed yet is sure to get a close(), which will commit the change and
 * can report a failure.
 */
static bool commit_will_come(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return file->content.dirty || file->unflushed;
}

static int change_meta(struct file *file, struct fields *meta, bool with_data)
	REQUIRES(file_io_lock)
{
	int ret;

	if (file->removed) {
		file_adopt(file, NULL, meta);
		return 0;
	}
	if (!with_data)
		return file_copy_in_place(file, meta);
	ret = file_begin_change(file, file->content.size);
	if (ret)
		return ret;
	LOCK(&file->state_lock);
	file->history.sets_attrs |= !meta_same_attrs(meta, &file->content.target.meta);
	UNLOCK(&file->state_lock);
	file_adopt(file, NULL, meta);
	file->content.dirty->upload.meta_outdated = true;
	file->change_level = CHANGED;
	return 0;
}

int file_edit_meta(struct file *file, struct meta_edit edit)
{
	struct fields meta = { 0 };
	bool with_data;
	int ret;

	file_io_lock(file);
	log_end_snapshot(file);
	ret = file_check_failure(file);
	with_data = commit_will_come(file);
	if (!ret && file->content.deferred && !with_data)
		ret = retry_commit(file);
	if (!ret && !file->content.has_meta && !file->removed)
		ret = -ESTALE;
	if (!ret)
		ret = meta_apply(&file->content.target.meta, edit, file->content.target.mtime,
				 &meta);
	if (!ret)
		ret = change_meta(file, &meta, with_data);
	file_io_unlock(file);
	fields_free(&meta);
	return ret == -EALREADY ? 0 : ret;
}
