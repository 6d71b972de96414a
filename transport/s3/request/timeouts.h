/* timeouts.h: the deadline of a call, and how long each of its attempts may stall. */
#pragma once

#include "call.h"

/*
 * How long an attempt may go without moving a byte. The limit must leave time for another attempt,
 * and a dead server must be noticed soon. The result is 20 s for any time-out from one to three
 * minutes.
 */
static inline int64_t s3_stall_time(const struct s3_call *call)
{
	return MIN(call->time.timeout / 3, MAX(20 * SEC, call->time.timeout / 9));
}

/*
 * The least time that a request gets even if its time-out was used up before it began. If the store
 * has recovered meanwhile, that is enough time for it to answer.
 */
static inline int64_t s3_grace_time(const struct s3 *s3)
{
	return MIN(s3->config.timeout / 2, 2 * SEC);
}

/* Set the deadline of a new call whose first attempt is due at @start. */
void s3_set_deadline(struct s3_call *call, int64_t start);

/* Set the time limits in @call->http for an attempt that is due at @start. */
void s3_set_attempt_timeouts(struct s3_call *call, int64_t start);

/*
 * After each attempt: extend the deadline by the time spent moving data, and record for outage.h
 * whether the store answered.
 */
void s3_account_attempt(struct s3_call *call);

/* After the last attempt: if the request is likely to be made again, record it for outage.h. */
void s3_account_call(struct s3_call *call);
