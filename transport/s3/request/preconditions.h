/*
 * preconditions.h: checks a write's If-Match or If-None-Match condition on the client, for a store
 * that is not known to enforce it.
 *
 * On such a store each attempt is preceded by a HEAD, the precheck. That narrows the race with
 * other writers to one round trip, but cannot close it.
 */
#pragma once

#include "call.h"

/* Whether a HEAD must check the write's condition, because the store may not enforce it. */
static inline bool s3_enforces_by_head(const struct s3_call *call)
{
	return call->precondition.enforcement == S3_ENFORCE_BY_HEAD ||
	       call->precondition.enforcement == S3_ENFORCE_UNPROVED;
}

/* Whether a HEAD has to be sent before the next attempt. */
bool s3_needs_precheck(const struct s3_call *call);

/* Return: 0 if @head shows that the condition holds. The call's reply explains a failure. */
int s3_read_precheck(struct s3_call *call, const struct store_reply *head);

/*
 * Call this after a final reply. Return: whether to repeat the call with its conditional header
 * unquoted or omitted. If so, @call->precondition.form has been updated.
 */
bool s3_retry_in_other_form(struct s3_call *call);
