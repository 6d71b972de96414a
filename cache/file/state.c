#include "state.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"

void file_expect_copy(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	file->content.copying = true;
}

void file_adopt(struct file *file, struct version *stored, struct fields *meta)
{
	LOCK_GUARD(&file->state_lock);

	if (stored) {
		version_put(file->content.base);
		file->content.base = stored;
		memcpy(file->content.target.replaces, stored->object.etag,
		       sizeof(file->content.target.replaces));
		file->content.stored_at = clock_now();
		file->log.abandoned = (struct ancestor){ 0 };
	}
	if (meta) {
		fields_move(&file->content.target.meta, meta);
		file->content.has_meta = true;
		file->content.meta_marked_written = false;
	}
}

int file_adopt_object(struct file *file, const struct store_object *object, struct fields *meta)
{
	struct version *stored = version_create(file->cache, file->content.target.key);

	if (!stored)
		return -ENOMEM;
	stored->object = *object;
	file_adopt(file, stored, meta);
	return 0;
}

void file_clear_history(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	file->history = (struct write_history){ .from_empty = file->history.from_empty,
						.gave_way = file->history.gave_way };
}

bool file_is_being_created(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return file->history.creating;
}

struct version *file_stored_version(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	if (file->content.dirty || file->content.deferred || file->failure.error ||
	    file->content.unreadable)
		return NULL;
	return version_get(file->content.base);
}

void file_note_displaced(struct file *file, uint64_t size)
{
	LOCK_GUARD(&file->state_lock);
	uint64_t base_size = file->content.base ? file->content.base->object.size : 0;

	range_widen(&file->content.growth.under_writers,
		    (struct range){ MIN(base_size, size), size });
	file->content.size = size;
	file->content.displacements++;
	file->content.unreadable |= file->readers > 0;
}

void file_announce_commit(struct file *file)
{
	struct cache *cache = file->cache;

	if (file->content.displacements && cache->appends_changed)
		cache->appends_changed(cache->appends_context, file->content.target.key);
}

bool file_has_writers(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return file->writers > 0;
}

bool file_writer_was_killed(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return file->rewrite.killed;
}

int handle_error(const struct file_handle *handle)
{
	struct file *file = handle->file;
	LOCK_GUARD(&file->state_lock);

	if (file->failure.error || file->rewrite.killed)
		return file->failure.error ?: -ECANCELED;
	return (handle->access & FILE_WRITE) && handle->failures != file->failure.count
		       ? file->failure.last
		       : 0;
}

void file_fail(struct file *file, int error)
{
	LOCK_GUARD(&file->state_lock);

	file->failure.error = error;
	file->content.stored_at = clock_now();
}
