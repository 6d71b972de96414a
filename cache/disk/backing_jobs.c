#include "backing_jobs.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/thread.h"
#include "whole_job.h"

/*
 * An open works on its file's job for OPEN_GRACE, plus OPEN_PATIENCE times the fraction of the
 * remaining work that it has got done. A job that takes less than their sum thus runs to its end,
 * while an open soon gives up on one that would take much longer.
 */
#define OPEN_GRACE (500 * MSEC)
#define OPEN_PATIENCE (5 * SEC)

struct backing_job {
	struct whole_job work; /* used without the lock, by the thread that has set @stepping */
	struct store_object object;
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];

	uint64_t done GUARDED_BY(backing_jobs_lock);  /* as in @work, after the last step */
	uint64_t total GUARDED_BY(backing_jobs_lock); /* likewise */
	unsigned users GUARDED_BY(backing_jobs_lock);
	bool started GUARDED_BY(backing_jobs_lock);
	bool stepping GUARDED_BY(backing_jobs_lock);
	bool ended GUARDED_BY(backing_jobs_lock); /* it has left the table */
	UT_hash_handle hh;
	char key[];
};

void backing_jobs_init(struct backing_jobs *jobs, struct disk *disk)
{
	*jobs = (struct backing_jobs){ .disk = disk };
	pthread_mutex_init(&jobs->lock.mutex, NULL);
	pthread_cond_init(&jobs->step_ended, NULL);
}

void backing_jobs_fini(struct backing_jobs *jobs)
{
	struct backing_job *job, *next;

	ASSUME_LOCKED(&jobs->lock);
	job = jobs->table;
	HASH_CLEAR(hh, jobs->table);
	for (; job; job = next) {
		next = job->hh.next;
		free(job);
	}
	pthread_cond_destroy(&jobs->step_ended);
	pthread_mutex_destroy(&jobs->lock.mutex);
}

static uint64_t *hint_locked(struct backing_jobs *jobs, const struct backing_job *job)
	REQUIRES(backing_jobs_lock)
{
	return &jobs->missing_at[hash_bytes(job->digest, sizeof(job->digest)) % MISSING_HINTS];
}

/* Find the object's job, or else with @create make one. Return: NULL, or a job to put. */
static struct backing_job *get_locked(struct backing_jobs *jobs, struct block_cache_key key,
				      bool create) REQUIRES(backing_jobs_lock)
{
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];
	struct backing_job *job;

	if (cache_block_digest(&jobs->disk->config, key, 0, digest))
		return NULL;
	HASH_FIND(hh, jobs->table, digest, sizeof(digest), job);
	if (job)
		job->users++;
	if (job || !create)
		return job;
	job = malloc(sizeof(*job) + strlen(key.key) + 1);
	if (!job)
		return NULL;
	*job = (struct backing_job){ .object = *key.object, .total = key.object->size, .users = 1 };
	stpcpy(job->key, key.key);
	memcpy(job->digest, digest, sizeof(digest));
	whole_job_init(&job->work, jobs->disk, (struct block_cache_key){ job->key, &job->object },
		       *hint_locked(jobs, job));
	HASH_ADD(hh, jobs->table, digest, sizeof(digest), job);
	if (HASH_ADDED(job->hh))
		return job;
	free(job);
	return NULL;
}

static void end_locked(struct backing_jobs *jobs, struct backing_job *job)
	REQUIRES(backing_jobs_lock)
{
	*hint_locked(jobs, job) = job->work.first_to_check;
	HASH_DELETE(hh, jobs->table, job);
	job->ended = true;
}

/*
 * A job that has not ended stays for the background, if there is room. One that has started always
 * stays, or every open of its file would repeat the same first steps. Accepts NULL.
 */
static void put_locked(struct backing_jobs *jobs, struct backing_job *job)
	REQUIRES(backing_jobs_lock)
{
	if (!job || --job->users)
		return;
	if (!job->ended && !job->started && HASH_COUNT(jobs->table) > BACKGROUND_JOBS_MAX)
		end_locked(jobs, job);
	if (job->ended)
		free(job);
}

/* Run one step; or if another thread is running one, wait for that, but not past @deadline. */
static void advance_locked(struct backing_jobs *jobs, struct backing_job *job, int64_t deadline)
	REQUIRES(backing_jobs_lock)
{
	int ret;

	if (job->stepping) {
		cond_wait_until(&jobs->step_ended, &jobs->lock.mutex, deadline);
		return;
	}
	job->started = job->stepping = true;
	UNLOCK(&jobs->lock);
	ret = whole_job_step(&job->work);
	LOCK(&jobs->lock);
	job->stepping = false;
	job->done = job->work.done;
	job->total = job->work.total;
	if (ret != -EINPROGRESS)
		end_locked(jobs, job);
	pthread_cond_broadcast(&jobs->step_ended);
}

void backing_jobs_add(struct backing_jobs *jobs, struct block_cache_key key)
{
	LOCK_GUARD(&jobs->lock);

	put_locked(jobs, get_locked(jobs, key, true));
}

/* The part of the job's work that is done, from 0 to 1, not counting the first @before bytes. */
static double progress_locked(const struct backing_job *job, uint64_t before)
	REQUIRES(backing_jobs_lock)
{
	return job->done < job->total ? (double)(job->done - before) / (double)(job->total - before)
				      : 1;
}

void backing_jobs_hurry(struct backing_jobs *jobs, struct block_cache_key key)
{
	LOCK_GUARD(&jobs->lock);
	struct backing_job *job = get_locked(jobs, key, true);
	uint64_t done_before = job ? job->done : 0;
	int64_t began = clock_now();

	while (job && !job->ended) {
		int64_t deadline = began + OPEN_GRACE +
				   (int64_t)(OPEN_PATIENCE * progress_locked(job, done_before));

		if (clock_now() >= deadline)
			break;
		advance_locked(jobs, job, deadline);
	}
	put_locked(jobs, job);
}

/*
 * Only the object's first and last ranges create a job. If every range did, a job that cannot
 * succeed would be run again for each of them.
 */
void backing_jobs_do_share(struct backing_jobs *jobs, struct block_cache_key key,
			   struct range range)
{
	LOCK_GUARD(&jobs->lock);
	bool last = range.end == key.object->size;
	struct backing_job *job = get_locked(jobs, key, last || !range.start);
	double share = (double)range.end / (double)key.object->size;

	while (job && !job->ended && (last || progress_locked(job, 0) < share))
		advance_locked(jobs, job, FOREVER);
	put_locked(jobs, job);
}

bool backing_jobs_step(struct backing_jobs *jobs)
{
	LOCK_GUARD(&jobs->lock);
	struct backing_job *job = jobs->table;

	if (!job)
		return false;
	job->users++;
	advance_locked(jobs, job, FOREVER);
	put_locked(jobs, job);
	return true;
}
