/*
 * part_grid.h: where the parts of a multipart upload begin and end. All functions are pure.
 *
 * The boundaries depend only on the offset, so a part can be uploaded before the file's size is
 * known. There are 1,000 parts of @first_size bytes, then 1,000 of four times that size, and then
 * 8,000 of sixteen times that size.
 */
#pragma once

#include "ranges.h"

#define GRID_PARTS 10000 /* the most that S3 allows in one upload */

struct grid {
	uint64_t first_size; /* the part_size option */
};

/* Return: the bytes that part @index covers. @index must be below GRID_PARTS. */
struct range grid_part(struct grid grid, unsigned index);

/* Return: the index of the part that contains @off, which must be below grid_limit(). */
unsigned grid_index(struct grid grid, uint64_t off);

uint64_t grid_largest_part(struct grid grid);

/* Return: the size of the largest file that can be written. */
uint64_t grid_limit(struct grid grid);
