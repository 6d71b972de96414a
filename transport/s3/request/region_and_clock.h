/*
 * region_and_clock.h: follows the bucket's real region and the store's clock.
 *
 * A signature is valid only for the right region and time. When an error reply shows that either is
 * wrong, all later requests are signed with the corrected value.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include "base/lock.h"
#include "s3/endpoints/addressing.h"

struct s3;
struct s3_call;

/* Where the store has turned out to differ from the configuration. */
struct s3_corrections {
	char region[S3_REGION_SIZE];	 /* empty if the configured one is right */
	char origin[S3_AWS_ORIGIN_SIZE]; /* AWS's host for that region, if requests now go there */
	int64_t skew; /* the seconds by which the store's clock is ahead of ours */
};

LOCK_CLASS(s3_region_clock_lock);

struct s3_region_clock {
	struct s3_region_clock_lock lock;
	struct s3_corrections corrections GUARDED_BY(s3_region_clock_lock);
};

struct s3_corrections s3_current_corrections(struct s3 *s3);

/*
 * Learn from the error reply to @call. @code and @region come from its body, and may be empty.
 * Return: whether to sign the request again and retry it.
 */
bool s3_correct_region_or_clock(struct s3_call *call, const char *code, const char *region);
