/* Deleting a file's object, or letting another replace it, under the feet of its readers. */
#include "base/log.h"
#include "base/thread.h"
#include "state.h"

static bool has_readers(struct file *file)
{
	LOCK_GUARD(&file->lock);

	return file->readers > 0;
}

static bool would_fit(const struct file *file, uint64_t len)
{
	struct cache *cache = file->cache;
	uint64_t own = file->draft ? file->draft->dirty.total : 0;
	struct disk_status disk;

	disk_status(cache->disk, &disk);
	return len + cache->dirty_bytes - own <= cache->mem / 2 + disk.size &&
	       len <= cache->file_size_max;
}

/* A reader whose close we have yet to hear of must not cost more than the first part. */
static int keep_contents(struct file *file)
{
	uint64_t len = file->draft ? file->draft->base_len : file->size, off = 0;
	int ret = 0;

	if ((len || file->waiting) && has_readers(file)) {
		ret = would_fit(file, len) ? turn_begin_change(file, file->size) : -ENOSPC;
		if (!ret) {
			file->draft->detached = true;
			len = file->draft->base_len;
		}
	}
	while (!ret && off < len && file->draft && file->draft->detached && has_readers(file))
		ret = draft_absorb(file->draft, &off);
	file->kept = !ret && off == len;
	return ret;
}

const char *file_retire_begin(struct file *file)
{
	turn_take(file);
	if (!file->removed && !turn_check(file) && keep_contents(file))
		log_warn("\"%s\" is being removed while it is open, and cannot all be kept",
			 file->target.key);
	return file->target.replaces;
}

void file_retire_end(struct file *file, bool gone)
{
	file->removed |= gone;
	pthread_mutex_lock(&file->lock);
	file->lost = file->removed && !file->kept;
	if (file->removed)
		file->rewrite = (struct rewrite){ 0 };
	if (file->removed && file->waiting && !file->draft)
		file->error = -ESTALE;
	pthread_mutex_unlock(&file->lock);
	if (file->removed)
		turn_discard_waiting(file);
	if (file->draft && file->removed)
		draft_orphan(file->draft);
	else if (file->draft && file->urgency == UNCHANGED)
		turn_end_draft(file, 0);
	else if (file->draft)
		file->draft->detached = false;
	turn_end(file);
}

int file_remove(struct file *file)
{
	const char *etag = file_retire_begin(file);
	bool failed = file->error || file->waiting; /* but may have reached the store */
	int ret = 0;

	if (*etag || failed)
		ret = store_unlink(file->cache->store, file->target.key, failed ? "" : etag);
	file_retire_end(file, !ret);
	return ret;
}
