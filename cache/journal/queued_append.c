#include "queued_append.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "cache/meta.h"
#include "contents.h"
#include "upload/append_race.h"

#define STEP MIB

enum {
	LOST_AGAIN = 1 /* a result: another round may yet succeed */
};

struct append_merge {
	struct race race;
	struct journal *journal;
	struct change *change;
	bool in_doubt; /* the bytes may have been stored already, as @attempt describes */
	struct append_attempt attempt;
};

/*
 * Name the merged version that stands for the queued version @queued. Every attempt uses that name,
 * so that even the next mount can tell whether one has succeeded.
 */
static struct ancestor merged_name(struct ancestor queued)
{
	char both[2 * sizeof("0123456789abcdef")];

	if (!queued.writer)
		return queued;
	snprintf(both, sizeof(both), "%" PRIx64 ".%" PRIx64, queued.commit, queued.writer);
	return (struct ancestor){ .writer = hash_text(both) >> 16, .commit = 1 };
}

static struct append_attempt describe_attempts(const struct change *change)
{
	struct append_attempt attempt = { .starts = { change->intent.append_from, UINT64_MAX } };
	bool follows_merge = strcmp(change->replaces, ETAG_MERGED) == 0;
	struct ancestry ancestry;

	ancestry_read(&change->meta, change->object.size, "", &ancestry);
	attempt.names[0] = ancestry.items[0];
	attempt.names[1] = merged_name(ancestry.items[0]);
	ancestry_read(&change->base_meta, change->intent.append_from,
		      follows_merge ? "" : change->replaces, &ancestry);
	attempt.base = follows_merge ? merged_name(ancestry.items[0]) : ancestry.items[0];
	return attempt;
}

static int read_ours(struct race *race, struct range range, char *out)
{
	struct append_merge *merge = container_of(race, struct append_merge, race);

	return contents_read(merge->journal, merge->change, range, out);
}

/* Write the winner's bytes to @file, and behind them ours from the offset @from on. */
static int concatenate(struct append_merge *merge, uint64_t from, uint64_t size,
		       struct kept_writer *file)
{
	uint64_t theirs = merge->race.head.reply.object.size;
	char *bytes = malloc(STEP);
	int ret = bytes ? 0 : -ENOMEM;

	for (struct range step = { 0, 0 }; step.end < size && !ret;) {
		step = range_within(step.end, STEP, step.end < theirs ? theirs : size);
		if (step.start < theirs)
			ret = race_fetch_winner(&merge->race, step, bytes);
		else
			ret = read_ours(&merge->race,
					(struct range){ step.start - theirs + from,
							step.end - theirs + from },
					bytes);
		ret = ret ?: kept_writer_write(file, step, bytes);
	}
	free(bytes);
	return ret;
}

static int prepare_meta(struct append_merge *merge, uint64_t size)
{
	const struct store_reply *winner = &merge->race.head.reply;
	struct fields *meta = &merge->race.merged;
	struct ancestry ancestry = { 0 };

	if (!winner->result)
		ancestry_read(&winner->meta, winner->object.size, winner->object.etag, &ancestry);
	else if (fields_copy(meta, &merge->change->meta))
		return -ENOMEM;
	ancestry_add(&ancestry, merge->attempt.names[1]);
	meta_new_write_id(meta);
	ancestry_write(meta, size, &ancestry);
	return fields_error(meta);
}

static int put_merged(struct append_merge *merge, int fd, uint64_t size)
{
	struct race *race = &merge->race;
	bool replaces = !race->head.reply.result;
	struct store_req put = { .op = STORE_PUT,
				 .key = race->key,
				 .route = STORE_ROUTE_HTTP,
				 .data.len = size,
				 .fd = fd,
				 .size = size,
				 .meta = &race->merged,
				 .predecessor = replaces ? race->key : NULL,
				 .if_match = replaces ? race->head.reply.object.etag : NULL,
				 .if_absent = !replaces };
	int ret = store_call(race->store, &put);

	merge->in_doubt |= put.reply.repeated;
	race->may_pass = put.reply.expired;
	race->why = put.reply.err;
	store_req_fini(&put);
	return ret == -ENOENT ? -ESTALE : ret;
}

/* If the object has been deleted, all of the file is stored again, as by any other commit. */
static int add_to_winner(struct append_merge *merge)
{
	struct race *race = &merge->race;
	uint64_t from = race->head.reply.result ? 0 : race->intent.append_from;
	uint64_t size = race->head.reply.object.size + race->size - from;
	struct kept_writer file;
	int ret = prepare_meta(merge, size) ?: kept_writer_begin(race->cache->disk, size, &file);

	if (ret)
		return err_set(&race->why, ret, "the two cannot be joined: %s", strerror(-ret));
	ret = concatenate(merge, from, size, &file);
	if (ret)
		err_format(&race->why, "the two cannot be joined: %s", strerror(-ret));
	else
		ret = put_merged(merge, kept_writer_fd(&file), size);
	kept_writer_end(&file);
	return ret;
}

static int run_round(struct append_merge *merge)
{
	enum race_verdict verdict;
	int ret = 0;

	race_fini(&merge->race);
	verdict = race_judge(&merge->race);
	if (verdict == RACE_LOST)
		return -ESTALE;
	if (merge->in_doubt && verdict == RACE_APPEND)
		ret = append_find_attempt(&merge->race, &merge->attempt);
	if (ret == APPEND_IS_STORED)
		return 0;
	ret = ret ?: add_to_winner(merge);
	if (ret == -EILSEQ)
		return -ESTALE;
	return ret == -ESTALE ? LOST_AGAIN : ret;
}

/* A change stops being fresh when a sending of it fails, or when its mount ends. */
static bool may_have_been_sent(struct journal *journal, const struct change *change)
{
	LOCK_GUARD(&journal->lock);

	return !change->fresh_until;
}

int queued_append_merge(struct journal *journal, struct change *change, bool may_have_won,
			struct err *why)
{
	struct append_merge merge = {
		.race = { .cache = journal->cache,
			  .store = journal->inner,
			  .key = change->key,
			  .replaces = ETAG_MERGED, /* so that any object counts as the winner */
			  .meta = &change->meta,
			  .base_meta = &change->base_meta,
			  .size = change->object.size,
			  .intent = change->intent,
			  .is_queued = true,
			  .read = read_ours },
		.journal = journal,
		.change = change,
		.in_doubt = may_have_won || may_have_been_sent(journal, change),
		.attempt = describe_attempts(change),
	};
	struct append_backoff backoff = { 0 };
	int ret = LOST_AGAIN;

	while (ret == LOST_AGAIN && append_back_off(&backoff, journal->cache->timeout))
		ret = run_round(&merge);
	race_fini(&merge.race);
	if (ret == LOST_AGAIN || ret == -ENOMEM || ret == -ECANCELED ||
	    (ret && merge.race.may_pass))
		return -EAGAIN;
	if (ret)
		err_format(why, "someone else wrote it first, and %s", merge.race.why.msg);
	return ret;
}
