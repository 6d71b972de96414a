#include "commit_verdict.h"

#include "base/util.h"

/* What the table below can ask about. conditions() works these out from the facts. */
enum commit_condition {
	REJECTED = 1 << 0, /* the reply was "precondition failed" or "not found" */
	NOT_FOUND = 1 << 1,
	OURS = 1 << 2,
	WRONG_SIZE = 1 << 3,
	ABSENT = 1 << 4,
	HEAD_FAILED = 1 << 5,
	PRECONDITION_HOLDS = 1 << 6,
	COPY = 1 << 7,
	RETRY = 1 << 8,
	OVERWRITES_OURS = 1 << 9,
	REPEATED = 1 << 10,
	ONLY_IF_REPEATED = 1 << 11,
	IN_DOUBT = 1 << 12,
};

/*
 * The first case that matches gives the verdict, and if none does, it is VERDICT_CONFLICT.
 * A case matches if all of its conditions @when are true, and none of those in @unless.
 */
static const struct commit_case {
	enum commit_verdict verdict;
	unsigned when, unless;
} cases[] = {
	/* The object has our write id and no sign of wrong bytes, so only the reply was lost. */
	{ VERDICT_STORED, .when = OURS, .unless = WRONG_SIZE | IN_DOUBT },

	/*
	 * A copy has preconditions on its source and on its target. The target's still holds, so it
	 * is the source's that failed.
	 */
	{ VERDICT_SOURCE_CHANGED, .when = REJECTED | COPY | PRECONDITION_HOLDS },

	/* The precondition holds, so the rejection has another cause, such as an expired upload. */
	{ VERDICT_REFUSED, .when = REJECTED | PRECONDITION_HOLDS, .unless = OURS },

	/* An ordinary error, with no sign that the request took effect. */
	{ VERDICT_FAILED, .unless = REJECTED | OURS },

	/* An ordinary error while repairing our bad object. The store is failing, so give up. */
	{ VERDICT_FAILED, .when = OVERWRITES_OURS, .unless = REJECTED },

	/* The object has our write id, but its bytes are wrong or in doubt. */
	{ VERDICT_OVERWRITE_OURS, .when = OURS },

	/*
	 * Only rejected requests get this far. If the object was deleted while the file was open,
	 * it is created again. But a deferred commit must not bring back what was deleted since.
	 */
	{ VERDICT_CREATE, .when = ABSENT, .unless = RETRY },

	/* Without a HEAD, we cannot rule out that our own write caused the rejection. */
	{ VERDICT_UNKNOWN, .when = HEAD_FAILED | REPEATED },
	{ VERDICT_UNKNOWN, .when = HEAD_FAILED | IN_DOUBT },
	{ VERDICT_UNKNOWN, .when = HEAD_FAILED | NOT_FOUND },

	/* The first attempt had no precondition and lost its reply, so it may have succeeded. */
	{ VERDICT_OVERTAKEN, .when = ONLY_IF_REPEATED | REPEATED },
};

static bool found_ours(const struct commit_facts *facts)
{
	return facts->found == FOUND_OURS || facts->found == FOUND_OURS_WRONG_SIZE;
}

/*
 * Whether the stored object may have the wrong bytes. Suppose that this attempt was to overwrite a
 * bad object that an earlier attempt left. If the key now has our write id but a different ETag,
 * this attempt made that object, and doubts about earlier attempts no longer count.
 */
static bool is_in_doubt(const struct commit_facts *facts)
{
	if (facts->overwrites_ours && found_ours(facts) && !facts->precondition_holds)
		return facts->corrupted;
	return facts->in_doubt;
}

static unsigned conditions(const struct commit_facts *facts)
{
	return (facts->reply != REPLY_OTHER_ERROR ? REJECTED : 0) |
	       (facts->reply == REPLY_NOT_FOUND ? NOT_FOUND : 0) | (found_ours(facts) ? OURS : 0) |
	       (facts->found == FOUND_OURS_WRONG_SIZE ? WRONG_SIZE : 0) |
	       (facts->found == FOUND_NOTHING ? ABSENT : 0) |
	       (facts->found == FOUND_UNKNOWN ? HEAD_FAILED : 0) |
	       (facts->precondition_holds ? PRECONDITION_HOLDS : 0) | (facts->is_copy ? COPY : 0) |
	       (facts->is_retry ? RETRY : 0) | (facts->overwrites_ours ? OVERWRITES_OURS : 0) |
	       (facts->repeated ? REPEATED : 0) | (facts->only_if_repeated ? ONLY_IF_REPEATED : 0) |
	       (is_in_doubt(facts) ? IN_DOUBT : 0);
}

enum commit_verdict commit_verdict(const struct commit_facts *facts)
{
	unsigned met = conditions(facts);

	for (const struct commit_case *each = cases; each < cases + ARRAY_SIZE(cases); each++)
		if ((met & each->when) == each->when && !(met & each->unless))
			return each->verdict;
	return VERDICT_CONFLICT;
}
