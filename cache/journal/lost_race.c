#include "lost_race.h"

#include <string.h>

#include "base/clock.h"
#include "cache/meta.h"
#include "contents.h"

static int read_ours(struct race *race, struct range range, char *out)
{
	struct queued_race *queued = container_of(race, struct queued_race, race);

	return contents_read(queued->journal, queued->change, range, out);
}

static const char *find_obstacle(const struct queued_race *queued)
{
	LOCK_GUARD(&queued->journal->lock);

	if (queued->reply_lost)
		return RACE_OBSTACLE_LOST_REPLY;
	if (clock_now() >= queued->change->fresh_until)
		return "ours has long been queued, so theirs may be the later";
	return queued->resends < RACE_RESENDS_MAX ? NULL : "the name keeps changing";
}

/* As in file/lost_race.c, a replacement has its precondition only if it is repeated. */
static void aim_at_winner(struct queued_race *queued, struct store_req *req, struct fields *meta)
{
	bool is_renamed = change_reads_other_key(queued->change);

	stpcpy(queued->winner_etag, queued->race.head.reply.object.etag);
	req->if_match = queued->winner_etag;
	req->if_absent = false;
	req->only_if_repeated = queued->verdict == RACE_REPLACE;
	if (is_renamed || queued->verdict == RACE_AHEAD) /* it keeps its own metadata */
		return;
	fields_move(meta, &queued->race.merged);
	if (queued->verdict == RACE_SET_ATTRS)
		req->predecessor = req->key;
}

bool queued_race_judge(struct queued_race *queued, struct store_req *req, struct fields *meta)
{
	static const struct fields none;
	const struct change *change = queued->change;

	race_fini(&queued->race);
	queued->race = (struct race){
		.cache = queued->journal->cache,
		.store = queued->journal->inner,
		.key = change->key,
		.replaces = req->if_match ?: "",
		.meta = meta,
		.base_meta = change_reads_other_key(change) ? &none : &change->base_meta,
		.size = change->object.size,
		.intent = change->intent,
		.is_draft = meta_is_draft(&change->meta),
		.is_queued = true,
		.obstacle = find_obstacle(queued),
		.read = read_ours,
	};
	queued->verdict = race_judge(&queued->race);
	if (queued->verdict == RACE_SET_ATTRS || queued->verdict == RACE_REPLACE ||
	    queued->verdict == RACE_AHEAD)
		aim_at_winner(queued, req, meta);
	else if (queued->verdict != RACE_VOID)
		return false;
	queued->resends++;
	return true;
}
