#include "deferred_commit.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "journal/change.h"
#include "kept_changes/inventory.h"

/*
 * Set the file's deferred contents to @kept, which may be NULL. Return: the previous ones, or NULL.
 */
static struct kept *swap_deferred(struct file *file, struct kept *kept) REQUIRES(file_io_lock)
{
	LOCK_GUARD(&file->state_lock);
	struct kept *old = file->content.deferred;

	file->content.deferred = kept;
	file->cache->deferred_files += !!kept - !!old;
	return old;
}

void deferred_discard(struct file *file)
{
	struct kept *kept = swap_deferred(file, NULL);

	if (kept)
		kept_discard(file->cache, kept);
	kept_free(kept);
}

void deferred_mark_stored(struct file *file)
{
	struct kept *kept = file->content.deferred;

	if (kept && (!file->content.dirty || file->content.dirty->upload.keeps_write_id)) {
		log_info("\"%s\" has now been stored, from %s", file->content.target.key,
			 kept_id(kept));
		free(kept->upload_id); /* the upload is complete, so it must not be aborted */
		kept->upload_id = NULL;
	}
	deferred_discard(file);
}

int deferred_set(struct file *file, struct kept *kept)
{
	struct fields meta = { 0 };
	struct kept *old;

	if (fields_copy(&meta, &kept->meta))
		return -ENOMEM;
	file_adopt(file, NULL, &meta);
	LOCK(&file->state_lock);
	file->content.size = kept->size;
	UNLOCK(&file->state_lock);
	old = swap_deferred(file, kept);
	if (old && old != kept) {
		kept_discard(file->cache, old);
		kept_free(old);
	}
	return 0;
}

int deferred_give_up(struct file *file, enum kept_cause cause, int error)
{
	struct kept *kept = file->content.deferred;

	file_fail(file, error);
	if (cause == KEPT_REFUSED || cause == KEPT_CONFLICT || cause == KEPT_INCOMPLETE) {
		free(kept->error);
		kept->error = file->retry_error ? strdup(file->retry_error) : NULL;
	}
	if (kept->cause == KEPT_OUTAGE || cause == KEPT_INCOMPLETE)
		kept_stop_retrying(file->cache, kept, cause);
	kept_free(swap_deferred(file, NULL));
	return error;
}

static int by_offset(const void *offset, const void *item)
{
	const struct kept_range *range = item;
	uint64_t off = *(const uint64_t *)offset;

	return off < range->start ? -1 : off >= range->end;
}

int deferred_read(struct file *file, struct read_context *reader, struct range range, char *out)
{
	const struct kept *kept = file->content.deferred;
	const struct kept_range *each =
		bsearch(&range.start, kept->ranges, kept->count, sizeof(*each), by_offset);
	int ret = 0;

	for (; range_len(range) && !ret; each++) {
		struct range run = { range.start, MIN(range.end, each->end) };

		if (each->kind == KEPT_UPLOADED)
			ret = PART_DROPPED;
		else if (each->kind == KEPT_UNCHANGED)
			ret = version_copy(file->content.base, reader, run, out);
		else
			ret = kept_read(kept, run.start, range_len(run), out) ? -EIO : 0;
		out += range_len(run);
		range.start = run.end;
	}
	return ret;
}

/* Other tools copy a write id onto new bytes, so the size and the time must agree too. */
bool kept_base_was_queued(const struct kept *kept, const struct store_reply *head)
{
	struct attrs ours, theirs;

	if (head->result ||
	    !(etag_is_provisional(kept->base.etag) || etag_is_provisional(head->object.etag)))
		return false;
	meta_read(&kept->base_meta, false, &ours);
	meta_read(&head->meta, false, &theirs);
	return meta_same_write(&kept->base_meta, &head->meta) &&
	       kept->base.size == head->object.size && ours.mtime.tv_sec == theirs.mtime.tv_sec &&
	       ours.mtime.tv_nsec == theirs.mtime.tv_nsec;
}

void deferred_rename(struct file *file)
{
	struct kept *kept = file->content.deferred;
	char *key = strdup(file->content.target.key);
	int ret = key ? fields_copy(&kept->meta, &file->content.target.meta) : -ENOMEM;

	if (key) {
		free(kept->key);
		kept->key = key;
		stpcpy(kept->base.etag, file->content.target.replaces);
	}
	ret = ret ?: kept_write_manifest(file->cache, kept);
	if (ret)
		log_error("\"%s\": %s" KEPT_MANIFEST_SUFFIX " still has its old name: %s",
			  file->content.target.key, kept->path, strerror(-ret));
}
