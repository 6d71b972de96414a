/*
 * Files that begin without a name, as O_TMPFILE makes them, and storing one under its first name.
 * Until then it is like a file that was deleted while open: all of it is in its dirty file.
 */
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "write/commit_requests.h"

void file_mark_unnamed(struct file *file)
{
	ASSUME_LOCKED(&file->io_lock); /* no other thread can see the file yet */
	file->removed = file->fully_local = true;
	file->content.dirty->detached = true;
}

/* Become an ordinary file whose base is @stored. @target gets the old key, for freeing. */
static void take_name(struct file *file, struct commit_target *target, struct version *stored)
	REQUIRES(file_io_lock)
{
	char *old_key = file->content.target.key;

	LOCK(&file->state_lock);
	file->content.target.key = target->key;
	UNLOCK(&file->state_lock);
	target->key = old_key;
	file->removed = file->fully_local = false;
	file_adopt(file, stored, &target->meta);
	file_end_dirty(file, 0);
	file_clear_history(file);
}

/*
 * A commit gives up the local copy of each part that it has sent. So a copy is committed, and
 * the file itself is still whole if somebody else takes the name first.
 */
static int store_as(struct file *file, struct commit_target *target, struct meta_edit edit)
	REQUIRES(file_io_lock)
{
	struct version *stored;
	int ret = fields_copy(&target->meta, &file->content.target.meta)
			  ?: edit.apply(&target->meta, edit.arg);

	target->mtime = file->content.target.mtime;
	if (!ret)
		ret = copy_dirty_file(file->content.dirty, target, &stored);
	if (!ret)
		take_name(file, target, stored);
	return ret;
}

int file_link(struct file *file, const char *key, struct meta_edit edit)
{
	struct commit_target target = { .key = strdup(key), .intent.kind = WRITE_EXCLUSIVE };
	int ret;

	if (!target.key)
		return -ENOMEM;
	file_io_lock(file);
	ret = file->failure.error ?: store_as(file, &target, edit);
	file_io_unlock(file);
	fields_free(&target.meta);
	free(target.key);
	return ret;
}
