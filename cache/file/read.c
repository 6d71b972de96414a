/* Reading a file. Clean data needs no I/O lock, so any number of threads can read it at once. */
#include "base/thread.h"
#include "commit.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "disk/block_cache.h"
#include "io_lock.h"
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
	if (!file->content.dirty && !file->content.deferred)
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
	if (ret != PART_DROPPED)
		return ret;
	ret = file_commit_early(file);
	return ret ? ret : -EAGAIN;
}

/*
 * Read from the stored version. Return: -EAGAIN if the file has unsaved changes, or if a commit or
 * a rename of our own has replaced that version meanwhile.
 */
static int read_base(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view)
{
	struct file *file = handle->file;
	struct version *base = NULL;
	int ret;

	LOCK(&file->state_lock);
	ret = file->content.dirty || file->content.deferred ? -EAGAIN : file->failure.error;
	if (!ret)
		base = version_get(file->content.base);
	handle->reader.alone = file->readers == 1;
	UNLOCK(&file->state_lock);
	if (ret)
		return ret;

	if (off < base->object.size)
		ret = version_read(base, &handle->reader, range_within(off, len, base->object.size),
				   view);
	if (atomic_exchange(&base->unread, false))
		handle->cold = true;
	if (ret == -ESTALE) {
		LOCK_GUARD(&file->state_lock);
		if (file->content.dirty || file->content.deferred || file->content.copying ||
		    file->content.base != base)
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
	LOCK(&file->state_lock);
	base = file->content.base ? version_get(file->content.base) : NULL;
	UNLOCK(&file->state_lock);
	if (base && off < base->object.size)
		ret = version_warm(base, range_within(off, FILE_WARM_STEP, base->object.size),
				   mode);
	version_put(base);
	return ret;
}
