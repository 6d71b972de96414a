/*
 * backing_jobs.h: who runs the jobs that seal whole files (whole_job.h), and when.
 *
 * There is at most one job for each object. A thread that needs its result runs the steps itself,
 * taking turns with any others, so an open never queues behind the job of another file. Whatever is
 * left runs in the background.
 *
 * Threading: any thread. The lock is a leaf, and is not held across I/O.
 */
#pragma once

#include "base/lock.h"
#include "disk.h"

#define BACKGROUND_JOBS_MAX 1024
#define MISSING_HINTS 1024

LOCK_CLASS(backing_jobs_lock);

struct backing_jobs {
	struct disk *disk;
	struct backing_jobs_lock lock;
	pthread_cond_t step_ended;
	struct backing_job *table GUARDED_BY(backing_jobs_lock); /* by object; the oldest first */

	/*
	 * By a hash of the object, where its last job found a block missing. Without this, every
	 * open of a large file that lacks one block would look at all the others again.
	 */
	uint64_t missing_at[MISSING_HINTS] GUARDED_BY(backing_jobs_lock);
};

void backing_jobs_init(struct backing_jobs *jobs, struct disk *disk);
void backing_jobs_fini(struct backing_jobs *jobs); /* drops the jobs that have not ended */

/* Add a job for the background, unless too many are waiting. Never blocks. */
void backing_jobs_add(struct backing_jobs *jobs, struct block_cache_key key);

/* Work on the object's job for as long as it is on course to end within a few seconds. */
void backing_jobs_hurry(struct backing_jobs *jobs, struct block_cache_key key);

/*
 * Do the share of the object's job that corresponds to @range. Once this has returned for every
 * range of the object, in any order, the job has ended.
 */
void backing_jobs_do_share(struct backing_jobs *jobs, struct block_cache_key key,
			   struct range range);

/* Run one step of the oldest job. Return: false if there is no job. */
bool backing_jobs_step(struct backing_jobs *jobs);
