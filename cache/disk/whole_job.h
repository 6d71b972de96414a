/*
 * whole_job.h: the work that turns a cached object into a sealed whole file (whole_file.h).
 *
 * A job checks that every block is cached, moves those that are in block files, and then verifies
 * the result. It asks the store for nothing. It runs in short steps and holds nothing open between
 * them, so it can be set aside or dropped at any point.
 *
 * Threading: any thread, but one at a time for each job.
 */
#pragma once

#include "whole_file.h"

struct whole_job {
	struct disk *disk;
	struct block_cache_key key; /* borrowed */

	/*
	 * The offset at which the check begins. If it finds a block missing, it sets this so that
	 * a later job can look there first.
	 */
	uint64_t first_to_check;

	/* Progress, in bytes to move and to verify. @total grows during the check. */
	uint64_t done, total;

	/* Private. */
	enum {
		JOB_CHECK,
		JOB_MOVE,
		JOB_VERIFY
	} stage;
	uint64_t offset;
	struct whole_seal seal;
};

/* @first_to_check may be any number. Never blocks. */
void whole_job_init(struct whole_job *job, struct disk *disk, struct block_cache_key key,
		    uint64_t first_to_check);

/* Return: -EINPROGRESS if there is more to do, 0 once the file is sealed, or why it cannot be. */
int whole_job_step(struct whole_job *job);
