/*
 * Deleting or replacing a file that is still open. POSIX lets its readers go on, so the contents
 * are copied into a dirty file, in memory or on disk, before the object goes.
 */
#include "base/log.h"
#include "base/thread.h"
#include "commit.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "disk/disk.h"
#include "io_lock.h"
#include "log_commit.h"
#include "write/dirty_file.h"

static bool has_readers(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return file->readers > 0;
}

/* Whether memory and disk together are likely to have space for @len more bytes of this file. */
static bool would_fit(const struct file *file, uint64_t len) REQUIRES(file_io_lock)
{
	struct cache *cache = file->cache;
	uint64_t own = file->content.dirty ? file->content.dirty->ranges.total : 0;
	struct disk_status disk;

	disk_status(cache->disk, &disk);
	return len + cache->dirty_bytes - own <= cache->mem / 2 + disk.size &&
	       len <= cache->file_size_max;
}

/*
 * Fetch the contents part by part, for as long as the file has readers. The kernel reports a close
 * some time after it has happened. Checking before each part means that a reader that has already
 * gone costs only the first part.
 */
static int copy_up_contents(struct file *file) REQUIRES(file_io_lock)
{
	uint64_t len = file->content.dirty ? file->content.dirty->base_len : file->content.size;
	uint64_t off = 0;
	int ret = 0;

	if ((len || file->content.deferred) && has_readers(file)) {
		ret = would_fit(file, len) ? file_begin_change(file, file->content.size) : -ENOSPC;
		if (!ret) {
			file->content.dirty->detached = true;
			len = file->content.dirty->base_len;
		}
	}
	while (!ret && off < len && file->content.dirty && file->content.dirty->detached &&
	       has_readers(file))
		ret = dirty_file_copy_up(file->content.dirty, &off);
	file->fully_local = !ret && off == len;
	return ret;
}

const char *file_unlink_begin(struct file *file)
{
	file_io_lock(file);
	log_end_snapshot(file);
	if (!file->removed && !file_check_failure(file) && copy_up_contents(file))
		log_warn("\"%s\" is being removed while it is open, and cannot all be kept",
			 file->content.target.key);
	file_io_lock_park(file);
	return file->content.target.replaces;
}

void file_unlink_end(struct file *file, bool gone)
{
	file_io_lock_resume(file);
	file->removed |= gone;
	LOCK(&file->state_lock);
	file->content.lost = file->removed && !file->fully_local;
	if (file->removed)
		file->rewrite = (struct rewrite){ 0 };
	if (file->removed && file->content.deferred && !file->content.dirty)
		file->failure.error = -ESTALE;
	UNLOCK(&file->state_lock);
	if (file->removed)
		deferred_discard(file);
	if (file->content.dirty && file->removed)
		dirty_file_orphan(file->content.dirty);
	else if (file->content.dirty && file->change_level == UNCHANGED)
		file_end_dirty(file, 0);
	else if (file->content.dirty)
		file->content.dirty->detached = false;
	file_io_unlock(file);
}

int file_remove(struct file *file)
{
	const char *etag = file_unlink_begin(file);
	/* A failed commit may have reached the store, so the object's ETag is then unknown. */
	bool failed = file->failure.error || file->content.deferred || file->log.may_be_stored;
	int ret = 0;

	if (*etag || failed)
		ret = store_unlink(file->cache->store, file->content.target.key,
				   failed ? "" : etag);
	file_unlink_end(file, !ret);
	return ret;
}
