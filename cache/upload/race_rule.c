#include "race_rule.h"

#include <sys/stat.h>

static enum race_verdict lose(const char **why, const char *reason)
{
	*why = reason;
	return RACE_LOST;
}

/*
 * A patch is never compared. Two programs that each add one to a counter write the same bytes, and
 * yet one of the updates is lost.
 */
enum race_verdict race_rule(const struct race_facts *facts, const char **why)
{
	enum write_kind kind = facts->intent.kind;
	/* It is too late for EEXIST, and a link to the same target is all that was asked for. */
	bool is_queued_link = facts->is_queued && facts->type == S_IFLNK;

	if (kind == WRITE_EXCLUSIVE && !is_queued_link)
		return lose(why, "ours was to be the first");
	if (kind == WRITE_NO_BYTES && !facts->intent.sets_attrs)
		return RACE_GIVE_WAY;
	if (facts->type != facts->winner_type || (facts->type != S_IFREG && facts->type != S_IFLNK))
		return lose(why, "theirs is another type of file");
	if (kind == WRITE_APPEND)
		return RACE_APPEND;
	if ((kind == WRITE_WHOLE || kind == WRITE_PATCH) && facts->replaces && !facts->obstacle)
		return RACE_REPLACE;
	if (kind == WRITE_PATCH)
		return lose(why, "ours changes only part of the version before");
	if (facts->size == facts->winner_size)
		return RACE_SAME;
	if (kind == WRITE_WHOLE && facts->size < facts->winner_size && facts->is_draft)
		return RACE_BEHIND;
	if (kind == WRITE_WHOLE && facts->size > facts->winner_size && facts->winner_is_draft &&
	    !facts->obstacle)
		return RACE_AHEAD;
	return lose(why, "theirs has another size");
}

struct write_intent race_join_intents(struct write_intent first, struct write_intent second)
{
	bool exclusive = first.kind == WRITE_EXCLUSIVE || second.kind == WRITE_EXCLUSIVE;

	return (struct write_intent){ exclusive ? WRITE_EXCLUSIVE : MAX(first.kind, second.kind),
				      first.sets_attrs || second.sets_attrs,
				      (first.kind == WRITE_APPEND ? first : second).append_from };
}
