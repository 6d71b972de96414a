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
	uint64_t own = file->dirty ? file->dirty->ranges.total : 0;
	struct disk_status disk;

	disk_status(cache->disk, &disk);
	return len + cache->dirty_bytes - own <= cache->mem / 2 + disk.size &&
	       len <= cache->file_size_max;
}

/* A reader whose close we have yet to hear of must not cost more than the first part. */
static int copy_up_contents(struct file *file)
{
	uint64_t len = file->dirty ? file->dirty->base_len : file->size, off = 0;
	int ret = 0;

	if ((len || file->deferred) && has_readers(file)) {
		ret = would_fit(file, len) ? file_begin_change(file, file->size) : -ENOSPC;
		if (!ret) {
			file->dirty->detached = true;
			len = file->dirty->base_len;
		}
	}
	while (!ret && off < len && file->dirty && file->dirty->detached && has_readers(file))
		ret = dirty_file_copy_up(file->dirty, &off);
	file->fully_local = !ret && off == len;
	return ret;
}

const char *file_retire_begin(struct file *file)
{
	file_io_lock(file);
	if (!file->removed && !file_check_failure(file) && copy_up_contents(file))
		log_warn("\"%s\" is being removed while it is open, and cannot all be kept",
			 file->target.key);
	return file->target.replaces;
}

void file_retire_end(struct file *file, bool gone)
{
	file->removed |= gone;
	pthread_mutex_lock(&file->lock);
	file->lost = file->removed && !file->fully_local;
	if (file->removed)
		file->rewrite = (struct rewrite){ 0 };
	if (file->removed && file->deferred && !file->dirty)
		file->error = -ESTALE;
	pthread_mutex_unlock(&file->lock);
	if (file->removed)
		deferred_discard(file);
	if (file->dirty && file->removed)
		dirty_file_orphan(file->dirty);
	else if (file->dirty && file->change_level == UNCHANGED)
		file_end_dirty(file, 0);
	else if (file->dirty)
		file->dirty->detached = false;
	file_io_unlock(file);
}

int file_remove(struct file *file)
{
	const char *etag = file_retire_begin(file);
	bool failed = file->error || file->deferred; /* but may have reached the store */
	int ret = 0;

	if (*etag || failed)
		ret = store_unlink(file->cache->store, file->target.key, failed ? "" : etag);
	file_retire_end(file, !ret);
	return ret;
}
