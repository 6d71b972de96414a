/* Opening, reading and writing a file. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "disk/shelf.h"
#include "turn.h"

struct file_handle {
	struct file *file;
	unsigned access;
	bool unflushed; /* under the file's lock */
	atomic_bool cold;
	struct reader reader;
};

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
		draft_create(cache, &file->target, NULL, &file->draft);
	if (object && file->base) {
		file->base->object = *object;
		file->size = object->size;
		file->target.mtime.tv_sec = object->mtime;
		memcpy(file->target.replaces, object->etag, sizeof(object->etag));
	} else if (file->draft) {
		file->urgency = DUE_AT_FLUSH;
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
	if (file->draft)
		draft_destroy(file->draft);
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

	*out = (struct file_state){
		.size = file->size,
		.mtime = file->target.mtime,
		.unsaved = file->draft || file->copying,
		.broken = file->error || (!file->draft && !file->copying && file->base->gone),
		.has_meta = file->has_meta,
		.lost = file->lost,
		.error = file->error,
		.stored_at = file->stored_at,
	};
	if (file->base)
		memcpy(out->etag, file->base->object.etag, sizeof(out->etag));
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
	handle->unflushed = access & FILE_WRITE;
	file->unflushed += handle->unflushed;
	*out = handle;
	return 0;
}

static bool has_writers(struct file *file)
{
	LOCK_GUARD(&file->lock);

	return file->writers > 0;
}

int file_close(struct file_handle *handle)
{
	struct file *file = handle->file;
	bool last_writer;
	int ret = 0;

	pthread_mutex_lock(&file->lock);
	file->unflushed -= handle->unflushed;
	file->readers -= !!(handle->access & FILE_READ);
	last_writer = (handle->access & FILE_WRITE) && --file->writers == 0;
	pthread_mutex_unlock(&file->lock);
	if (last_writer) {
		turn_take(file);
		/* One that has opened meanwhile may have truncated it, and will commit in its turn.
		 */
		ret = has_writers(file) ? file->error : turn_commit(file);
		turn_end(file);
	}
	reader_fini(file->cache, &handle->reader);
	free(handle);
	return ret;
}

static struct range clip(uint64_t off, size_t len, uint64_t size)
{
	return (struct range){ MIN(off, size), MIN(off + len, size) };
}

/* Return: -EAGAIN if there is no draft, or none any more. */
static int read_draft(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	struct file *file = handle->file;
	struct range range = clip(off, len, file->size);
	struct buf *buf;
	int ret;

	if (!file->draft)
		return -EAGAIN;
	if (!range_len(range))
		return 0;
	ret = memory_take_pinned(file->cache, range_len(range), &buf);
	if (ret)
		return ret;
	view_add(view, buf, 0, range_len(range));
	buf_unpin(buf);
	ret = draft_read(file->draft, &handle->reader, range, buf->data);
	if (ret)
		file_view_release(view);
	if (ret != DRAFT_DROPPED)
		return ret;
	ret = turn_commit_early(file);
	return ret ? ret : -EAGAIN;
}

/* Return: -EAGAIN if there is a draft, or if our own commit has replaced the base meanwhile. */
static int read_base(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	struct file *file = handle->file;
	struct version *base = NULL;
	int ret;

	pthread_mutex_lock(&file->lock);
	ret = file->draft ? -EAGAIN : file->error;
	if (!ret)
		base = version_get(file->base);
	handle->reader.alone = file->readers == 1;
	pthread_mutex_unlock(&file->lock);
	if (ret)
		return ret;

	if (off < base->object.size)
		ret = version_read(base, &handle->reader, clip(off, len, base->object.size), view);
	if (atomic_exchange(&base->unread, false))
		handle->cold = true;
	if (ret == -ESTALE) {
		LOCK_GUARD(&file->lock);
		if (file->draft || file->copying || file->base != base)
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
		turn_take(handle->file);
		ret = read_draft(handle, off, len, view);
		turn_end(handle->file);
	}
	return ret;
}

bool file_was_cold(const struct file_handle *handle)
{
	return handle->cold;
}

int file_warm(struct file_handle *handle, uint64_t off, enum file_warmth warmth)
{
	struct file *file = handle->file;
	struct version *base;
	int ret = 0;

	if (!shelf_exists(file->cache->disk))
		return -EOPNOTSUPP;
	if (off % FILE_WARM_STEP)
		return -EINVAL;
	pthread_mutex_lock(&file->lock);
	base = file->base ? version_get(file->base) : NULL;
	pthread_mutex_unlock(&file->lock);
	if (base && off < base->object.size)
		ret = version_warm(base, clip(off, FILE_WARM_STEP, base->object.size), warmth);
	version_put(base);
	return ret;
}

/* With the turn. It comes first, as a write may begin the upload, which fixes the metadata. */
static int begin_write(struct file *file, uint64_t size)
{
	int ret = turn_begin_change(file, size);

	if (ret)
		return ret;

	LOCK_GUARD(&file->lock);
	clock_gettime(CLOCK_REALTIME, &file->target.mtime);
	if (!file->written)
		meta_note_write(&file->target.meta);
	file->written = true;
	return 0;
}

/* With the turn. */
static void note_change(struct file *file, enum urgency urgency)
{
	LOCK_GUARD(&file->lock);

	file->size = file->draft->size;
	file->urgency = MAX(file->urgency, urgency);
}

/* With the turn. *@done counts what was taken, whatever the result. */
static int write_draft(struct file *file, uint64_t off, const char *data, size_t len, size_t *done)
{
	ssize_t ret = 0;

	while (*done < len && ret >= 0) {
		ret = begin_write(file, MAX(off + len, file->size));
		if (!ret)
			ret = draft_write(file->draft, off + *done, data + *done, len - *done);
		if (ret == DRAFT_DROPPED) {
			ret = turn_commit_early(file);
		} else if (ret > 0) {
			*done += ret;
			note_change(file, DUE_AT_FLUSH);
		}
	}
	return turn_check(file) ? file->error : MIN(ret, 0);
}

ssize_t file_write(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	struct file *file = handle->file;
	size_t done = 0;
	ssize_t ret;

	turn_take(file);
	ret = write_draft(file, off, data, len, &done);
	if (done && !file->error)
		ret = done;
	turn_end(file);
	return ret;
}

int file_write_back(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	struct file *file = handle->file;
	size_t done = 0;
	int ret;

	turn_take(file);
	ret = write_draft(file, off, data, len, &done);
	if (ret == -ENOSPC && !file->error && !file->removed) {
		log_info("\"%s\": committing early, to make room for a mapping's pages",
			 file->target.key);
		ret = turn_commit(file);
		if (!ret)
			ret = write_draft(file, off, data, len, &done);
	}
	if (ret && !file->error)
		turn_end_draft(file, ret);
	turn_end(file);
	return ret;
}

static int truncate_draft(struct file *file, uint64_t size)
{
	int ret = begin_write(file, size);

	if (!ret)
		ret = draft_truncate(file->draft, size);
	if (!ret)
		note_change(file, size ? DUE_AT_FLUSH : DUE_AT_LAST_CLOSE);
	return ret;
}

int file_truncate(struct file_handle *handle, uint64_t size)
{
	struct file *file = handle->file;
	int ret;

	turn_take(file);
	/* To its own size, it would only cost an upload of all that is there. */
	ret = size && size == file->size ? file->error : truncate_draft(file, size);
	if (ret == DRAFT_DROPPED) {
		ret = turn_commit_early(file);
		if (!ret)
			ret = truncate_draft(file, size);
	}
	turn_end(file);
	return ret;
}

int file_extend(struct file_handle *handle, uint64_t size)
{
	struct file *file = handle->file;
	int ret;

	turn_take(file);
	ret = size > file->size ? truncate_draft(file, size) : file->error;
	turn_end(file);
	return ret;
}

int file_zero(struct file_handle *handle, uint64_t off, uint64_t len)
{
	static char zeros[MIB]; /* not const, or it would be part of the program */
	struct file *file = handle->file;
	struct range range;
	int ret;

	turn_take(file);
	range = clip(off, len, file->size);
	for (ret = file->error; range_len(range) && !ret;) {
		size_t done = 0;

		ret = write_draft(file, range.start, zeros, MIN(range_len(range), sizeof(zeros)),
				  &done);
		range.start += done;
	}
	turn_end(file);
	return ret;
}

int file_flush(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret;

	if (!(handle->access & FILE_WRITE))
		return 0;
	turn_take(file);
	pthread_mutex_lock(&file->lock);
	file->unflushed -= handle->unflushed;
	handle->unflushed = false;
	pthread_mutex_unlock(&file->lock);
	ret = file->urgency == DUE_AT_FLUSH ? turn_commit(file) : file->error;
	turn_end(file);
	return ret;
}

int file_sync(struct file_handle *handle)
{
	int ret;

	turn_take(handle->file);
	ret = turn_commit(handle->file);
	turn_end(handle->file);
	return ret;
}

void file_desert(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->deserted = file->draft;
}

int file_abandon_rewrite(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret = 0;

	turn_take(file);
	file_desert(file);
	if (file->draft && !file->removed && file->base &&
	    file->draft->base_len < file->base->object.size)
		ret = turn_end_draft(file, -ECANCELED);
	turn_end(file);
	return ret;
}
