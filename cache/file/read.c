/* Reading a file. Clean data needs no I/O lock, so any number of threads can read it at once. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "commit.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "follow.h"
#include "io_lock.h"
#include "log_commit.h"
#include "memory/budget.h"
#include "write/dirty_file.h"

/*
 * Copy the bytes from the dirty file or the deferred contents into a temporary extent. Return:
 * -EAGAIN if they have to be read from the base instead, because nothing is unsaved any more.
 */
static int read_unsaved(struct file_handle *handle, uint64_t off, size_t len,
			struct file_view *view) REQUIRES(file_io_lock)
{
	struct file *file = handle->file;
	struct range range;
	struct buf *buf;
	int ret;

	/* What a killed writer has left must not be read, so end its dirty file first. */
	if (handle_error(handle) == -ECANCELED)
		file_check_failure(file);
	range = range_within(off, len, file->content.size);
	if ((!file->content.dirty && !file->content.deferred) || file->content.unreadable)
		return -EAGAIN;
	if (!range_len(range))
		return 0;
	ret = memory_take_pinned(file->cache, range_len(range), &buf);
	if (ret)
		return ret;
	view_add(view, buf, 0, range_len(range));
	buf_unpin(buf);
	ret = file->content.dirty
		      ? dirty_file_read(file->content.dirty, &handle->reader, range, buf->data)
		      : deferred_read(file, &handle->reader, range, buf->data);
	if (ret)
		file_view_release(view);
	if (ret == PART_DROPPED && file->log.snapshot && !log_settle(file))
		return -EAGAIN;
	if (ret != PART_DROPPED)
		return ret;
	ret = file_commit_early(file);
	return ret ? ret : -EAGAIN;
}

/* Take a reference to the stored version. Return: -EAGAIN if the file has unsaved changes. */
static int begin_base_read(struct file_handle *handle, struct version **base)
{
	struct file *file = handle->file;
	LOCK_GUARD(&file->state_lock);
	int ret = file->content.dirty || file->content.deferred ? -EAGAIN : file->failure.error;

	if (file->content.unreadable)
		ret = -ESTALE;
	if (!ret)
		*base = version_get(file->content.base);
	handle->reader.alone = file->readers == 1;
	return ret;
}

/*
 * Drop the reference to @base. Return: @result; or -EAGAIN if the read failed because a commit or a
 * rename of our own has replaced that version meanwhile.
 */
static int end_base_read(struct file_handle *handle, struct version *base, int result)
{
	struct file *file = handle->file;

	if (atomic_exchange(&base->unread, false))
		handle->cold = true;
	if (result == -ESTALE) {
		LOCK_GUARD(&file->state_lock);
		if (file->content.dirty || file->content.deferred || file->content.copying ||
		    file->content.base != base)
			result = -EAGAIN;
	}
	version_put(base);
	return result;
}

static int read_base(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	struct version *base;
	int ret = begin_base_read(handle, &base);

	if (ret)
		return ret;
	if (off < base->object.size)
		ret = version_read(base, &handle->reader, range_within(off, len, base->object.size),
				   view);
	return end_base_read(handle, base, ret);
}

/* What file_read_start() keeps while it reads the stored version. */
struct base_read {
	struct version_read inner;
	struct file_read *request;
	struct file_handle *handle;
	struct version *base;
};

static int end_async_read(struct base_read *read, int result)
{
	if (!result)
		read->request->view = read->inner.view;
	result = end_base_read(read->handle, read->base, result);
	free(read);
	return result == -ESTALE ? -EAGAIN : result;
}

static void async_read_done(struct version_read *inner, int result)
{
	struct base_read *read = container_of(inner, struct base_read, inner);
	struct file_read *request = read->request;

	request->done(request, end_async_read(read, result));
}

int file_read_start(struct file_handle *handle, struct file_read *request)
{
	struct base_read *read;
	struct version *base;
	int ret = request->len <= FILE_READ_MAX ? begin_base_read(handle, &base) : -EINVAL;

	request->view.count = 0;
	if (ret)
		return ret;
	if (request->off >= base->object.size)
		return end_base_read(handle, base, 0);
	read = malloc(sizeof(*read));
	if (!read)
		return end_base_read(handle, base, -ENOMEM);
	read->request = request;
	read->handle = handle;
	read->base = base;
	read->inner.range = range_within(request->off, request->len, base->object.size);
	read->inner.done = async_read_done;
	ret = version_read_start(base, &handle->reader, &read->inner);
	return ret == -EINPROGRESS ? ret : end_async_read(read, ret);
}

static int try_read(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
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

/* Return: the stamp of the base, or 0 if the file has none or cannot be read. */
static uint64_t base_stamp(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	if (!file->content.base || file->failure.error || file->content.unreadable)
		return 0;
	return file->content.base->stamp;
}

/* It may be a timed commit of our own that has replaced the base. Return: whether it was. */
static bool await_own_commit(struct file *file, uint64_t stamp)
{
	file_io_lock(file);
	log_settle(file);
	file_io_unlock(file);
	return base_stamp(file) != stamp;
}

/* A busy log may have changed again by the time that its next version is asked for. */
int file_read(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	struct file *file = handle->file;
	int64_t deadline = clock_add(clock_now(), file->cache->timeout);

	for (;;) {
		uint64_t stamp = base_stamp(file);
		int ret = try_read(handle, off, len, view);

		if (ret != -ESTALE || !stamp || clock_now() > deadline)
			return ret;
		ret = file_follow_after_read(file, stamp);
		if (ret && (ret != -ESTALE || !await_own_commit(file, stamp)))
			return ret;
	}
}

uint64_t file_last_byte(struct file *file, char *out)
{
	struct version *base = file_stored_version(file);
	uint64_t size = base ? base->object.size : 0;

	if (size && version_copy(base, NULL, (struct range){ size - 1, size }, out))
		size = 0;
	version_put(base);
	return size;
}

bool file_was_cold(const struct file_handle *handle)
{
	return handle->cold;
}
