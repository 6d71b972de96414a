#include "commit_plan.h"

#include "base/util.h"

#define S3_PART_MAX (5 * GIB)

static const struct tier {
	unsigned parts, factor;
} tiers[] = { { 1000, 1 }, { 1000, 4 }, { GRID_PARTS - 2000, 16 } };

static const struct tier *const last_tier = &tiers[ARRAY_SIZE(tiers) - 1];

static uint64_t part_size(struct grid grid, const struct tier *tier)
{
	return MIN(grid.first_size * tier->factor, S3_PART_MAX);
}

static uint64_t tier_size(struct grid grid, const struct tier *tier)
{
	return tier->parts * part_size(grid, tier);
}

struct range grid_part(struct grid grid, unsigned index)
{
	const struct tier *tier = tiers;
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
	const struct tier *tier = tiers;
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

bool plan_is_copy(const struct plan_input *input)
{
	return input->size && input->size <= input->copy_max && !input->upload_begun &&
	       !input->dirty->total && input->size == input->base_len &&
	       input->size == input->base_size;
}

unsigned plan_parts(const struct plan_input *input)
{
	if (!input->size ||
	    (input->size <= MAX(input->grid.first_size, input->single_max) && !input->upload_begun))
		return 0;
	return grid_index(input->grid, input->size - 1) + 1;
}

struct plan_step plan_step(const struct plan_input *input, unsigned index)
{
	struct range range = grid_part(input->grid, index);

	range.end = plan_parts(input) ? MIN(range.end, input->size) : input->size;
	return (struct plan_step){
		.range = range,
		.unchanged = range_len(range) && range.end <= input->base_len &&
			     !ranges_meet(input->dirty, range),
	};
}
