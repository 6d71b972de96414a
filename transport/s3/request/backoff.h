/* backoff.h: the pause between a failed attempt and the next. */
#pragma once

#include "call.h"

/*
 * Return: the length of the pause. It doubles with each attempt up to a limit, has random jitter,
 * and honours the reply's Retry-After header up to s3_stall_time().
 */
int64_t s3_backoff(const struct s3_call *call);
