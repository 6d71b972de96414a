/* A file's metadata: learning it, and changing it. */
#include <string.h>

#include "base/thread.h"
#include "state.h"

/* Fetching so little in vain costs hardly more than a HEAD. */
#define FETCH_FOR_META_MAX MIB

static bool may_learn_locked(const struct file *file, const struct store_object *object,
			     int64_t asked_at)
{
	if (!file->base || !object)
		return !file->has_meta;
	return !file->turn_taken && !file->dirty && !file->deferred &&
	       asked_at >= file->stored_at && strcmp(object->etag, file->base->object.etag) == 0;
}

void file_learn_meta(struct file *file, const struct store_object *object, struct fields *meta,
		     int64_t asked_at)
{
	LOCK_GUARD(&file->lock);

	if (!may_learn_locked(file, object, asked_at))
		return;
	fields_move(&file->target.meta, meta);
	file->has_meta = true;
	file->meta_marked_written = false;
	if (object && !file->stored_at)
		file->target.mtime.tv_sec = object->mtime;
}

int file_get_meta(struct file *file, struct fields *out)
{
	LOCK_GUARD(&file->lock);

	return fields_copy(out, &file->target.meta);
}

void file_attrs(struct file *file, struct attrs *out)
{
	LOCK_GUARD(&file->lock);

	meta_read(&file->target.meta, false, out);
}

bool file_fetch_meta(struct file *file)
{
	struct fields meta = { 0 };
	struct read_context reader = { 0 };
	struct version *base = NULL;
	struct file_view view;
	bool found;

	pthread_mutex_lock(&file->lock);
	if (file->readers && !file->dirty && file->base && file->size &&
	    file->size <= FETCH_FOR_META_MAX)
		base = version_get(file->base);
	pthread_mutex_unlock(&file->lock);
	if (!base)
		return false;
	if (version_read(base, &reader, (struct range){ 0, 1 }, &view) == 0)
		file_view_release(&view);
	read_context_fini(file->cache, &reader);
	found = version_take_meta(base, &meta);
	if (found)
		file_learn_meta(file, NULL, &meta, 0);
	fields_free(&meta);
	version_put(base);
	return found;
}

/* A handle that has never been flushed is sure to be, and its close can report a failure. */
static bool commit_will_come(struct file *file)
{
	LOCK_GUARD(&file->lock);

	return file->dirty || file->unflushed;
}

/* With the turn. */
static int change_meta(struct file *file, struct fields *meta, bool with_data)
{
	int ret;

	if (file->removed) {
		file_adopt(file, NULL, meta);
		return 0;
	}
	if (!with_data)
		return store_new_meta(file, meta);
	ret = file_begin_change(file, file->size);
	if (ret)
		return ret;
	file_adopt(file, NULL, meta);
	file->dirty->upload.meta_outdated = true;
	file->change_level = CHANGED;
	return 0;
}

int file_edit_meta(struct file *file, struct meta_edit edit)
{
	struct fields meta = { 0 };
	bool with_data;
	int ret;

	file_io_lock(file);
	ret = file_check_failure(file);
	with_data = commit_will_come(file);
	if (!ret && file->deferred && !with_data)
		ret = retry_commit(file);
	if (!ret && !file->has_meta && !file->removed)
		ret = -ESTALE;
	if (!ret)
		ret = meta_apply(&file->target.meta, edit, file->target.mtime, &meta);
	if (!ret)
		ret = change_meta(file, &meta, with_data);
	file_io_unlock(file);
	fields_free(&meta);
	return ret == -EALREADY ? 0 : ret;
}
