/*
 * commit_plan.h: choosing the requests that store a changed file: one copy, one PUT, or a
 * multipart upload in which the store copies the unchanged parts. All functions are pure.
 */
#pragma once

#include "ranges/part_grid.h"

/* A file is the first @base_len bytes of its base, then zeros, under the @dirty ranges. */
struct plan_input {
	struct grid grid;
	uint64_t size, base_len;
	const struct ranges *dirty;
	bool upload_begun;
	uint64_t single_max; /* the largest single PUT, if that is to be more than the first part */
	uint64_t base_size, copy_max;
};

struct plan_step {
	struct range range;
	bool unchanged; /* these very bytes are in the base, at the same offsets */
};

/* Whether one request can copy all of the base instead. If the store will not, the plan holds. */
bool plan_is_copy(const struct plan_input *input);

/* Return: the number of parts in the upload; or 0 for a single PUT, which is step 0. */
unsigned plan_parts(const struct plan_input *input);
struct plan_step plan_step(const struct plan_input *input, unsigned index);
