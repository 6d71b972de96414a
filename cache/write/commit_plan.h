/*
 * plan.h: the part grid, and the plan that turns a file's changes into requests. All pure.
 *
 * Parts sit on a grid that is fixed by offset, so a part can go up before the file's size is
 * known: 1,000 of the first size, 1,000 of four times that, and 8,000 of sixteen times.
 */
#pragma once

#include "ranges/ranges.h"

#define GRID_PARTS 10000

struct grid {
	uint64_t first_size;
};

/* @index is below GRID_PARTS, and @off below the limit. */
struct range grid_part(struct grid grid, unsigned index);
unsigned grid_index(struct grid grid, uint64_t off);
uint64_t grid_largest_part(struct grid grid);

uint64_t grid_limit(struct grid grid); /* the size of the largest file */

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
