#include "part_grid.h"

#include "base/util.h"

#define S3_PART_MAX (5 * GIB)

static const struct grid_tier {
	unsigned parts, factor;
} tiers[] = { { 1000, 1 }, { 1000, 4 }, { GRID_PARTS - 2000, 16 } };

static const struct grid_tier *const last_tier = &tiers[ARRAY_SIZE(tiers) - 1];

static uint64_t part_size(struct grid grid, const struct grid_tier *tier)
{
	return MIN(grid.first_size * tier->factor, S3_PART_MAX);
}

static uint64_t tier_size(struct grid grid, const struct grid_tier *tier)
{
	return tier->parts * part_size(grid, tier);
}

struct range grid_part(struct grid grid, unsigned index)
{
	const struct grid_tier *tier = tiers;
	uint64_t start = 0;

	for (; tier < last_tier && index >= tier->parts; tier++) {
		start += tier_size(grid, tier);
		index -= tier->parts;
	}
	start += index * part_size(grid, tier);
	return (struct range){ start, start + part_size(grid, tier) };
}

unsigned grid_index(struct grid grid, uint64_t off)
{
	const struct grid_tier *tier = tiers;
	unsigned index = 0;

	for (; tier < last_tier && off >= tier_size(grid, tier); tier++) {
		off -= tier_size(grid, tier);
		index += tier->parts;
	}
	return index + off / part_size(grid, tier);
}

uint64_t grid_largest_part(struct grid grid)
{
	return part_size(grid, last_tier);
}

uint64_t grid_limit(struct grid grid)
{
	return grid_part(grid, GRID_PARTS - 1).end;
}
