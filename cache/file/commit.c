#include "commit.h"

#include "base/log.h"
#include "commit_dirty.h"
#include "dirty_lifecycle.h"
#include "log_commit.h"
#include "retry.h"
#include "write/dirty_file.h"

int file_commit(struct file *file)
{
	int ret = log_settle(file);

	if (ret)
		return file_end_dirty(file, ret);
	if (file->removed)
		return file->failure.error;
	/*
	 * The dirty file is created before the first write. If that write failed, the dirty file is
	 * unchanged, and there is nothing in it to store.
	 */
	if (file->content.dirty && file->change_level == UNCHANGED)
		file_end_dirty(file, 0);
	if (file->content.dirty)
		return file_commit_dirty(file);
	return file->content.deferred ? retry_commit(file) : file->failure.error;
}

int file_commit_early(struct file *file)
{
	if (file->removed) {
		log_error("\"%s\" was deleted, and the mount no longer holds all of it",
			  file->content.target.key);
		return -ESTALE;
	}
	log_info("\"%s\": committing early, to get at data that has been uploaded",
		 file->content.target.key);
	return file_commit(file);
}

int file_begin_change(struct file *file, uint64_t size)
{
	int ret = file_check_failure(file)
			  ?: dirty_file_check_size(file->cache, file->content.target.key, size);

	if (!ret && !file->content.dirty && file->content.deferred)
		ret = retry_begin_change(file, !size);
	return ret || file->content.dirty ? ret : file_begin_dirty(file);
}
