#include "whole_job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "block_cache.h"

#define STEP (8 * MIB)

void whole_job_init(struct whole_job *job, struct disk *disk, struct block_cache_key key,
		    uint64_t first_to_check)
{
	*job = (struct whole_job){
		.disk = disk,
		.key = key,
		.first_to_check = align_down(first_to_check % key.object->size, STEP),
		.total = key.object->size,
	};
}

static struct range step_at(const struct whole_job *job, uint64_t offset)
{
	return range_within(offset, STEP, job->key.object->size);
}

static int check(struct whole_job *job)
{
	uint64_t offset =
		(job->first_to_check + job->offset) % align_up(job->key.object->size, STEP);
	int64_t to_move = block_cache_survey(job->disk, job->key, step_at(job, offset));

	if (to_move < 0) {
		job->first_to_check = offset;
		return -ENOENT;
	}
	job->total += to_move;
	return 0;
}

static int move(struct whole_job *job, char *buffer)
{
	int64_t moved =
		block_cache_move_to_whole(job->disk, job->key, step_at(job, job->offset), buffer);

	job->done += MAX(moved, 0);
	return MIN(moved, 0);
}

/*
 * The seal describes the data file as it was before the first block was read. If the file has
 * changed by a later step, the blocks that were checked may have changed too, so the job fails.
 */
static int verify_open_file(struct whole_job *job, struct whole_file *whole, char *buffer)
{
	struct range range = step_at(job, job->offset);
	struct whole_seal now;
	int ret = whole_file_make_seal(whole, &now);

	if (ret)
		return ret;
	if (!range.start) {
		job->seal = now;
		ret = whole_file_begin_verify(whole);
	} else if (memcmp(&now, &job->seal, sizeof(now)) != 0) {
		ret = -ESTALE;
	}
	ret = ret ?: whole_file_verify(whole, range, buffer);
	job->done += range_len(range);
	if (ret || range.end < whole->object_size)
		return ret;
	return whole_file_store_seal(whole, &job->seal);
}

static int verify(struct whole_job *job, char *buffer)
{
	struct whole_file whole;
	int ret = whole_file_open(&whole, job->disk, job->key);

	/* Another mount may have done the work meanwhile. */
	if (!ret && whole_file_is_sealed(&whole))
		job->offset = whole.object_size;
	else if (!ret)
		ret = verify_open_file(job, &whole, buffer);
	whole_file_close(&whole);
	return ret;
}

static int move_or_verify(struct whole_job *job)
{
	char *buffer = aligned_alloc(getpagesize(), CACHE_BLOCK_SIZE);
	int ret = -ENOMEM;

	if (buffer)
		ret = job->stage == JOB_MOVE ? move(job, buffer) : verify(job, buffer);
	free(buffer);
	return ret;
}

static bool is_sealed_already(const struct whole_job *job)
{
	struct whole_file whole;
	bool sealed = whole_file_open_sealed(&whole, job->disk, job->key);

	whole_file_close(&whole);
	return sealed;
}

int whole_job_step(struct whole_job *job)
{
	uint64_t size = job->key.object->size;
	int ret;

	if (job->stage == JOB_CHECK && !job->offset && is_sealed_already(job))
		return 0;
	ret = job->stage == JOB_CHECK ? check(job) : move_or_verify(job);
	if (ret)
		return ret;
	job->offset += STEP;
	if (job->offset < size)
		return -EINPROGRESS;
	if (job->stage == JOB_VERIFY)
		return 0;
	job->offset = 0;
	job->stage = job->stage == JOB_CHECK && job->total > size ? JOB_MOVE : JOB_VERIFY;
	/*
	 * Every block is in the data file by now, so it need not grow. But another program may have
	 * appended to it, and whole_file_grow() also cuts such bytes off.
	 */
	if (job->stage == JOB_VERIFY)
		ret = whole_file_grow(job->disk, job->key, (struct range){ 0, size },
				      GROW_INTO_FREE_SPACE);
	return ret ?: -EINPROGRESS;
}
