/* Opening and reading a file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "disk/block_cache.h"
#include "state.h"

int file_create(struct cache *cache, const char *key, const struct store_object *object,
		struct file **out)
{
	struct file *file = calloc(1, sizeof(*file));

	if (!file)
		return -ENOMEM;
	file->cache = cache;
	nosleep_mutex_init(&file->lock);
	pthread_cond_init(&file->turn_free, NULL);
	file->target.key = strdup(key);
	if (file->target.key && object)
		file->base = version_create(cache, key);
	else if (file->target.key)
		dirty_file_create(cache, &file->target, NULL, &file->dirty);
	if (object && file->base) {
		file->base->object = *object;
		file->size = object->size;
		file->target.mtime.tv_sec = object->mtime;
		memcpy(file->target.replaces, object->etag, sizeof(object->etag));
	} else if (file->dirty) {
		file->change_level = CHANGED;
		clock_gettime(CLOCK_REALTIME, &file->target.mtime);
	} else {
		file_destroy(file);
		return -ENOMEM;
	}
	*out = file;
	return 0;
}

void file_destroy(struct file *file)
{
	if (file->dirty)
		dirty_file_destroy(file->dirty);
	file->cache->deferred_files -= file->deferred != NULL;
	kept_free(file->deferred);
	free(file->retry_error);
	version_put(file->base);
	fields_free(&file->target.meta);
	free(file->target.key);
	pthread_cond_destroy(&file->turn_free);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

void file_state(struct file *file, struct file_state *out)
{
	LOCK_GUARD(&file->lock);
	bool unsaved = file->dirty || file->deferred || file->copying;
	int error = file->rewrite.killed && !file->deferred ? -ECANCELED : file->error;

	*out = (struct file_state){
		.size = file->size,
		.mtime = file->target.mtime,
		.unsaved = unsaved,
		.broken = error || (!unsaved && file->base && file->base->gone),
		.rewriting = file->rewrite.active,
		.writers = file->writers,
		.reversions = file->reversions,
		.at_work = file->at_work,
		.has_meta = file->has_meta,
		.lost = file->lost,
		.error = error,
		.stored_at = file->stored_at,
	};
	if (file->base)
		memcpy(out->etag, file->base->object.etag, sizeof(out->etag));
	if (file->deferred) {
		out->waiting_since = file->deferred->time;
		snprintf(out->waiting_id, sizeof(out->waiting_id), "%s", kept_id(file->deferred));
	}
}

void file_mark_exclusive(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->exclusive = true;
}

int file_open(struct file *file, unsigned access, struct file_handle **out)
{
	struct file_handle *handle = calloc(1, sizeof(*handle));
	LOCK_GUARD(&file->lock);

	if (!handle)
		return -ENOMEM;
	handle->file = file;
	handle->access = access;
	file->readers += !!(access & FILE_READ);
	file->writers += !!(access & FILE_WRITE);
	handle->failures = file->failures;
	handle->reversions = file->reversions;
	handle->unflushed = handle->at_work = access & FILE_WRITE;
	file->unflushed += handle->unflushed;
	file->at_work += handle->at_work;
	*out = handle;
	return 0;
}

/* Return: -EAGAIN if nothing is unsaved, or nothing any more. */
static int read_unsaved(struct file_handle *handle, uint64_t off, size_t len,
			struct file_view *view)
{
	struct file *file = handle->file;
	struct range range;
	struct buf *buf;
	int ret;

	if (handle_error(handle) == -ECANCELED) /* a killed writer's fragment is not to be seen */
		file_check_failure(file);
	range = range_within(off, len, file->size);
	if (!file->dirty && !file->deferred)
		return -EAGAIN;
	if (!range_len(range))
		return 0;
	ret = memory_take_pinned(file->cache, range_len(range), &buf);
	if (ret)
		return ret;
	view_add(view, buf, 0, range_len(range));
	buf_unpin(buf);
	ret = file->dirty ? dirty_file_read(file->dirty, &handle->reader, range, buf->data)
			  : deferred_read(file, &handle->reader, range, buf->data);
	if (ret)
		file_view_release(view);
	if (ret != PART_DROPPED)
		return ret;
	ret = file_commit_early(file);
	return ret ? ret : -EAGAIN;
}

/* Return: -EAGAIN if something is unsaved, or if our own commit has replaced the base meanwhile. */
static int read_base(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	struct file *file = handle->file;
	struct version *base = NULL;
	int ret;

	pthread_mutex_lock(&file->lock);
	ret = file->dirty || file->deferred ? -EAGAIN : file->error;
	if (!ret)
		base = version_get(file->base);
	handle->reader.alone = file->readers == 1;
	pthread_mutex_unlock(&file->lock);
	if (ret)
		return ret;

	if (off < base->object.size)
		ret = version_read(base, &handle->reader, range_within(off, len, base->object.size),
				   view);
	if (atomic_exchange(&base->unread, false))
		handle->cold = true;
	if (ret == -ESTALE) {
		LOCK_GUARD(&file->lock);
		if (file->dirty || file->deferred || file->copying || file->base != base)
			ret = -EAGAIN;
	}
	version_put(base);
	return ret;
}

int file_read(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	int ret = len <= FILE_READ_MAX ? -EAGAIN : -EINVAL;

	view->count = 0;
	while (ret == -EAGAIN) {
		ret = read_base(handle, off, len, view);
		if (ret != -EAGAIN)
			break;
		file_io_lock(handle->file);
		ret = read_unsaved(handle, off, len, view);
		file_io_unlock(handle->file);
	}
	return ret;
}

bool file_was_cold(const struct file_handle *handle)
{
	return handle->cold;
}

int file_warm(struct file_handle *handle, uint64_t off, enum file_warm_mode mode)
{
	struct file *file = handle->file;
	struct version *base;
	int ret = 0;

	if (!block_cache_enabled(file->cache->disk))
		return -EOPNOTSUPP;
	if (off % FILE_WARM_STEP)
		return -EINVAL;
	pthread_mutex_lock(&file->lock);
	base = file->base ? version_get(file->base) : NULL;
	pthread_mutex_unlock(&file->lock);
	if (base && off < base->object.size)
		ret = version_warm(base, range_within(off, FILE_WARM_STEP, base->object.size),
				   mode);
	version_put(base);
	return ret;
}
