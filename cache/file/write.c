/* Changing a file's contents. */
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "state.h"

#define SNIFFED_SIZE (4 * KIB) /* a NUL in so many first bytes makes a file binary, as for git */

/* Take the turn for a program's call. Return: an error that the call is to give. */
static int begin_call(struct file_handle *handle)
{
	file_io_lock(handle->file);
	handle->file->in_write_call = true;
	return handle_error(handle);
}

/*
 * What a program has written is not all that it meant to, once it has had an error. A handle that
 * has failed has no part in what others have written since.
 */
static void record_write_error(struct file_handle *handle, int error)
{
	struct file *file = handle->file;

	if (file->dirty && handle->failures == file->failures)
		file->write_error = file->write_error ?: error;
	else if (!file->dirty && file->deferred &&
		 handle->failures + 1 == file->deferred_at_failure)
		deferred_give_up(file, KEPT_FAILED_WRITE, error);
}

static ssize_t end_call(struct file_handle *handle, ssize_t result)
{
	if (result < 0)
		record_write_error(handle, result);
	handle->file->in_write_call = false;
	file_io_unlock(handle->file);
	return result;
}

/* With the turn. It comes first, as a write may begin the upload, which fixes the metadata. */
static int begin_write(struct file *file, uint64_t from, uint64_t size)
{
	int ret = file_begin_change(file, size);

	if (ret)
		return ret;

	LOCK_GUARD(&file->lock);
	clock_gettime(CLOCK_REALTIME, &file->target.mtime);
	if (!file->meta_marked_written)
		meta_note_write(&file->target.meta);
	file->meta_marked_written = true;
	if (!from && meta_start_changed(&file->target.meta))
		file->dirty->upload.meta_outdated = true;
	return 0;
}

/* With the turn, in a rewrite. Bytes that cannot be read count as binary, which is the safer. */
static bool is_text(struct dirty_file *dirty)
{
	struct range start = { 0, MIN(dirty->size, SNIFFED_SIZE) };
	char bytes[SNIFFED_SIZE];

	return start.end && dirty_file_read(dirty, &dirty->base_reader, start, bytes) == 0 &&
	       !memchr(bytes, '\0', start.end);
}

/* With the turn. The draft has changed, but not before @off. */
static void record_change(struct file *file, uint64_t off)
{
	struct dirty_file *dirty = file->dirty;
	bool emptied = !dirty->size && (file->deferred || (file->base && file->base->object.size));
	bool sniffed = file->rewrite.active && MIN(off, file->size) < SNIFFED_SIZE;
	bool text = sniffed && is_text(dirty);
	LOCK_GUARD(&file->lock);

	file->size = dirty->size;
	file->change_level = MAX(file->change_level, dirty->size ? CHANGED : ONLY_EMPTIED);
	file->rewrite.active |= emptied && !file->removed;
	if (sniffed)
		file->rewrite.is_text = text;
}

/* With the turn. *@done counts what was taken, whatever the result. */
static int write_dirty(struct file *file, uint64_t off, const char *data, size_t len, size_t *done)
{
	ssize_t ret = 0;

	while (*done < len && ret >= 0) {
		ret = begin_write(file, off, MAX(off + len, file->size));
		if (!ret)
			ret = dirty_file_write(file->dirty, off + *done, data + *done, len - *done);
		if (ret == PART_DROPPED) {
			ret = file_commit_early(file);
		} else if (ret > 0) {
			record_change(file, off + *done);
			*done += ret;
		}
	}
	return file_check_failure(file) ?: MIN(ret, 0);
}

ssize_t file_write(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	size_t done = 0;
	int ret = begin_call(handle) ?: write_dirty(handle->file, off, data, len, &done);

	return end_call(handle, done && !handle_error(handle) ? (ssize_t)done : ret);
}

void file_expect_sync_write(struct file_handle *handle)
{
	struct file *file = handle->file;
	LOCK_GUARD(&file->lock);

	file->sync_write |= handle->failures == file->failures;
}

/* With the turn. */
static int write_pages(struct file *file, uint64_t off, const void *data, size_t len)
{
	unsigned failures = file->failures;
	size_t done = 0;
	int ret = write_dirty(file, off, data, len, &done);

	if (ret == -ENOSPC && file->failures == failures && !file->removed) {
		log_info("\"%s\": committing early, to make room for a mapping's pages",
			 file->target.key);
		ret = file_commit(file) ?: write_dirty(file, off, data, len, &done);
	}
	return ret && file->failures == failures && !file->error ? file_end_dirty(file, ret) : ret;
}

/* A failed handle's mapping goes on, as long as the file still has all that was in it. */
int file_write_back(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	int ret = begin_call(handle);

	if (handle->reversions == handle->file->reversions)
		ret = write_pages(handle->file, off, data, len);
	return end_call(handle, ret);
}

static int truncate_dirty(struct file *file, uint64_t size)
{
	int ret = begin_write(file, size, size) ?: dirty_file_truncate(file->dirty, size);

	if (!ret)
		record_change(file, size);
	return ret;
}

int file_truncate(struct file_handle *handle, uint64_t size)
{
	struct file *file = handle->file;
	int ret = begin_call(handle);

	/* To its own size, it would only cost an upload of all that is there. */
	if (!ret && (!size || size != file->size))
		ret = truncate_dirty(file, size);
	if (ret == PART_DROPPED)
		ret = file_commit_early(file) ?: truncate_dirty(file, size);
	return end_call(handle, ret);
}

int file_extend(struct file_handle *handle, uint64_t size)
{
	int ret = begin_call(handle);

	if (!ret && size > handle->file->size)
		ret = truncate_dirty(handle->file, size);
	return end_call(handle, ret);
}

int file_zero(struct file_handle *handle, uint64_t off, uint64_t len)
{
	static char zeros[MIB]; /* not const, or it would be part of the program */
	int ret = begin_call(handle);
	struct range range = range_within(off, len, handle->file->size);

	while (range_len(range) && !ret) {
		size_t done = 0;

		ret = write_dirty(handle->file, range.start, zeros,
				  MIN(range_len(range), sizeof(zeros)), &done);
		range.start += done;
	}
	return end_call(handle, ret);
}
