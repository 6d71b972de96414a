/*
 * A file that waits for the store. Its contents are a kept change, which is never altered: each
 * attempt to store it, and each further change, plays it back into a new draft.
 */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "kept/inventory.h"
#include "state.h"

/* Return: the change that the file had, if any. */
static struct kept *exchange(struct file *file, struct kept *kept)
{
	LOCK_GUARD(&file->lock);
	struct kept *old = file->waiting;

	file->waiting = kept;
	file->cache->waiting += !!kept - !!old;
	return old;
}

void turn_discard_waiting(struct file *file)
{
	struct kept *kept = exchange(file, NULL);

	if (kept)
		kept_discard(file->cache, kept);
	kept_free(kept);
}

void turn_stored_waiting(struct file *file)
{
	struct kept *kept = file->waiting;

	if (kept && (!file->draft || file->draft->upload.keeps_write_id)) {
		log_info("\"%s\" has now been stored, from %s", file->target.key, kept_id(kept));
		free(kept->upload_id); /* it has become the object */
		kept->upload_id = NULL;
	}
	turn_discard_waiting(file);
}

int turn_wait(struct file *file, struct kept *kept)
{
	struct fields meta = { 0 };
	struct kept *old;

	if (fields_copy(&meta, &kept->meta))
		return -ENOMEM;
	turn_adopt(file, NULL, &meta);
	pthread_mutex_lock(&file->lock);
	file->size = kept->size;
	pthread_mutex_unlock(&file->lock);
	old = exchange(file, kept);
	if (old && old != kept) {
		kept_discard(file->cache, old);
		kept_free(old);
	}
	return 0;
}

static void fail(struct file *file, int error)
{
	LOCK_GUARD(&file->lock);

	file->error = error;
	file->stored_at = clock_now();
}

int turn_hold_back(struct file *file, enum kept_cause cause, int error)
{
	struct kept *kept = file->waiting;

	fail(file, error);
	if (cause == KEPT_REFUSED || cause == KEPT_CONFLICT || cause == KEPT_INCOMPLETE) {
		free(kept->error);
		kept->error = file->why ? strdup(file->why) : NULL;
	}
	if (kept->cause == KEPT_OUTAGE || cause == KEPT_INCOMPLETE)
		kept_hold_back(file->cache, kept, cause);
	kept_free(exchange(file, NULL));
	return error;
}

/* The commit that failed did reach the store. If its bytes are in doubt, they replace themselves.
 */
static int adopt_landed(struct file *file, const struct store_reply *head)
{
	struct version *stored = version_create(file->cache, file->target.key);
	bool outdated = meta_hash(&head->meta) != meta_hash(&file->target.meta);

	if (!stored)
		return -ENOMEM;
	stored->object = head->object;
	turn_adopt(file, stored, NULL);
	if (file->waiting->doubted)
		return 0;
	turn_stored_waiting(file);
	return outdated ? turn_commit_meta(file) : 0;
}

static bool has_landed(const struct kept *kept, const struct store_reply *head)
{
	if (head->result || !meta_same_write(&head->meta, &kept->meta))
		return false;
	if (kept->doubted) /* a server that ignores a token stores an empty object */
		return !kept_bytes(kept, KEPT_UNCHANGED) &&
		       (head->object.size == kept->size || !head->object.size);
	return head->object.size == kept->size;
}

static void note_reason(struct file *file, const char *why)
{
	free(file->why);
	file->why = why ? strdup(why) : NULL;
}

/* Return: 0 if the store still has the base, or has the change itself, which then ends its wait. */
static int look_at_store(struct file *file)
{
	struct store_req head = { .op = STORE_HEAD, .key = file->target.key };
	int ret = store_call(file->cache->store, &head);

	if (ret && ret != -ENOENT) {
		store_report(&head);
		note_reason(file, head.reply.err.msg);
		if (!head.reply.expired && ret != -ENOMEM && ret != -ECANCELED)
			turn_hold_back(file, KEPT_REFUSED, ret);
	} else if (has_landed(file->waiting, &head.reply)) {
		ret = adopt_landed(file, &head.reply);
	} else if (strcmp(ret ? "" : head.reply.object.etag, file->target.replaces) != 0) {
		note_reason(file, "the object is not the one that was changed");
		ret = turn_hold_back(file, KEPT_CONFLICT, -ESTALE);
	} else {
		ret = 0;
	}
	store_req_fini(&head);
	return ret;
}

static void lose_upload(struct kept *kept)
{
	for (size_t i = 0; i < kept->count; i++) {
		if (kept->ranges[i].kind != KEPT_UPLOADED)
			continue;
		free(kept->ranges[i].receipt);
		kept->ranges[i].receipt = NULL;
		kept->ranges[i].kind = KEPT_LOST;
	}
	free(kept->upload_id);
	kept->upload_id = NULL;
}

/* The mount cancels its requests as it stops, and the next one tries again. */
static int end_attempt(struct file *file, int error)
{
	struct upload *upload = &file->draft->upload;
	enum kept_cause cause = error == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED;
	bool passing;

	upload_drain(upload);
	passing = turn_may_pass(file, error) || error == -ECANCELED;
	note_reason(file, upload->failure ?: strerror(-error));
	if (upload->doubted && !file->waiting->doubted) {
		file->waiting->doubted = true;
		kept_write_note(file->cache, file->waiting);
	}
	if (upload->ended && upload->kept_open) {
		lose_upload(file->waiting);
		cause = KEPT_INCOMPLETE;
	}
	turn_end_draft(file, 0);
	return passing ? error : turn_hold_back(file, cause, error);
}

static bool fits_grid(const struct file *file, const struct kept *kept)
{
	return kept->size <= file->cache->file_size_max &&
	       (!kept->upload_id || kept->part_size == file->cache->grid.first_size);
}

static int commit_kept(struct file *file)
{
	struct version *stored;
	int ret;

	if (!fits_grid(file, file->waiting)) {
		note_reason(file, "it needs a mount with the part_size that it was written by");
		return turn_hold_back(file, KEPT_REFUSED, -EINVAL);
	}
	ret = turn_begin_draft(file);
	if (ret)
		return ret;
	file->draft->upload.keeps_write_id = true;
	file->draft->upload.committing = true;
	file->draft->upload.in_haste = file->in_haste;
	ret = draft_replay(file->draft, file->waiting) ?: draft_commit(file->draft, &stored);
	return ret ? end_attempt(file, ret) : turn_conclude(file, stored);
}

int turn_store_waiting(struct file *file)
{
	int ret = look_at_store(file);

	return ret || !file->waiting ? ret : commit_kept(file);
}

static int replay_for_changes(struct file *file, bool empty)
{
	int ret = turn_begin_draft(file);

	if (ret || empty)
		return ret ?: draft_truncate(file->draft, 0);
	file->draft->detached = true;
	ret = draft_replay(file->draft, file->waiting);
	file->draft->detached = false;
	if (ret)
		turn_end_draft(file, 0);
	return ret;
}

/* A draft that changed the parts of the open upload would spoil them for the kept change. */
int turn_resume(struct file *file, bool empty)
{
	int ret = look_at_store(file);

	if (ret || !file->waiting)
		return ret;
	return file->waiting->upload_id && !empty ? commit_kept(file)
						  : replay_for_changes(file, empty);
}

static int by_offset(const void *offset, const void *item)
{
	const struct kept_range *range = item;
	uint64_t off = *(const uint64_t *)offset;

	return off < range->start ? -1 : off >= range->end;
}

int turn_read_waiting(struct file *file, struct reader *reader, struct range range, char *out)
{
	const struct kept *kept = file->waiting;
	const struct kept_range *each =
		bsearch(&range.start, kept->ranges, kept->count, sizeof(*each), by_offset);
	int ret = 0;

	for (; range_len(range) && !ret; each++) {
		struct range run = { range.start, MIN(range.end, each->end) };

		if (each->kind == KEPT_UPLOADED)
			ret = DRAFT_DROPPED;
		else if (each->kind == KEPT_UNCHANGED)
			ret = version_copy(file->base, reader, run, out);
		else
			ret = kept_read(kept, run.start, range_len(run), out) ? -EIO : 0;
		out += range_len(run);
		range.start = run.end;
	}
	return ret;
}

/* Anything else would need a copy in the store, so the store has to be back. */
int turn_prepare_rename(struct file *file)
{
	return file->base || file->draft || file->waiting->upload_id ? turn_commit(file)
								     : look_at_store(file);
}

void turn_renamed(struct file *file)
{
	struct kept *kept = file->waiting;
	char *key = strdup(file->target.key);
	int ret = key ? fields_copy(&kept->meta, &file->target.meta) : -ENOMEM;

	if (key) {
		free(kept->key);
		kept->key = key;
		stpcpy(kept->base.etag, file->target.replaces);
	}
	ret = ret ?: kept_write_note(file->cache, kept);
	if (ret)
		log_error("\"%s\": %s" KEPT_NOTE_SUFFIX " still has its old name: %s",
			  file->target.key, kept->path, strerror(-ret));
}

int file_create_waiting(struct cache *cache, struct kept *kept, struct file **out)
{
	struct file *file;
	int ret = file_create(cache, kept->key, kept->has_base_size ? &kept->base : NULL, &file);

	if (ret)
		return ret;
	turn_end_draft(file, 0); /* that of a new file. No other thread knows of it yet. */
	stpcpy(file->target.replaces, kept->base.etag);
	file->target.mtime = (struct timespec){ kept->time / SEC, kept->time % SEC };
	ret = turn_wait(file, kept);
	if (ret)
		file_destroy(file);
	else
		*out = file;
	return ret;
}

/* While a draft lies over the kept change, its writer's commit will see to both. */
static int take_turn_if_waiting(struct file *file)
{
	turn_take(file);
	return file->draft ? -EBUSY : file->waiting ? 0 : -EALREADY;
}

int file_retry(struct file *file, bool in_haste, struct err *err)
{
	int ret = take_turn_if_waiting(file);

	note_reason(file, NULL);
	file->in_haste = in_haste;
	ret = ret ?: turn_store_waiting(file);
	file->in_haste = false;
	if (ret)
		err_format(err, "%s", file->why ?: strerror(-ret));
	turn_end(file);
	return ret;
}

int file_hold_back(struct file *file, enum kept_cause cause)
{
	int ret = take_turn_if_waiting(file);

	if (!ret)
		turn_hold_back(file, cause, -ESTALE);
	turn_end(file);
	return ret;
}

int file_discard_waiting(struct file *file)
{
	int ret = take_turn_if_waiting(file);

	if (!ret) {
		fail(file, -ESTALE);
		turn_discard_waiting(file);
	}
	turn_end(file);
	return ret;
}
