/* Creating a file, opening handles on it, and reporting its state. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "write/dirty_file.h"

int file_create(struct cache *cache, const char *key, const struct store_object *object,
		struct file **out)
{
	struct file *file = calloc(1, sizeof(*file));

	if (!file)
		return -ENOMEM;
	ASSUME_LOCKED(&file->io_lock); /* no other thread can see the file yet */
	file->cache = cache;
	nosleep_mutex_init(&file->state_lock.mutex);
	pthread_cond_init(&file->io_lock.released, NULL);
	file->content.target.last_commit = &file->content.last_commit;
	file->content.target.key = strdup(key);
	if (file->content.target.key && object)
		file->content.base = version_create(cache, key);
	else if (file->content.target.key)
		dirty_file_create(cache, &file->content.target, NULL, &file->content.dirty);
	if (object && file->content.base) {
		file->content.base->object = *object;
		file->content.size = object->size;
		file->content.target.mtime.tv_sec = object->mtime;
		memcpy(file->content.target.replaces, object->etag, sizeof(object->etag));
	} else if (file->content.dirty) {
		file->change_level = CHANGED;
		file->log.has_new_name = true;
		clock_gettime(CLOCK_REALTIME, &file->content.target.mtime);
	} else {
		file_destroy(file);
		return -ENOMEM;
	}
	*out = file;
	return 0;
}

int file_create_waiting(struct cache *cache, struct kept *kept, struct file **out)
{
	struct file *file;
	int ret = file_create(cache, kept->key, kept->has_base_size ? &kept->base : NULL, &file);

	if (ret)
		return ret;
	ASSUME_LOCKED(&file->io_lock); /* no other thread can see the file yet */
	file_end_dirty(file, 0);       /* drop the dirty file that a new file starts with */
	file->log.has_new_name = false;
	stpcpy(file->content.target.replaces, kept->base.etag);
	file->content.target.mtime = (struct timespec){ kept->time / SEC, kept->time % SEC };
	/* How it was written is not kept. As a patch, it is never taken for another's object. */
	LOCK(&file->state_lock);
	file->history.wrote = true;
	UNLOCK(&file->state_lock);
	ret = deferred_set(file, kept);
	if (ret)
		file_destroy(file);
	else
		*out = file;
	return ret;
}

void file_destroy(struct file *file)
{
	ASSUME_LOCKED(&file->io_lock); /* no other thread uses the file any more */
	if (file->content.dirty)
		dirty_file_destroy(file->content.dirty);
	file->cache->deferred_files -= file->content.deferred != NULL;
	kept_free(file->content.deferred);
	free(file->retry_error);
	ASSUME_LOCKED(&file->state_lock);
	lease_release_later(file->name_lease);
	version_put(file->content.base);
	fields_free(&file->content.target.meta);
	free(file->content.target.key);
	pthread_cond_destroy(&file->io_lock.released);
	pthread_mutex_destroy(&file->state_lock.mutex);
	free(file);
}

void file_state(struct file *file, struct file_state *out)
{
	LOCK_GUARD(&file->state_lock);
	bool unsaved = file->content.dirty || file->content.deferred || file->content.copying;
	int error =
		file->rewrite.killed && !file->content.deferred ? -ECANCELED : file->failure.error;

	*out = (struct file_state){
		.size = file->content.size,
		.mtime = file->content.target.mtime,
		.unsaved = unsaved,
		.broken = error || file->content.unreadable ||
			  (!unsaved && file->content.base && file->content.base->gone),
		.rewriting = file->rewrite.active,
		.writers = file->writers,
		.reversions = file->failure.reversions + file->content.displacements,
		.growths = file->content.growth.count,
		.grown_from = file->content.growth.start,
		.followed_at = file->content.followed_at,
		.at_work = file->unreleased,
		.has_meta = file->content.has_meta,
		.lost = file->content.lost,
		.error = error,
		.stored_at = file->content.stored_at,
	};
	out->gave_way = file->history.gave_way && out->broken && !file->unreleased;
	if (file->content.base)
		memcpy(out->etag, file->content.base->object.etag, sizeof(out->etag));
	if (file->content.deferred) {
		out->waiting_since = file->content.deferred->time;
		snprintf(out->waiting_id, sizeof(out->waiting_id), "%s",
			 kept_id(file->content.deferred));
	}
}

void file_mark_exclusive(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	file->exclusive = file->history.claims_name = true;
}

void file_hold_name(struct file *file, struct lease *lease)
{
	LOCK_GUARD(&file->state_lock);

	file->name_lease = lease;
}

void file_mark_truncated(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	file->history.wrote = file->history.from_empty = true;
}

int file_open(struct file *file, unsigned access, struct file_handle **out)
{
	struct file_handle *handle = calloc(1, sizeof(*handle));
	LOCK_GUARD(&file->state_lock);

	if (!handle)
		return -ENOMEM;
	handle->file = file;
	handle->access = access;
	read_context_init(&handle->reader);
	if ((access & FILE_WRITE) && !file->unreleased && !file->content.dirty)
		file->history.from_empty &= file->content.deferred != NULL;
	file->readers += !!(access & FILE_READ);
	file->writers += !!(access & FILE_WRITE);
	file->appenders += !!(access & FILE_APPEND);
	handle->failures = file->failure.count;
	handle->reversions = file->failure.reversions;
	handle->growths = file->content.growth.count;
	handle->displacements = file->content.displacements;
	handle->unflushed = handle->unreleased = access & FILE_WRITE;
	file->unflushed += handle->unflushed;
	file->unreleased += handle->unreleased;
	*out = handle;
	return 0;
}
