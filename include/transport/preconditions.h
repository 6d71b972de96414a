/*
 * preconditions.h: how a store treats the conditions on a write. Each is tried on a scratch key
 * before the first write that has it.
 *
 * Threading: any thread.
 */
#pragma once

#include "base/strbuf.h"
#include "transport/store.h"

struct s3;

/* For any but the second, a HEAD goes before each such write. */
enum condition_support {
	CONDITION_UNPROVED,
	CONDITION_ENFORCED,
	CONDITION_IGNORED, /* the write goes through though the condition is false */
	CONDITION_REFUSED, /* it fails though the condition is true, so that is left out */
};

struct condition {
	enum store_op op;
	bool if_absent; /* or else if_match */
};

#define CONDITION_COUNT 7

/* Every condition that a write can have. Those of one operation are neighbours. */
extern const struct condition conditions_all[CONDITION_COUNT];

struct condition_finding {
	enum condition_support support;
	bool unquoted; /* the store wants the ETag so */
	bool tried;    /* even if that showed nothing */
};

#define CONDITION_GAP_COST                                                                         \
	"there, \"no silent overwrite\" rests on a HEAD before the write, which only narrows the " \
	"race"

const char *condition_header(const struct condition *condition);
const char *condition_support_name(enum condition_support support);

void s3_conditions(struct s3 *s3, struct condition_finding out[CONDITION_COUNT]);

/* Make the trial of conditions_all[@index] now. It waits for the store. */
int s3_try_condition(struct s3 *s3, unsigned index, struct err *err);

/* Say which of those that were tried the store is not known to enforce. Nothing, if there is none.
 */
void conditions_describe_gaps(const struct condition_finding findings[CONDITION_COUNT],
			      struct strbuf *out);
