#include "cache/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "disk/shelf.h"
#include "draft.h"

enum urgency {
	UNCHANGED,
	DUE_AT_LAST_CLOSE,
	DUE_AT_FLUSH
};

/*
 * Whoever has the turn owns the draft, and may wait for the network with it. The lock is held
 * only briefly. Fields marked "both" change under the two together, and are read under either.
 */
struct file {
	struct cache *cache;

	pthread_mutex_t lock;
	pthread_cond_t turn_free;
	bool turn_taken;
	unsigned readers, writers;

	struct version *base; /* both; NULL until the store has held the file */
	struct draft *draft;  /* both; NULL if nothing is unsaved */
	uint64_t size;	      /* both, as are the next three */
	struct timespec mtime;
	int64_t stored_at;
	int error;

	enum urgency urgency; /* the turn's, as is the next */
	bool removed;

	char key[];
};

struct file_handle {
	struct file *file;
	unsigned access;
	struct reader reader;
};

static void take_turn(struct file *file)
{
	LOCK_GUARD(&file->lock);

	while (file->turn_taken)
		pthread_cond_wait(&file->turn_free, &file->lock);
	file->turn_taken = true;
	if (file->draft)
		file->draft->upload.keep_sent = file->readers > 0;
}

static void end_turn(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->turn_taken = false;
	pthread_cond_signal(&file->turn_free);
}

int file_create(struct cache *cache, const char *key, const struct store_object *object,
		struct file **out)
{
	size_t key_size = strlen(key) + 1;
	struct file *file = calloc(1, sizeof(*file) + key_size);

	if (!file)
		return -ENOMEM;
	if (object)
		file->base = version_create(cache, key);
	if (object ? !file->base : draft_create(cache, key, NULL, &file->draft) != 0) {
		free(file);
		return -ENOMEM;
	}
	file->cache = cache;
	memcpy(file->key, key, key_size);
	pthread_mutex_init(&file->lock, NULL);
	pthread_cond_init(&file->turn_free, NULL);
	if (object) {
		file->base->object = *object;
		file->size = object->size;
		file->mtime.tv_sec = object->mtime;
	} else {
		file->urgency = DUE_AT_FLUSH;
		clock_gettime(CLOCK_REALTIME, &file->mtime);
	}
	*out = file;
	return 0;
}

void file_destroy(struct file *file)
{
	if (file->draft)
		draft_destroy(file->draft);
	version_put(file->base);
	pthread_cond_destroy(&file->turn_free);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

void file_state(struct file *file, struct file_state *out)
{
	LOCK_GUARD(&file->lock);

	*out = (struct file_state){
		.size = file->size,
		.mtime = file->mtime,
		.unsaved = file->draft != NULL,
		.broken = file->error || (!file->draft && file->base->gone),
		.error = file->error,
		.stored_at = file->stored_at,
	};
	if (file->base)
		memcpy(out->etag, file->base->object.etag, sizeof(out->etag));
}

/* With the turn: end the draft, if any, as the version @stored or with @error. Return: @error. */
static int end_draft(struct file *file, struct version *stored, int error)
{
	struct draft *draft = file->draft;
	struct version *old = NULL;

	if (error)
		log_error("\"%s\" was not stored: %s", file->key, strerror(-error));
	if (draft && !stored)
		draft_detach(draft);
	pthread_mutex_lock(&file->lock);
	file->draft = NULL;
	file->error = error;
	file->stored_at = clock_now();
	if (stored) {
		old = file->base;
		file->base = stored;
	}
	pthread_mutex_unlock(&file->lock);
	file->urgency = UNCHANGED;
	if (draft)
		draft_destroy(draft);
	version_put(old);
	return error;
}

/* With the turn. */
static int commit(struct file *file)
{
	struct version *stored = NULL;
	int ret = 0;

	if (!file->draft || file->removed)
		return file->error;
	if (file->urgency != UNCHANGED) /* a draft is made before its first write can fail */
		ret = draft_commit(file->draft, &stored);
	return end_draft(file, stored, ret);
}

/* With the turn: a part may have failed in the background. */
static int check_upload(struct file *file)
{
	int ret = file->draft && !file->removed ? upload_error(&file->draft->upload) : 0;

	return ret ? end_draft(file, NULL, ret) : file->error;
}

/* With the turn: the only way to get at parts that have been sent and dropped. */
static int commit_early(struct file *file)
{
	if (file->removed) {
		log_error("\"%s\" was deleted, and the mount no longer holds all of it", file->key);
		return -ESTALE;
	}
	log_info("\"%s\": committing early, to get at data that has been uploaded", file->key);
	return commit(file);
}

/* With the turn: make sure of a draft that can grow to @size bytes. */
static int begin_change(struct file *file, uint64_t size)
{
	struct draft *draft;
	int ret = check_upload(file);

	if (!ret && size > file->cache->file_size_max) {
		log_error("\"%s\": files can be written up to %" PRIu64 " GiB; raise part_size=",
			  file->key, file->cache->file_size_max / GIB);
		ret = -EFBIG;
	}
	if (ret || file->draft)
		return ret;
	ret = draft_create(file->cache, file->key, file->base, &draft);
	if (ret)
		return ret;
	draft->detached = file->removed;

	LOCK_GUARD(&file->lock);
	draft->upload.keep_sent = file->readers > 0;
	file->draft = draft;
	return 0;
}

/* With the turn. */
static void note_change(struct file *file, enum urgency urgency)
{
	LOCK_GUARD(&file->lock);

	file->size = file->draft->size;
	clock_gettime(CLOCK_REALTIME, &file->mtime);
	file->urgency = MAX(file->urgency, urgency);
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
	file->readers -= !!(handle->access & FILE_READ);
	last_writer = (handle->access & FILE_WRITE) && --file->writers == 0;
	pthread_mutex_unlock(&file->lock);
	if (last_writer) {
		take_turn(file);
		/* One that has opened meanwhile may have truncated it, and will commit in its turn.
		 */
		ret = has_writers(file) ? file->error : commit(file);
		end_turn(file);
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
	ret = commit_early(file);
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
	if (ret == -ESTALE) {
		LOCK_GUARD(&file->lock);
		if (file->draft || file->base != base)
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
		take_turn(handle->file);
		ret = read_draft(handle, off, len, view);
		end_turn(handle->file);
	}
	return ret;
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

/* With the turn. *@done counts what was taken, whatever the result. */
static int write_draft(struct file *file, uint64_t off, const char *data, size_t len, size_t *done)
{
	ssize_t ret = 0;

	while (*done < len && ret >= 0) {
		ret = begin_change(file, MAX(off + len, file->size));
		if (!ret)
			ret = draft_write(file->draft, off + *done, data + *done, len - *done);
		if (ret == DRAFT_DROPPED) {
			ret = commit_early(file);
		} else if (ret > 0) {
			*done += ret;
			note_change(file, DUE_AT_FLUSH);
		}
	}
	return check_upload(file) ? file->error : MIN(ret, 0);
}

ssize_t file_write(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	struct file *file = handle->file;
	size_t done = 0;
	ssize_t ret;

	take_turn(file);
	ret = write_draft(file, off, data, len, &done);
	if (done && !file->error)
		ret = done;
	end_turn(file);
	return ret;
}

int file_write_back(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	struct file *file = handle->file;
	size_t done = 0;
	int ret;

	take_turn(file);
	ret = write_draft(file, off, data, len, &done);
	if (ret == -ENOSPC && !file->error && !file->removed) {
		log_info("\"%s\": committing early, to make room for a mapping's pages", file->key);
		ret = commit(file);
		if (!ret)
			ret = write_draft(file, off, data, len, &done);
	}
	if (ret && !file->error)
		end_draft(file, NULL, ret);
	end_turn(file);
	return ret;
}

static int truncate_draft(struct file *file, uint64_t size)
{
	int ret = begin_change(file, size);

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

	take_turn(file);
	/* To its own size, it would only cost an upload of all that is there. */
	ret = size && size == file->size ? file->error : truncate_draft(file, size);
	if (ret == DRAFT_DROPPED) {
		ret = commit_early(file);
		if (!ret)
			ret = truncate_draft(file, size);
	}
	end_turn(file);
	return ret;
}

int file_extend(struct file_handle *handle, uint64_t size)
{
	struct file *file = handle->file;
	int ret;

	take_turn(file);
	ret = size > file->size ? truncate_draft(file, size) : file->error;
	end_turn(file);
	return ret;
}

int file_zero(struct file_handle *handle, uint64_t off, uint64_t len)
{
	static char zeros[MIB]; /* not const, or it would be part of the program */
	struct file *file = handle->file;
	struct range range;
	int ret;

	take_turn(file);
	range = clip(off, len, file->size);
	for (ret = file->error; range_len(range) && !ret;) {
		size_t done = 0;

		ret = write_draft(file, range.start, zeros, MIN(range_len(range), sizeof(zeros)),
				  &done);
		range.start += done;
	}
	end_turn(file);
	return ret;
}

int file_touch(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret;

	take_turn(file);
	ret = file->draft || !file->size ? begin_change(file, file->size) : -EOPNOTSUPP;
	if (!ret)
		note_change(file, DUE_AT_FLUSH);
	end_turn(file);
	return ret;
}

int file_flush(struct file_handle *handle)
{
	struct file *file = handle->file;
	int ret;

	if (!(handle->access & FILE_WRITE))
		return 0;
	take_turn(file);
	ret = file->urgency == DUE_AT_FLUSH ? commit(file) : file->error;
	end_turn(file);
	return ret;
}

int file_sync(struct file_handle *handle)
{
	int ret;

	take_turn(handle->file);
	ret = commit(handle->file);
	end_turn(handle->file);
	return ret;
}

void file_abandon_rewrite(struct file_handle *handle)
{
	struct file *file = handle->file;

	take_turn(file);
	if (file->draft && !file->removed && file->base &&
	    file->draft->base_len < file->base->object.size)
		end_draft(file, NULL, -ECANCELED);
	end_turn(file);
}

int file_remove(struct file *file)
{
	struct store_req req = { .op = STORE_DELETE, .key = file->key };
	int ret = 0;

	take_turn(file);
	/* A commit that failed may have reached the store all the same. */
	if ((file->base || file->error) && store_call(file->cache->store, &req) != -ENOENT)
		ret = store_report(&req);
	store_req_fini(&req);
	if (!ret) {
		file->removed = true;
		if (file->draft)
			draft_orphan(file->draft);
	}
	end_turn(file);
	return ret;
}
