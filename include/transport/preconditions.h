/*
 * preconditions.h: how a store treats If-Match and If-None-Match on writes. Each kind of condition
 * is probed (tried out on a temporary object) before the first write that uses it.
 *
 * Threading: any thread.
 */
#pragma once

#include "base/strbuf.h"
#include "transport/store.h"

struct s3;

/*
 * Unless the store is known to enforce a condition, we check the condition ourselves with a HEAD
 * before each write that carries it.
 */
enum condition_support {
	CONDITION_UNPROVED,
	CONDITION_ENFORCED,
	CONDITION_IGNORED, /* the write goes through though the condition is false */
	/* the write fails even if the condition is true, so we omit the header */
	CONDITION_REFUSED,
};

struct condition {
	enum store_op op;
	bool if_absent; /* true for If-None-Match, false for If-Match */
};

#define CONDITION_COUNT 7

/* Every condition that a write can have. Those of one operation are adjacent. */
extern const struct condition conditions_all[CONDITION_COUNT];

struct condition_finding {
	enum condition_support support;
	bool unquoted; /* the store wants the ETag without quotes */
	bool tried;    /* a probe has been attempted, even if it gave no result */
};

#define CONDITION_GAP_COST                                                                         \
	"there, \"no silent overwrite\" rests on a HEAD before the write, which only narrows the " \
	"race"

const char *condition_header(const struct condition *condition);
const char *condition_support_name(enum condition_support support);

/* Copy the findings so far into @out, in the order of conditions_all. */
void s3_conditions(struct s3 *s3, struct condition_finding out[CONDITION_COUNT]);

/* Probe conditions_all[@index] now, and record the result. This waits for the store. */
int s3_probe_condition(struct s3 *s3, unsigned index, struct err *err);

/*
 * Append a sentence to @out, listing each condition that has been probed but is not known to be
 * enforced. If there are none, append nothing.
 */
void conditions_describe_gaps(const struct condition_finding findings[CONDITION_COUNT],
			      struct strbuf *out);
