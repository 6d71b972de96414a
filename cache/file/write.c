/* Changing a file's contents: write, write-back of mapped pages, copy, truncate and zeroing. */
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "commit.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "follow.h"
#include "io_lock.h"
#include "log_commit.h"
#include "lost_race.h"
#include "write/copied_parts.h"
#include "write/dirty_file.h"
#include "write/dirty_parts.h"

/*
 * Begin a call that changes the file. This takes the I/O lock, even if it returns an error. Return:
 * the handle's error, or 0.
 */
static int begin_call(struct file_handle *handle) ACQUIRES(file_io_lock)
{
	file_io_lock(handle->file);
	handle->file->in_write_call = true;
	return handle_error(handle);
}

/*
 * Once a program has had an error from a write, the file lacks some of what the program meant to
 * write, and must not be stored as if it were complete. But if this handle failed earlier and other
 * handles have written since, its error does not count against their changes.
 */
static void record_write_error(struct file_handle *handle, int error) REQUIRES(file_io_lock)
{
	struct file *file = handle->file;

	if (file->content.dirty && handle->failures == file->failure.count)
		file->write_error = file->write_error ?: error;
	else if (!file->content.dirty && file->content.deferred &&
		 handle->failures + 1 == file->deferred_at_failure)
		deferred_give_up(file, KEPT_FAILED_WRITE, error);
}

static ssize_t end_call(struct file_handle *handle, ssize_t result) RELEASES(file_io_lock)
{
	if (result < 0)
		record_write_error(handle, result);
	handle->file->in_write_call = handle->file->in_append = false;
	file_io_unlock(handle->file);
	return result;
}

/*
 * Update the metadata for a change at offset @from. This must precede the write, because the write
 * may begin the multipart upload, and an upload's metadata cannot change once it has begun.
 */
static int begin_write(struct file *file, uint64_t from, uint64_t size) REQUIRES(file_io_lock)
{
	int ret;

	log_prepare_change(file, from, size, file->in_append);
	ret = file_begin_change(file, size);
	if (ret)
		return ret;
	if (size && file->change_level == UNCHANGED && !file->in_append)
		file_prepare_patch(file);

	LOCK_GUARD(&file->state_lock);
	clock_gettime(CLOCK_REALTIME, &file->content.target.mtime);
	if (!file->content.meta_marked_written)
		meta_contents_changed(&file->content.target.meta);
	file->content.meta_marked_written = true;
	if (!from && meta_start_changed(&file->content.target.meta))
		file->content.dirty->upload.meta_outdated = true;
	return 0;
}

/*
 * Bytes that cannot be read count as binary. That is the safer guess, as a binary rewrite is not
 * committed if its writer is killed. So do copied bytes, which are not worth fetching for this.
 */
static bool is_text(struct dirty_file *dirty)
{
	struct range start = { 0, MIN(dirty->size, SNIFFED_SIZE) };
	struct dirty_part *first = part_find(dirty, 0);
	char bytes[SNIFFED_SIZE];

	if (first && part_is_copied(first))
		return false;
	return start.end && dirty_file_read(dirty, &dirty->base_reader, start, bytes) == 0 &&
	       !memchr(bytes, '\0', start.end);
}

/* Update the file after its dirty file has been changed at @off or later. */
static void update_state(struct file *file, uint64_t off) REQUIRES(file_io_lock)
{
	struct dirty_file *dirty = file->content.dirty;
	struct range *appended = &file->content.growth.under_writers;
	bool emptied = !dirty->size && (file->content.deferred ||
					(file->content.base && file->content.base->object.size));
	bool sniffed = file->rewrite.active && MIN(off, file->content.size) < SNIFFED_SIZE;
	bool text = sniffed && is_text(dirty);
	LOCK_GUARD(&file->state_lock);

	file->history.wrote = true;
	file->history.overwrote |= !file->in_append;
	file->history.from_empty |= !file->content.size || !dirty->size;
	file->content.size = dirty->size;
	*appended = range_within(appended->start, range_len(*appended), dirty->size);
	file->change_level = MAX(file->change_level, dirty->size ? CHANGED : ONLY_EMPTIED);
	file->rewrite.active |= emptied && !file->removed;
	if (sniffed)
		file->rewrite.is_text = text;
}

/* @range and @data are as for log_note_change(). */
static void record_change(struct file *file, struct range range, const char *data)
	REQUIRES(file_io_lock)
{
	uint64_t old_size = file->content.size;

	update_state(file, range.start);
	log_note_change(file, range, data, old_size);
}

/* *@done counts the bytes that have been written, even if this fails. */
static int write_dirty(struct file *file, uint64_t off, const char *data, size_t len, size_t *done)
	REQUIRES(file_io_lock)
{
	ssize_t ret = 0;

	while (*done < len && ret >= 0) {
		ret = begin_write(file, off, MAX(off + len, file->content.size));
		if (!ret)
			ret = dirty_file_write(file->content.dirty, off + *done, data + *done,
					       len - *done);
		if (ret == PART_DROPPED) {
			ret = file_commit_early(file);
		} else if (ret > 0) {
			record_change(file, (struct range){ off + *done, off + *done + ret },
				      data + *done);
			*done += ret;
		}
	}
	return file_check_failure(file) ?: MIN(ret, 0);
}

ssize_t file_write(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	size_t done = 0;
	int ret = begin_call(handle) ?: handle_check_overwrite(handle, (struct range){ off, off + len }) ?: write_dirty(handle->file, off, data, len, &done);

	return end_call(handle, done && !handle_error(handle) ? (ssize_t)done : ret);
}

/* A commit can move the end of the file, so that is looked at only when none is in the way. */
static int append_dirty(struct file *file, uint64_t *off, const char *data, size_t len,
			size_t *done) REQUIRES(file_io_lock)
{
	log_prepare_change(file, file->content.size, file->content.size + len, true);
	if (file->content.displacements || file->content.growth.count)
		*off = file->content.size;
	file->in_append = *off == file->content.size;
	return write_dirty(file, *off, data, len, done);
}

ssize_t file_append(struct file_handle *handle, uint64_t *off, const void *data, size_t len,
		    bool may_continue)
{
	size_t done = 0;
	int ret = begin_call(handle) ?: append_dirty(handle->file, off, data, len, &done);

	log_note_piece(handle->file, may_continue);
	return end_call(handle, done && !handle_error(handle) ? (ssize_t)done : ret);
}

void file_expect_sync_write(struct file_handle *handle)
{
	struct file *file = handle->file;
	LOCK_GUARD(&file->state_lock);

	file->sync_write |= handle->failures == file->failure.count;
}

/* Nobody will repeat a failed write of mapped pages, so an error here fails the whole file. */
static int write_pages(struct file *file, uint64_t off, const void *data, size_t len)
	REQUIRES(file_io_lock)
{
	unsigned failures = file->failure.count;
	size_t done = 0;
	int ret = write_dirty(file, off, data, len, &done);

	if (ret == -ENOSPC && file->failure.count == failures && !file->removed) {
		log_info("\"%s\": committing early, to make room for a mapping's pages",
			 file->content.target.key);
		ret = file_commit(file) ?: write_dirty(file, off, data, len, &done);
	}
	return ret && file->failure.count == failures && !file->failure.error
		       ? file_end_dirty(file, ret)
		       : ret;
}

/*
 * A handle that has failed may go on writing back its mapped pages, unless the file has since been
 * reverted to older contents, or displaced by another client's, which those pages would not match.
 */
int file_write_back(struct file_handle *handle, uint64_t off, const void *data, size_t len)
{
	int ret = begin_call(handle);

	log_prepare_change(handle->file, off, MAX(off + len, handle->file->content.size), false);
	if (handle->file->content.unreadable)
		ret = -ESTALE;
	else if (handle->reversions == handle->file->failure.reversions)
		ret = write_pages(handle->file, off, data, len);
	return end_call(handle, ret);
}

struct version *file_get_stored(struct file_handle *handle)
{
	return file_stored_version(handle->file);
}

void file_put_stored(struct version *stored)
{
	version_put(stored);
}

static int copy_dirty(struct file *file, struct version *source, struct range *range)
	REQUIRES(file_io_lock)
{
	int ret;

	*range = copyable_range(source, *range, file->content.size);
	if (!range_len(*range))
		return -EOPNOTSUPP;
	ret = begin_write(file, range->start, MAX(range->end, file->content.size))
		      ?: dirty_file_copy(file->content.dirty, source, *range);
	if (!ret)
		record_change(file, *range, NULL);
	return file_check_failure(file) ?: ret;
}

ssize_t file_copy(struct file_handle *handle, struct version *source, uint64_t off, size_t len)
{
	struct range range = range_within(off, len, source->object.size);
	int ret = begin_call(handle) ?: handle_check_overwrite(handle, range) ?: copy_dirty(handle->file, source, &range);

	/* A copy that is left to the caller is not a failed write. */
	end_call(handle, ret == -EOPNOTSUPP ? 0 : ret);
	return ret ?: (ssize_t)range_len(range);
}

static int try_truncate(struct file *file, uint64_t size) REQUIRES(file_io_lock)
{
	int ret = begin_write(file, size, size) ?: dirty_file_truncate(file->content.dirty, size);

	if (!ret)
		record_change(file, (struct range){ size, size }, NULL);
	return ret;
}

static int truncate_dirty(struct file *file, uint64_t size) REQUIRES(file_io_lock)
{
	int ret = try_truncate(file, size);

	return ret == PART_DROPPED ? file_commit_early(file) ?: try_truncate(file, size) : ret;
}

int file_truncate(struct file_handle *handle, uint64_t size)
{
	struct file *file = handle->file;
	int ret = begin_call(handle)
			  ?: handle_check_overwrite(handle, (struct range){ size, UINT64_MAX });

	/*
	 * Skip a truncation to the present size. It would change nothing, but would cause the whole
	 * file to be uploaded.
	 */
	if (!ret && (!size || size != file->content.size))
		ret = truncate_dirty(file, size);
	return end_call(handle, ret);
}

int file_extend(struct file_handle *handle, uint64_t size)
{
	int ret = begin_call(handle);

	if (!ret && size > handle->file->content.size)
		ret = truncate_dirty(handle->file, size);
	return end_call(handle, ret);
}

int file_zero(struct file_handle *handle, uint64_t off, uint64_t len)
{
	/* Not const, since that would add a megabyte to the executable. */
	static char zeros[MIB];
	int ret = begin_call(handle);
	struct range range = range_within(off, len, handle->file->content.size);

	ret = ret ?: handle_check_overwrite(handle, range);
	while (range_len(range) && !ret) {
		size_t done = 0;

		ret = write_dirty(handle->file, range.start, zeros,
				  MIN(range_len(range), sizeof(zeros)), &done);
		range.start += done;
	}
	return end_call(handle, ret);
}
