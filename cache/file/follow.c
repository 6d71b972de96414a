#include "follow.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "read/fetch.h"
#include "write/dirty_file.h"
#include "write/version_ancestry.h"

/* Return: the base itself, as a later version's ancestry would name it. @listed may be NULL. */
static struct ancestor identify_base_locked(struct file *file, const struct fields *listed)
	REQUIRES(file_state_lock)
{
	const struct file_content *content = &file->content;
	struct ancestry ancestry;

	if (content->dirty) {
		version_ancestry(content->base, &content->dirty->upload.base_meta, &ancestry);
	} else if (content->has_meta) {
		version_ancestry(content->base, &content->target.meta, &ancestry);
	} else if (listed && listed->count) {
		version_ancestry(content->base, listed, &ancestry);
	} else {
		LOCK_GUARD(&content->base->lock);

		version_ancestry(content->base, &content->base->meta, &ancestry);
	}
	return ancestry.items[0];
}

/* Whether @object is another version than the base, and is known to begin with all its bytes. */
static bool extends_base_locked(struct file *file, const struct store_object *object,
				const struct fields *meta, const struct fields *listed)
	REQUIRES(file_state_lock)
{
	const struct version *base = file->content.base;
	struct ancestry ancestry;

	if (!base || object->size < base->object.size ||
	    strcmp(object->etag, base->object.etag) == 0)
		return false;
	object_ancestry(file->cache, base->key, object, meta, &ancestry);
	return ancestry_includes(&ancestry, identify_base_locked(file, listed));
}

static struct version *version_of(struct file *file, const struct store_object *object)
{
	struct version *version = version_create(file->cache, file->content.target.key);

	if (version)
		version->object = *object;
	return version;
}

/* The file takes ownership of @next, and of the contents of @meta. */
static void switch_locked(struct file *file, struct version *next, struct fields *meta,
			  int64_t asked_at) REQUIRES(file_state_lock)
{
	struct file_content *content = &file->content;

	version_put(content->base);
	content->base = next;
	content->size = next->object.size;
	content->target.mtime = (struct timespec){ .tv_sec = next->object.mtime };
	memcpy(content->target.replaces, next->object.etag, sizeof(next->object.etag));
	fields_move(&content->target.meta, meta);
	content->has_meta = true;
	content->meta_marked_written = false;
	content->seen_at = content->followed_at = asked_at;
	file->history = (struct write_history){ 0 };
}

static void record_growth_locked(struct file *file, struct range added) REQUIRES(file_state_lock)
{
	struct file_growth *growth = &file->content.growth;

	growth->start = growth->count++ ? MIN(growth->start, added.start) : added.start;
	if (file->writers)
		range_widen(&growth->under_writers, added);
	else
		growth->under_writers = (struct range){ 0 };
}

/*
 * A backing file keeps its size. And the writer of a draft has yet to write the very bytes that
 * another rank has added to it.
 */
static bool may_grow_locked(const struct file *file) REQUIRES(file_state_lock)
{
	return !file->has_had_backing && !(file->writers && file->history.from_empty &&
					   meta_is_draft(&file->content.target.meta));
}

/* A late reply cannot take the file back, as an earlier version does not extend the base. */
static bool follow_locked(struct file *file, const struct store_object *object, struct fields *meta,
			  int64_t asked_at, const struct fields *listed) REQUIRES(file_state_lock)
{
	struct file_content *content = &file->content;
	struct range added = { content->size, object->size };
	struct version *next;

	if (content->dirty || content->deferred || content->lost || file->failure.error ||
	    !extends_base_locked(file, object, meta, listed) ||
	    (range_len(added) && !may_grow_locked(file)))
		return false;
	next = version_of(file, object);
	if (!next)
		return false;
	version_inherit(next, content->base, fetch_alignment(file->cache));
	switch_locked(file, next, meta, asked_at);
	if (range_len(added))
		record_growth_locked(file, added);
	return true;
}

bool file_follow(struct file *file, const struct store_object *object, struct fields *meta,
		 int64_t asked_at, const struct fields *listed)
{
	LOCK_GUARD(&file->state_lock);

	return !file->io_lock.held && follow_locked(file, object, meta, asked_at, listed);
}

bool file_base_is_start_of(struct file *file, const struct store_reply *head)
{
	LOCK_GUARD(&file->state_lock);

	return !head->result && extends_base_locked(file, &head->object, &head->meta, NULL);
}

/* The commit merges the metadata, as it does when another client has changed only that. */
int file_swap_base(struct file *file, const struct store_reply *head)
{
	struct version *next = version_of(file, &head->object);

	if (!next)
		return -ENOMEM;
	version_set_ancestry(next, &head->meta);
	if (file_base_is_start_of(file, head))
		version_inherit(next, file->content.base, fetch_alignment(file->cache));
	dirty_file_swap_base(file->content.dirty, next);
	file_adopt(file, next, NULL);
	return 0;
}

bool file_follow_while_dirty(struct file *file, const struct store_reply *head)
{
	return !file->content.deferred && file_base_is_start_of(file, head) &&
	       head->object.size == file->content.base->object.size && !file_swap_base(file, head);
}

/* Return: a reference to the base, if it still has this stamp; or else NULL. */
static struct version *get_base_if(struct file *file, uint64_t stamp)
{
	LOCK_GUARD(&file->state_lock);
	struct version *base = file->content.base;

	return base && base->stamp == stamp ? version_get(base) : NULL;
}

/*
 * Others have appended to the base of the unsaved changes. The file cannot follow them before its
 * commit, but their version has the base's bytes, so read those from there. Return: whether it has.
 */
static bool read_base_from(struct file *file, const struct store_reply *head) REQUIRES(file_io_lock)
{
	struct dirty_file *dirty = file->content.dirty;
	struct version *next;
	LOCK_GUARD(&file->state_lock);

	if (!extends_base_locked(file, &head->object, &head->meta, NULL) ||
	    (dirty->successor && strcmp(dirty->successor->object.etag, head->object.etag) == 0))
		return false;
	next = version_of(file, &head->object);
	if (!next)
		return false;
	version_put(dirty->successor);
	dirty->successor = next;
	return true;
}

/* Return: whether a read of the version @failed is worth repeating, whoever has seen to that. */
static bool move_on(struct file *file, const struct version *failed, struct store_reply *head,
		    int64_t asked_at) REQUIRES(file_io_lock)
{
	if (file->content.base != failed)
		return true;
	if (head->result || file->removed)
		return false;
	if (file->content.dirty)
		return file_follow_while_dirty(file, head) || read_base_from(file, head);

	LOCK_GUARD(&file->state_lock);
	return follow_locked(file, &head->object, &head->meta, asked_at, NULL);
}

int file_follow_after_read(struct file *file, uint64_t failed)
{
	struct version *base = get_base_if(file, failed);
	struct store_req head = { .op = STORE_HEAD };
	int64_t asked_at = clock_now();
	int ret = 0;

	if (!base)
		return 0;
	head.key = base->key;
	store_call(file->cache->store, &head);
	file_io_lock(file);
	if (!move_on(file, base, &head.reply, asked_at))
		ret = store_report_unless_absent(&head) ?: -ESTALE;
	if (ret == -ESTALE && !file->log.snapshot) /* a timed commit of our own may be the cause */
		log_error("GET \"%s\": someone else has %s it since we opened it", base->key,
			  head.reply.result ? "deleted" : "replaced");
	file_io_unlock(file);
	store_req_fini(&head);
	version_put(base);
	return ret;
}

int handle_check_overwrite(const struct file_handle *handle, struct range range)
{
	const struct file *file = handle->file;
	const struct file_growth *growth = &file->content.growth;
	bool is_up_to_date = handle->growths == growth->count &&
			     handle->displacements == file->content.displacements;

	if (is_up_to_date || file->cache->replace_on_conflict ||
	    MAX(range.start, growth->under_writers.start) >=
		    MIN(range.end, growth->under_writers.end))
		return 0;
	log_error("\"%s\": refusing to overwrite what someone else appended after we opened it",
		  file->content.target.key);
	return -ESTALE;
}

void file_accept_growth(struct file_handle *handle)
{
	LOCK_GUARD(&handle->file->state_lock);

	handle->growths = handle->file->content.growth.count;
}

/* Whether the file has changes other than being new and empty, or truncated to nothing. */
static bool has_work_locked(const struct file *file) REQUIRES(file_state_lock)
{
	return file->content.deferred ||
	       (file->content.dirty &&
		(file->content.size || file->history.sets_attrs || file->history.claims_name));
}

static int catch_up(struct file *file, const struct store_object *object, struct fields *meta,
		    int64_t asked_at) REQUIRES(file_io_lock)
{
	struct version *base = file->content.base, *next;
	bool same = base && strcmp(base->object.etag, object->etag) == 0;

	if (same && (!base->gone || file->content.dirty))
		return 0;
	next = version_of(file, object);
	if (!next)
		return -ENOMEM;
	LOCK(&file->state_lock);
	if (same || extends_base_locked(file, object, meta, NULL))
		version_inherit(next, base, fetch_alignment(file->cache));
	switch_locked(file, next, meta, asked_at);
	UNLOCK(&file->state_lock);
	if (file->content.dirty)
		file_end_dirty(file, 0);
	return 1;
}

static int check_catch_up(struct file *file, int64_t asked_at) REQUIRES(file_io_lock)
{
	LOCK_GUARD(&file->state_lock);

	if (file->failure.error || file->removed)
		return file->failure.error ?: -ENOENT;
	if (has_work_locked(file) || file->has_had_backing)
		return -EBUSY;
	return asked_at < MAX(file->content.stored_at, file->content.followed_at) ? -EALREADY : 0;
}

int file_catch_up(struct file *file, const struct store_object *object, struct fields *meta,
		  int64_t asked_at, bool *emptied)
{
	int ret;

	file_io_lock(file);
	LOCK(&file->state_lock);
	*emptied = file->content.dirty && file->history.wrote;
	UNLOCK(&file->state_lock);
	ret = check_catch_up(file, asked_at) ?: catch_up(file, object, meta, asked_at);
	file_io_unlock(file);
	return ret == -EALREADY ? 0 : ret;
}
