#include "lost_race.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "deferred_commit.h"
#include "follow.h"
#include "log_snapshot.h"
#include "upload/multipart.h"
#include "upload/race.h"
#include "write/commit_requests.h"
#include "write/dirty_file.h"
#include "write/dirty_parts.h"
#include "write/version_ancestry.h"

/* The ETag of a new, empty file that has given way. No object has it. */
#define ETAG_NEVER_STORED "never-stored"

#define OBSTACLE_NOT_WHOLE "the mount lacks the bytes that we did not change"
#define OBSTACLE_LATE "ours has waited out an outage, so theirs may be the later"

struct file_race {
	struct race race;
	struct file *file;
};

/* Appends that an earlier commit may have stored count as a patch, so they are never added twice.
 */
struct write_intent file_intent(struct file *file)
{
	LOCK_GUARD(&file->state_lock);
	const struct version *base = file->content.base;
	uint64_t base_size = base ? base->object.size : 0;
	struct write_intent intent = { .sets_attrs = file->history.sets_attrs };

	if (file->history.claims_name)
		intent.kind = WRITE_EXCLUSIVE;
	else if (!file->history.wrote && file->content.size == base_size)
		intent.kind = WRITE_NO_BYTES;
	else if (file->history.overwrote || file->content.size <= base_size)
		intent.kind = file->history.from_empty ? WRITE_WHOLE : WRITE_PATCH;
	else if (file->content.deferred || file->log.may_be_stored)
		intent.kind = WRITE_PATCH;
	else
		intent = (struct write_intent){ WRITE_APPEND, intent.sets_attrs, base_size };
	return intent;
}

void file_prepare_patch(struct file *file)
{
	struct version *base = file->content.base;
	char byte;

	if (file->cache->replace_on_conflict && base && base->object.size &&
	    base->object.size <= FILE_WHOLE_MAX)
		version_copy(base, NULL, (struct range){ 0, 1 }, &byte);
}

static int read_ours(struct race *race, struct range range, char *out)
{
	struct file *file = container_of(race, struct file_race, race)->file;
	struct dirty_file *dirty = file->content.dirty;
	int ret;

	ASSUME_LOCKED(&file->io_lock);
	ret = dirty ? dirty_file_read(dirty, &dirty->base_reader, range, out)
		    : deferred_read(file, NULL, range, out);
	return ret == -ESTALE ? -ENODATA : ret;
}

/* Of a part that has been uploaded and dropped, only the store's receipt is left. */
static int compare_parts(struct race *race, struct dirty_file *dirty, struct range rest)
{
	int ret = 0;

	while (range_len(rest) && !ret) {
		unsigned index = grid_index(race->cache->grid, rest.start);
		const struct dirty_part *part = part_find(dirty, index);
		struct range range = { rest.start,
				       MIN(rest.end, grid_part(race->cache->grid, index).end) };

		ret = race_compare(race, range);
		if (ret == -ENODATA && part && part->state == PART_SENT &&
		    (!part->source || part_is_copied(part)))
			ret = race_compare_with_etag(race, range, part->receipt.etag);
		rest.start = range.end;
	}
	return ret;
}

/*
 * The base's bytes may be gone, but need no comparison if both sides have only added to them. A
 * shorter winner is to become the base, and so must have all that is needed of that.
 */
static int compare_dirty(struct race *race, struct range common)
{
	struct file *file = container_of(race, struct file_race, race)->file;
	struct dirty_file *dirty = file->content.dirty;
	const struct store_object *winner = &race->head.reply.object;

	if (winner->size == race->size && strcmp(winner->etag, dirty->upload.failure.same_as) == 0)
		return 0; /* the store has compared them */
	if (common.end < dirty->base_len || (common.end < dirty->size && file->content.deferred))
		return -ENODATA;
	if (dirty_file_extends_base(dirty) && file_base_is_start_of(file, &race->head.reply))
		common.start = dirty->base_len;
	return compare_parts(race, dirty, common);
}

static struct file_race describe_race(struct file *file, const struct fields *base_meta,
				      const char *obstacle) REQUIRES(file_io_lock)
{
	return (struct file_race){
		.race = { .cache = file->cache,
			  .store = file->cache->store,
			  .key = file->content.target.key,
			  .replaces = file->content.target.replaces,
			  .meta = &file->content.target.meta,
			  .base_meta = base_meta,
			  .size = file->content.size,
			  .intent = file_intent(file),
			  .obstacle = obstacle,
			  .read = read_ours,
			  .compare = file->content.dirty ? compare_dirty : NULL },
		.file = file,
	};
}

/* The parts that are cached of our own upload are the winner's bytes too. */
static int take_winner(struct file *file, struct store_reply *winner, struct version **stored)
	REQUIRES(file_io_lock)
{
	struct object_upload *upload = &file->content.dirty->upload;

	fields_move(&upload->meta, &winner->meta);
	upload->meta_outdated = false;
	upload->new_version->object = winner->object;
	version_learn_id(upload->new_version, winner->version);
	*stored = version_get(upload->new_version);
	return 0;
}

/*
 * The file keeps its contents for the handles that are open, as a version that the store no longer
 * has. But an empty file can simply become an empty winner, and a lock file then keeps its inode.
 */
static int give_way(struct file *file, struct store_reply *winner, struct version **stored)
	REQUIRES(file_io_lock)
{
	struct object_upload *upload = &file->content.dirty->upload;
	struct attrs attrs;

	meta_read(&winner->meta, false, &attrs);
	if (!file->content.size && !winner->object.size && attrs.type == S_IFREG)
		return take_winner(file, winner, stored);
	if (fields_copy(&upload->meta, &file->content.target.meta))
		return -ENOMEM;
	upload->meta_outdated = false;
	stpcpy(upload->new_version->object.etag, ETAG_NEVER_STORED);
	*stored = version_get(file->content.base ?: upload->new_version);
	(*stored)->gone = true;

	LOCK_GUARD(&file->state_lock);
	file->history.gave_way = true;
	return 0;
}

/*
 * Commit again, over the winner. With RACE_REPLACE, only a request that is repeated after a lost
 * reply has a precondition. So each of many ranks needs just one more request, and none overwrites
 * what was written after its own.
 */
static int overwrite(struct file *file, struct race *race, enum race_verdict verdict,
		     struct version **stored) REQUIRES(file_io_lock)
{
	struct object_upload *upload = &file->content.dirty->upload;
	const char *predecessor = upload->predecessor;
	struct store_reply *winner = &race->head.reply;
	struct fields base_meta = { 0 };
	struct commit_target target;
	int ret;

	upload->meta_outdated |= !fields_equal(&race->merged, &file->content.target.meta);
	file_adopt(file, NULL, &race->merged);
	fields_free(&upload->seen_meta);
	fields_move(&base_meta, &upload->base_meta); /* there is nothing more to merge */
	target = file->content.target;
	if (verdict == RACE_SET_ATTRS) {
		stpcpy(target.replaces, winner->object.etag);
		upload->predecessor = target.key;
	} else {
		*target.replaces = '\0';
		target.replaces_any = true;
		target.expected = winner->object.etag;
	}
	upload->target = &target;
	ret = dirty_file_commit(file->content.dirty, stored);
	upload->target = &file->content.target;
	upload->predecessor = predecessor;
	fields_move(&upload->base_meta, &base_meta);
	return ret;
}

/* Commit as if the rest had been appended to the winner, so that its readers can follow. */
static int extend_winner(struct file *file, const struct store_reply *winner,
			 struct version **stored) REQUIRES(file_io_lock)
{
	struct dirty_file *dirty = file->content.dirty;

	if (file_swap_base(file, winner))
		return -ENOMEM;
	dirty->base_len = winner->object.size;
	dirty->patched = false;
	if (dirty->upload.id && !dirty->upload.will_copy)
		dirty->upload.cannot_copy = true;
	return dirty_file_commit(dirty, stored);
}

static int act_on_verdict(struct file *file, struct race *race, enum race_verdict verdict,
			  struct version **stored) REQUIRES(file_io_lock)
{
	struct upload_failure *failure = &file->content.dirty->upload.failure;

	if (verdict == RACE_LOST)
		return -ESTALE;
	free(failure->message);
	*failure = (struct upload_failure){ .doubted = failure->doubted };
	if (verdict == RACE_SAME)
		return take_winner(file, &race->head.reply, stored);
	if (verdict == RACE_AHEAD)
		return extend_winner(file, &race->head.reply, stored);
	if (verdict == RACE_GIVE_WAY)
		return give_way(file, &race->head.reply, stored);
	if (verdict == RACE_VOID || verdict == RACE_REBASED)
		return dirty_file_commit(file->content.dirty, stored);
	return overwrite(file, race, verdict, stored);
}

/* A commit that never got as far as its last request has failed to read or copy from its base. */
static const char *obstacle_after(const struct upload_failure *failure, int resends)
{
	if (!failure->lost_request)
		return OBSTACLE_NOT_WHOLE;
	if (failure->reply_lost)
		return RACE_OBSTACLE_LOST_REPLY;
	return resends < RACE_RESENDS_MAX ? NULL : "the name keeps changing";
}

/* The message goes to the log, and to "s3rdmafs recover". */
static void report_loss(struct file *file, const struct race *race) REQUIRES(file_io_lock)
{
	struct upload_failure *failure = &file->content.dirty->upload.failure;
	struct err message;

	/* Without a winner, this was no race. The source of a copy may have changed, say. */
	if (!failure->lost_request &&
	    (race->head.reply.result || strcmp(race->head.reply.object.etag, race->replaces) == 0))
		return;
	err_format(&message, "someone else wrote it after we opened it, and %s", race->why.msg);
	log_error("%s \"%s\": %s", failure->lost_request ?: "commit", race->key, message.msg);
	free(failure->message);
	failure->message = strdup(message.msg);
	race_report(file->cache, race->key, RACE_LOST);
}

/* A winner that has only the bytes of the base, or bytes of our own, is not in conflict. */
static bool try_to_rebase(struct file *file, const struct store_reply *winner)
	REQUIRES(file_io_lock)
{
	return snapshot_was_stored(file, winner) ? !file_swap_base(file, winner)
						 : file_follow_while_dirty(file, winner);
}

int file_settle_race(struct file *file, struct version **stored)
{
	struct object_upload *upload = &file->content.dirty->upload;
	enum race_verdict verdict = RACE_VOID;
	int ret = -ESTALE;

	if (file_is_being_created(file))
		return ret;
	multipart_drain(upload);
	for (int resends = 0; ret == -ESTALE && verdict != RACE_LOST; resends++) {
		struct file_race ours = describe_race(file, &upload->base_meta,
						      obstacle_after(&upload->failure, resends));

		verdict = race_judge(&ours.race);
		if ((verdict == RACE_LOST || verdict == RACE_REPLACE) &&
		    resends < RACE_RESENDS_MAX && try_to_rebase(file, &ours.race.head.reply))
			verdict = RACE_REBASED;
		ret = act_on_verdict(file, &ours.race, verdict, stored);
		if (!ret)
			race_report(file->cache, ours.race.key, verdict);
		else if (verdict == RACE_LOST)
			report_loss(file, &ours.race);
		race_fini(&ours.race);
	}
	return ret;
}

static int adopt_winner(struct file *file, struct store_reply *winner) REQUIRES(file_io_lock)
{
	if (file_adopt_object(file, &winner->object, &winner->meta))
		return -ENOMEM;
	version_learn_id(file->content.base, winner->version);
	file_clear_history(file);
	deferred_discard(file);
	return 0;
}

int file_settle_deferred_race(struct file *file, struct err *why)
{
	struct file_race ours =
		describe_race(file, &file->content.deferred->base_meta, OBSTACLE_LATE);
	enum race_verdict verdict;
	int ret = -ESTALE;

	/* A kept change is given up only for equal bytes, even if none of them were written. */
	if (ours.race.intent.kind == WRITE_NO_BYTES)
		ours.race.intent.kind = WRITE_WHOLE;
	verdict = race_judge(&ours.race);
	if (verdict == RACE_SAME)
		ret = adopt_winner(file, &ours.race.head.reply);
	else if (ours.race.may_pass)
		ret = -EIO;
	if (!ret || ret == -ESTALE)
		race_report(file->cache, ours.race.key, ret ? RACE_LOST : RACE_SAME);
	err_format(why, "the object is not the one that was changed, and %s", ours.race.why.msg);
	race_fini(&ours.race);
	return ret;
}
