/* Taking turns on a file, and the life of its draft. */
#include "turn.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

void turn_take(struct file *file)
{
	LOCK_GUARD(&file->lock);

	while (file->turn_taken)
		pthread_cond_wait(&file->turn_free, &file->lock);
	file->turn_taken = true;
	if (file->draft)
		file->draft->upload.keep_sent = file->readers > 0;
}

void turn_end(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->turn_taken = file->copying = false;
	pthread_cond_signal(&file->turn_free);
}

void turn_expect_copy(struct file *file)
{
	LOCK_GUARD(&file->lock);

	file->copying = true;
}

static int check_size(const struct cache *cache, const char *key, uint64_t size)
{
	if (size <= cache->file_size_max)
		return 0;
	log_error("\"%s\": files can be written up to %" PRIu64 " GiB; raise part_size=", key,
		  cache->file_size_max / GIB);
	return -EFBIG;
}

int turn_begin_change(struct file *file, uint64_t size)
{
	struct draft *draft;
	int ret = turn_check(file) ?: check_size(file->cache, file->target.key, size);

	if (ret || file->draft)
		return ret;
	ret = draft_create(file->cache, &file->target, file->base, &draft);
	if (ret)
		return ret;
	draft->detached = file->removed;

	LOCK_GUARD(&file->lock);
	draft->upload.keep_sent = file->readers > 0;
	file->draft = draft;
	return 0;
}

void turn_adopt(struct file *file, struct version *stored, struct fields *meta)
{
	LOCK_GUARD(&file->lock);

	if (stored) {
		version_put(file->base);
		file->base = stored;
		memcpy(file->target.replaces, stored->object.etag, sizeof(file->target.replaces));
		file->stored_at = clock_now();
	}
	if (meta) {
		fields_move(&file->target.meta, meta);
		file->has_meta = true;
		file->written = false;
	}
}

/* The loser of a race, and a failure that no program is left to hear of. */
static bool deserves_rescue(struct file *file, int error)
{
	LOCK_GUARD(&file->lock);

	return error && !file->removed && file->urgency != UNCHANGED &&
	       (error == -ESTALE || !file->writers || file->deserted);
}

/* Nobody misses the changes to a file that has been removed. */
static void report_failure(const struct file *file, int error)
{
	struct cache *cache = file->cache;

	log_error("\"%s\" was not stored: %s", file->target.key, strerror(-error));
	if (file->removed)
		return;

	LOCK_GUARD(&cache->lock);
	cache->failed_files++;
	err_format(&cache->last_failed_file, "\"%.200s\": %s", file->target.key, strerror(-error));
}

int turn_end_draft(struct file *file, int error)
{
	struct draft *draft = file->draft;

	if (error)
		report_failure(file, error);
	if (draft)
		draft_detach(draft);
	if (draft && deserves_rescue(file, error))
		draft_rescue(draft);
	pthread_mutex_lock(&file->lock);
	file->draft = NULL;
	file->deserted = false;
	file->error = error;
	file->stored_at = clock_now();
	pthread_mutex_unlock(&file->lock);
	file->urgency = UNCHANGED;
	if (draft)
		draft_destroy(draft);
	return error;
}

int turn_commit(struct file *file)
{
	struct upload *upload;
	struct version *stored;
	bool outdated;
	int ret;

	if (!file->draft || file->removed)
		return file->error;
	if (file->urgency == UNCHANGED) /* a draft is made before its first write can fail */
		return turn_end_draft(file, 0);
	ret = draft_commit(file->draft, &stored);
	if (ret)
		return turn_end_draft(file, ret);
	upload = &file->draft->upload;
	outdated = upload->meta_outdated;
	turn_adopt(file, stored, outdated ? NULL : &upload->meta);
	turn_end_draft(file, 0);
	ret = outdated ? turn_relabel(file, &file->target.meta) : 0;
	return ret ? turn_end_draft(file, ret) : 0;
}

int turn_check(struct file *file)
{
	int ret = file->draft && !file->removed ? upload_error(&file->draft->upload) : 0;

	return ret ? turn_end_draft(file, ret) : file->error;
}

int turn_commit_early(struct file *file)
{
	if (file->removed) {
		log_error("\"%s\" was deleted, and the mount no longer holds all of it",
			  file->target.key);
		return -ESTALE;
	}
	log_info("\"%s\": committing early, to get at data that has been uploaded",
		 file->target.key);
	return turn_commit(file);
}

int turn_relabel(struct file *file, const struct fields *meta)
{
	struct target target = file->target;
	struct version *stored;
	int ret;

	target.meta = (struct fields){ 0 };
	turn_expect_copy(file);
	ret = fields_copy(&target.meta, meta) ?: store_as(file->base, &target, &stored);
	if (!ret)
		turn_adopt(file, stored, &target.meta);
	else if (ret == -ESTALE)
		file->base->gone = true;
	fields_free(&target.meta);
	return ret;
}

int store_as(struct version *source, struct target *target, struct version **out)
{
	struct draft *draft;
	int ret = check_size(source->cache, target->key, source->object.size)
			  ?: draft_create(source->cache, target, source, &draft);

	if (ret)
		return ret;
	ret = draft_commit(draft, out);
	if (!ret)
		fields_move(&target->meta, &draft->upload.meta);
	draft_detach(draft);
	draft_destroy(draft);
	return ret;
}
