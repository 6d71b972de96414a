#include "append_commit.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/journal.h"
#include "dirty_file.h"
#include "upload/multipart.h"
#include "version_ancestry.h"

enum {
	LOST_AGAIN = 1 /* a result: another round may yet succeed */
};

struct append_job {
	struct race race;
	struct dirty_file *dirty;
	struct commit_doubt *doubt;
	struct range appended;	  /* in @dirty */
	struct dirty_file *spare; /* has only the appended bytes, from offset 0; or is NULL */
	bool was_void;		  /* @dirty has been committed again, for lack of a winner */

	/* The result. */
	struct version *stored;
	bool displaced;
};

/*
 * The parts of a multipart commit can be evicted as soon as they have been sent, and would be
 * missing if the commit then lost. So keep a copy of the new bytes, unless there are many.
 */
static int make_spare(struct append_job *job)
{
	struct dirty_file *dirty = job->dirty;
	uint64_t part_size = dirty->cache->grid.first_size;
	int ret;

	if (dirty->size <= part_size || range_len(job->appended) > part_size || dirty->upload.id)
		return 0;
	ret = dirty_file_create(dirty->cache, dirty->upload.target, NULL, &job->spare);
	return ret ?: dirty_file_transfer(job->spare, 0, dirty, job->appended);
}

/* Return: the dirty file that has the appended bytes. *@range is moved to where they are in it. */
static struct dirty_file *locate(const struct append_job *job, struct range *range)
{
	if (!job->spare)
		return job->dirty;
	range->start -= job->appended.start;
	range->end -= job->appended.start;
	return job->spare;
}

static int read_ours(struct race *race, struct range range, char *out)
{
	struct dirty_file *holder = locate(container_of(race, struct append_job, race), &range);

	return dirty_file_read(holder, &holder->base_reader, range, out);
}

/* The message goes to the log, and to "s3rdmafs recover". */
static int give_up(struct append_job *job, const char *why, bool may_pass)
{
	struct upload_failure *failure = &job->dirty->upload.failure;
	struct err message;

	err_format(&message, "the object is not the one that was appended to, and %s", why);
	log_error("commit \"%s\": %s", job->race.key, message.msg);
	free(failure->message);
	failure->message = strdup(message.msg);
	failure->refused = !may_pass;
	if (!may_pass)
		race_report(job->race.cache, job->race.key, RACE_LOST);
	return may_pass ? -EIO : -ESTALE;
}

/* A copy that changes only attributes gets a new ETag on some stores. */
static bool winner_has_bytes_of_base(struct append_job *job)
{
	const struct store_reply *winner = &job->race.head.reply;
	struct dirty_file *dirty = job->dirty;
	struct ancestry ours, theirs;

	if (winner->object.size != job->appended.start || !winner->object.size)
		return winner->object.size == job->appended.start;
	version_ancestry(dirty->base, &dirty->upload.base_meta, &ours);
	object_ancestry(dirty->cache, job->race.key, &winner->object, &winner->meta, &theirs);
	return ancestry_includes(&theirs, ours.items[0]);
}

/* Leave in the job's own upload what its owner will look for there after the commit. */
static void take_outcome(struct object_upload *to, struct object_upload *from, int result)
{
	if (result) {
		free(to->failure.message);
		to->failure.message = from->failure.message;
		to->failure.refused = from->failure.refused;
		from->failure.message = NULL;
		return;
	}
	fields_move(&to->meta, &from->meta);
	fields_move(&to->seen_meta, &from->seen_meta);
	to->meta_outdated = from->meta_outdated;
	to->lacks_ancestry = from->lacks_ancestry;
}

static int commit_rebuilt(struct append_job *job, struct dirty_file *rebuilt)
{
	struct range range = job->appended;
	struct dirty_file *holder = locate(job, &range);
	int ret = dirty_file_check_size(rebuilt->cache, job->race.key,
					rebuilt->size + range_len(range))
			  ?: dirty_file_transfer(rebuilt, rebuilt->size, holder, range);

	if (ret == PART_DROPPED)
		return give_up(job, "the mount has uploaded and dropped some of our bytes", false);
	if (!ret)
		ret = dirty_file_commit_or_doubt(rebuilt, job->doubt, &job->stored);
	multipart_drain(&rebuilt->upload);
	take_outcome(&job->dirty->upload, &rebuilt->upload, ret);
	return ret == -ESTALE ? LOST_AGAIN : ret;
}

/* Commit as if the file had been opened on the winner. */
static int add_to_winner(struct append_job *job)
{
	struct store_reply *winner = &job->race.head.reply;
	struct commit_target target = *job->dirty->upload.target;
	struct version *base = version_create(job->race.cache, target.key);
	struct dirty_file *rebuilt;
	int ret;

	if (!base)
		return -ENOMEM;
	base->object = winner->object;
	job->displaced = !winner_has_bytes_of_base(job);
	stpcpy(target.replaces, winner->object.etag);
	target.meta = job->race.merged;
	target.just_checked = true;
	target.intent.append_from = winner->object.size;
	ret = dirty_file_create(job->race.cache, &target, base, &rebuilt);
	version_put(base);
	if (ret)
		return ret;
	fields_move(&rebuilt->upload.base_meta, &winner->meta);
	ret = commit_rebuilt(job, rebuilt);
	dirty_file_detach(rebuilt);
	dirty_file_destroy(rebuilt);
	return ret;
}

static int resolve_doubt_and_add(struct append_job *job)
{
	struct store_reply *winner = &job->race.head.reply;
	struct commit_doubt *doubt = job->doubt;
	int ret;

	if (!doubt->pending || commit_doubt_is_about(doubt, winner->object.etag))
		return add_to_winner(job);
	ret = append_find_attempt(&job->race, &doubt->attempt);
	if (ret == APPEND_IS_STORED) {
		job->displaced = winner->object.size != job->dirty->size ||
				 !commit_doubt_is_about(doubt, job->race.replaces);
		return dirty_file_take_object(job->dirty, winner, &job->stored);
	}
	if (ret)
		return ret == -ESTALE ? LOST_AGAIN
				      : give_up(job, job->race.why.msg, job->race.may_pass);
	commit_doubt_clear(doubt);
	return add_to_winner(job);
}

static int run_round(struct append_job *job)
{
	enum race_verdict verdict;
	int ret;

	/* Adding these bytes would leave a gap where those of the base belong. */
	if (journal_has_failed(job->race.cache->journal, job->race.key, job->race.replaces))
		return give_up(job, "a commit that it builds on has failed", false);
	race_fini(&job->race);
	verdict = race_judge(&job->race);
	if (verdict == RACE_APPEND)
		return resolve_doubt_and_add(job);
	if (verdict != RACE_VOID)
		return give_up(job, job->race.why.msg, job->race.may_pass);
	if (job->was_void)
		return give_up(job, "it has been deleted since", false);
	job->was_void = true;
	job->displaced = false;
	ret = dirty_file_commit_or_doubt(job->dirty, job->doubt, &job->stored);
	return ret == -ESTALE ? LOST_AGAIN : ret;
}

static int settle_race(struct append_job *job)
{
	struct append_backoff backoff = { 0 };
	int ret = LOST_AGAIN;

	multipart_drain(&job->dirty->upload);
	while (ret == LOST_AGAIN)
		ret = append_back_off(&backoff, job->race.cache->timeout)
			      ? run_round(job)
			      : give_up(job, "theirs keeps changing", false);
	if (!ret)
		race_report(job->race.cache, job->race.key, RACE_APPEND);
	race_fini(&job->race);
	return ret;
}

int append_commit(struct dirty_file *dirty, struct commit_doubt *doubt, bool has_lost,
		  struct version **out, bool *displaced)
{
	const struct commit_target *target = dirty->upload.target;
	struct append_job job = {
		.race = { .cache = dirty->cache,
			  .store = dirty->cache->store,
			  .key = target->key,
			  .replaces = target->replaces,
			  .meta = &target->meta,
			  .base_meta = &dirty->upload.base_meta,
			  .size = dirty->size,
			  .intent = target->intent,
			  .read = read_ours },
		.dirty = dirty,
		.doubt = doubt,
		.appended = { target->intent.append_from, dirty->size },
	};
	int ret = has_lost ? -ESTALE
			   : make_spare(&job) ?: dirty_file_commit_or_doubt(dirty, doubt, &job.stored);

	if (ret == -ESTALE)
		ret = settle_race(&job);
	if (job.spare)
		dirty_file_destroy(job.spare);
	*out = job.stored;
	*displaced = !ret && job.displaced;
	return ret;
}
