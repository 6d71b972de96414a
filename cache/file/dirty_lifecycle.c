#include "dirty_lifecycle.h"

#include "base/clock.h"
#include "base/thread.h"
#include "commit_failure.h"
#include "deferred_commit.h"
#include "log_snapshot.h"
#include "upload/multipart.h"
#include "write/dirty_file.h"

int file_begin_dirty(struct file *file)
{
	const struct fields *stored = file->content.deferred ? &file->content.deferred->base_meta
							     : &file->content.target.meta;
	struct dirty_file *dirty;
	int ret = dirty_file_create(file->cache, &file->content.target, file->content.base, &dirty);

	if (ret)
		return ret;
	if (file->content.base && fields_copy(&dirty->upload.base_meta, stored)) {
		dirty_file_destroy(dirty);
		return -ENOMEM;
	}
	dirty->detached = file->removed;

	LOCK_GUARD(&file->state_lock);
	dirty->upload.keep_sent = file->readers > 0;
	file->content.dirty = dirty;
	return 0;
}

int file_end_dirty(struct file *file, int error)
{
	struct dirty_file *dirty = file->content.dirty;
	bool deferred;

	snapshot_abandon(file);
	if (dirty)
		multipart_drain(&dirty->upload);
	deferred = error && failure_keep_changes(file, error);
	if (dirty)
		dirty_file_detach(dirty);
	LOCK(&file->state_lock);
	file->content.dirty = NULL;
	file->rewrite = (struct rewrite){ 0 };
	file->sync_write = false;
	file->failure.error = deferred ? 0 : error;
	file->failure.count += error != 0;
	file->failure.last = error ?: file->failure.last;
	file->content.stored_at = clock_now();
	UNLOCK(&file->state_lock);
	file->change_level = UNCHANGED;
	file->write_error = 0;
	file->log.may_be_stored = false;
	log_schedule_clear(&file->log.schedule);
	if (dirty)
		dirty_file_destroy(dirty);
	return file->failure.error && file->content.deferred
		       ? deferred_give_up(file, KEPT_OVERFLOW, error)
		       : error;
}

int file_check_failure(struct file *file)
{
	int ret = 0;

	if (file->content.dirty && !file->removed)
		ret = file_writer_was_killed(file) ? -ECANCELED
						   : upload_error(&file->content.dirty->upload);
	return ret ? file_end_dirty(file, ret) : file->failure.error;
}
