#include "race.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/meta.h"
#include "meta/merge.h"

#define GET_SIZE MIB
#define STEP (GETS_AT_ONCE * GET_SIZE)
#define MD5_SIZE 16

enum {
	GETS_AT_ONCE = 4,

	/*
	 * The most winners that one commit is compared with. Each rank of a job may replace the
	 * winner in its turn, and a comparison then starts again.
	 */
	WINNERS_MAX = 100,
};

/* The pool is bypassed, since caching the winner would evict the very parts that we compare. */
int race_fetch_winner(struct race *race, struct range range, char *out)
{
	const struct store_object *winner = &race->head.reply.object;
	struct store_req gets[GETS_AT_ONCE];
	size_t count = 0;
	int ret = 0;

	for (uint64_t off = range.start; off < range.end; off += GET_SIZE)
		gets[count++] = (struct store_req){
			.op = STORE_GET,
			.key = race->key,
			.if_match = winner->etag,
			.route = STORE_ROUTE_HTTP,
			.data = { NULL, out + (off - range.start), MIN(GET_SIZE, range.end - off) },
			.offset = off,
			.size = winner->size,
		};
	store_call_all(race->store, gets, count);
	for (size_t i = 0; i < count; i++) {
		if (!ret && gets[i].reply.result) {
			ret = gets[i].reply.result;
			race->may_pass = gets[i].reply.expired;
		}
		store_req_fini(&gets[i]);
	}
	return ret == -ENOENT ? -ESTALE : ret;
}

int race_compare(struct race *race, struct range range)
{
	size_t room = MIN(range_len(range), STEP);
	char *ours = malloc(2 * room + 1);
	int ret = ours ? 0 : -ENOMEM;

	for (uint64_t off = range.start; off < range.end && !ret; off += STEP) {
		struct range step = range_within(off, STEP, range.end);

		ret = race->read(race, step, ours) ?: race_fetch_winner(race, step, ours + room);
		if (!ret && memcmp(ours, ours + room, range_len(step)) != 0)
			ret = -EILSEQ;
	}
	free(ours);
	return ret;
}

static int digest_winner(struct race *race, struct range range, struct checksum *sum)
{
	char *theirs = malloc(STEP);
	int ret = theirs ? 0 : -ENOMEM;

	for (uint64_t off = range.start; off < range.end && !ret; off += STEP) {
		struct range step = range_within(off, STEP, range.end);

		ret = race_fetch_winner(race, step, theirs);
		if (!ret)
			checksum_update(sum, theirs, range_len(step));
	}
	free(theirs);
	return ret;
}

int race_compare_with_etag(struct race *race, struct range range, const char *etag)
{
	char hex[HEX_SIZE(MD5_SIZE)];
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;
	int ret;

	if (strlen(etag) != sizeof(hex) - 1 || checksum_start(&sum, CHECKSUM_MD5))
		return -ENODATA;
	ret = digest_winner(race, range, &sum);
	hex_encode(value, checksum_finish(&sum, value), hex);
	return ret ?: strcasecmp(hex, etag) == 0 ? 0 : -ENODATA;
}

static mode_t type_in(const struct fields *meta)
{
	struct attrs attrs;

	meta_read(meta, false, &attrs);
	return attrs.type;
}

static enum race_verdict apply_rule(const struct race *race, const char **why)
{
	const struct store_reply *winner = &race->head.reply;

	return race_rule(&(struct race_facts){ .intent = race->intent,
					       .type = type_in(race->meta),
					       .winner_type = type_in(&winner->meta),
					       .size = race->size,
					       .winner_size = winner->object.size,
					       .is_draft = race->is_draft,
					       .winner_is_draft = meta_is_draft(&winner->meta),
					       .replaces = race->cache->replace_on_conflict,
					       .is_queued = race->is_queued,
					       .obstacle = race->obstacle },
			 why);
}

/*
 * A file that replaces the winner takes over what the winner has changed of their common base, such
 * as the mode, but nothing that describes the winner's bytes. A new file has no such base.
 */
static int merge_for_replacing(struct race *race)
{
	struct fields base = { 0 }, theirs = { 0 };
	int ret = fields_copy(&race->merged, race->meta);

	if (ret || !race->base_meta->count)
		return ret;
	ret = fields_copy(&base, race->base_meta) ?: fields_copy(&theirs, &race->head.reply.meta);
	meta_start_changed(&base);
	meta_start_changed(&theirs);
	ret = ret ?: meta_merge_remote(&race->merged, &base, &theirs, true);
	fields_free(&base);
	fields_free(&theirs);
	return ret;
}

/* An append keeps the winner's attributes, except for those that our program has set. */
static int merge_for_appending(struct race *race)
{
	bool has_own = race->base_meta->count || race->intent.sets_attrs;

	return fields_copy(&race->merged, race->meta)
		       ?: meta_merge_remote(&race->merged, has_own ? race->base_meta : race->meta,
					    &race->head.reply.meta, true);
}

/* Equal bytes settle the race, unless the program has set attributes that the winner lacks. */
static int compare_all(struct race *race, enum race_verdict *verdict, const char **why)
{
	const struct fields *theirs = &race->head.reply.meta;
	struct range common = { 0, MIN(race->size, race->head.reply.object.size) };
	int ret = (race->compare ?: race_compare)(race, common);

	if (ret || *verdict != RACE_SAME || !race->intent.sets_attrs)
		return ret;
	ret = fields_copy(&race->merged, race->meta)
		      ?: meta_merge(&race->merged, race->base_meta, theirs);
	if (ret || meta_same_attrs(&race->merged, theirs))
		return ret;
	*verdict = race->obstacle ? RACE_LOST : RACE_SET_ATTRS;
	*why = "theirs has the same bytes, but other attributes";
	return 0;
}

/* Return: 0; -ESTALE if the winner has been replaced meanwhile; or another error. */
static int judge_winner(struct race *race, enum race_verdict *verdict, const char **why)
{
	int ret;

	store_req_fini(&race->head);
	race->head = (struct store_req){ .op = STORE_HEAD, .key = race->key };
	ret = store_call(race->store, &race->head);
	race->may_pass = race->head.reply.expired;
	if (ret && ret != -ENOENT)
		return ret;
	if (ret || strcmp(race->head.reply.object.etag, race->replaces) == 0) {
		*verdict = race->obstacle ? RACE_LOST : RACE_VOID;
		*why = ret ? "it has been deleted since" : "theirs has gone again";
		return 0;
	}
	*verdict = apply_rule(race, why);
	if (*verdict == RACE_APPEND)
		return merge_for_appending(race);
	if (*verdict == RACE_REPLACE)
		return merge_for_replacing(race);
	if (*verdict == RACE_SAME || *verdict == RACE_AHEAD || *verdict == RACE_BEHIND)
		return compare_all(race, verdict, why);
	return 0;
}

static const char *explain(int error)
{
	switch (error) {
	case -EILSEQ:
		return "theirs has other bytes";
	case -ENODATA:
		return "the mount lacks some of our bytes, and cannot prove theirs the same";
	case -ESTALE:
		return "theirs keeps changing";
	default:
		return "theirs could not be read";
	}
}

enum race_verdict race_judge(struct race *race)
{
	enum race_verdict verdict = RACE_LOST;
	const char *why = "";
	int ret = -ESTALE;

	for (int i = 0; i < WINNERS_MAX && ret == -ESTALE; i++)
		ret = judge_winner(race, &verdict, &why);
	if (!ret && verdict != RACE_LOST)
		return verdict;
	race->may_pass |= ret == -ENOMEM || ret == -ECANCELED;
	if (race->obstacle && race->cache->replace_on_conflict)
		err_format(&race->why, "%s; conflict=replace does not apply, as %s",
			   ret ? explain(ret) : why, race->obstacle);
	else
		err_format(&race->why, "%s", ret ? explain(ret) : why);
	return RACE_LOST;
}

void race_fini(struct race *race)
{
	store_req_fini(&race->head);
	fields_free(&race->merged);
}

void race_report(struct cache *cache, const char *key, enum race_verdict verdict)
{
	static const char *const outcomes[RACE_VERDICTS] = {
		[RACE_SAME] = "with the same bytes, so theirs stays",
		[RACE_AHEAD] = "but had only got as far as our first bytes, so ours is stored",
		[RACE_BEHIND] = "and has all that we have written so far, so theirs stays",
		[RACE_GIVE_WAY] = "and we have written nothing, so theirs stays",
		[RACE_SET_ATTRS] = "with the same bytes, so only its attributes have changed",
		[RACE_REPLACE] = "and ours has replaced theirs, as conflict=replace says",
		[RACE_REBASED] = "but left its bytes as they were, so ours is stored",
		[RACE_VOID] = "but theirs has gone again, so ours is stored",
	};

	if (verdict == RACE_APPEND)
		cache->merged_appends++;
	else if (verdict == RACE_LOST)
		cache->failed_conflicts++;
	else if (verdict == RACE_REPLACE)
		cache->replaced_conflicts++;
	else
		cache->harmless_conflicts++;
	if (outcomes[verdict])
		log_info("\"%s\": someone else wrote it first, %s", key, outcomes[verdict]);
}
