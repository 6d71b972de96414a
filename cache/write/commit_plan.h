/*
 * commit_plan.h: choosing the requests that store a changed file: one copy, one PUT, or a
 * multipart upload in which the store copies the unchanged parts. All functions are pure.
 */
#pragma once

#include "ranges/part_grid.h"

/*
 * The file to be stored is the first @base_len bytes of its base version and then zeros up to
 * @size, with the @dirty ranges laid on top.
 */
struct plan_input {
	struct grid grid;
	uint64_t size, base_len;
	const struct ranges *dirty;
	bool upload_begun;
	uint64_t single_max; /* the largest single PUT; ignored if smaller than the first part */
	uint64_t base_size, copy_max;
};

struct plan_step {
	struct range range;
	bool unchanged; /* the base has the same bytes at the same offsets */
};

/*
 * Whether the file is identical to its base, and small enough for one request to copy it. If the
 * store refuses that, the caller goes on with plan_parts().
 */
bool plan_is_copy(const struct plan_input *input);

/*
 * Return: the number of parts to upload; or 0 for a single PUT. plan_step() describes that PUT at
 * index 0.
 */
unsigned plan_parts(const struct plan_input *input);
struct plan_step plan_step(const struct plan_input *input, unsigned index);
