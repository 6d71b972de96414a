/* The part grid and the commit plan, by examples and by properties that every plan must have. */
#include "unit.h"

#include "base/util.h"
#include "write/commit_plan.h"

static const struct grid default_grid = { 8 * MIB };

static void every_grid_is_gapless_and_legal(void **state)
{
	static const uint64_t first_sizes[] = { 5 * MIB, 8 * MIB, 100 * MIB, GIB };

	for (size_t i = 0; i < ARRAY_SIZE(first_sizes); i++) {
		struct grid grid = { first_sizes[i] };
		uint64_t end = 0;

		for (unsigned index = 0; index < GRID_PARTS; index++) {
			struct range part = grid_part(grid, index);

			assert_int_equal(part.start, end);
			assert_in_range(range_len(part), 5 * MIB, 5 * GIB);
			assert_int_equal(grid_index(grid, part.start), index);
			assert_int_equal(grid_index(grid, part.end - 1), index);
			end = part.end;
		}
		assert_int_equal(grid_limit(grid), end);
	}
}

static void the_default_grid_reaches_a_tebibyte(void **state)
{
	assert_true(grid_limit(default_grid) >= TIB);
}

static void one_part_is_one_put(void **state)
{
	struct ranges dirty = { 0 };
	struct plan_input input = { .grid = default_grid, .size = 8 * MIB, .dirty = &dirty };

	assert_int_equal(plan_parts(&input), 0);
	assert_int_equal(plan_step(&input, 0).range.end, 8 * MIB);
	input.size++;
	assert_int_equal(plan_parts(&input), 2);
	assert_int_equal(range_len(plan_step(&input, 1).range), 1);
	input.size--;
	input.upload_begun = true;
	assert_int_equal(plan_parts(&input), 1);
}

static void only_untouched_parts_of_the_base_are_unchanged(void **state)
{
	static const bool expected[] = { true, false, true, false, false };
	struct ranges dirty = { 0 };
	struct plan_input input = { default_grid, .size = 33 * MIB, .base_len = 25 * MIB,
				    .dirty = &dirty };

	assert_int_equal(ranges_add(&dirty, (struct range){ 16 * MIB - 1, 16 * MIB }), 0);
	assert_int_equal(plan_parts(&input), ARRAY_SIZE(expected));
	for (unsigned i = 0; i < ARRAY_SIZE(expected); i++)
		assert_int_equal(plan_step(&input, i).unchanged, expected[i]);
	ranges_free(&dirty);
}

/* Half of the offsets are at the edge of a part or of a tier, where mistakes are most likely. */
static uint64_t pick_offset(uint64_t *seed, struct grid grid, uint64_t limit)
{
	uint64_t off = pick(seed, (limit >> pick(seed, 24)) + 1);

	if (pick(seed, 2))
		off = grid_part(grid, pick(seed, 2) ? pick(seed, 4) : pick(seed, 4) * 1000).end +
		      pick(seed, 3) - 1;
	return MIN(off, limit);
}

static void expect_sound_plan(const struct plan_input *input)
{
	unsigned count = plan_parts(input);
	uint64_t end = 0;

	assert_true(count <= GRID_PARTS);
	assert_true(count || !input->size || (!input->upload_begun && input->size <= 5 * GIB));
	for (unsigned i = 0; i < MAX(count, 1); i++) {
		struct plan_step step = plan_step(input, i);
		bool same = range_len(step.range) && step.range.end <= input->base_len;

		assert_int_equal(step.range.start, end);
		end = step.range.end;
		if (count) {
			assert_in_range(range_len(step.range), i + 1 < count ? 5 * MIB : 1,
					5 * GIB);
			assert_true(i + 1 == count || end == grid_part(input->grid, i).end);
		}
		for (size_t k = 0; k < input->dirty->count; k++)
			same &= input->dirty->items[k].end <= step.range.start ||
				input->dirty->items[k].start >= end;
		assert_int_equal(step.unchanged, same);
	}
	assert_int_equal(end, input->size);
}

static void every_plan_is_legal_and_has_each_byte_once(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		struct ranges dirty = { 0 };
		struct plan_input input = { .grid = { (5 + pick(&seed, 1020 >> pick(&seed, 9))) *
						      MIB },
					    .dirty = &dirty,
					    .upload_begun = pick(&seed, 4) == 0,
					    .single_max = pick(&seed, 2) * pick(&seed, GIB) };

		input.size = pick_offset(&seed, input.grid, grid_limit(input.grid));
		input.base_len = pick_offset(&seed, input.grid, input.size);
		for (uint64_t left = pick(&seed, 6); left; left--) {
			uint64_t a = pick_offset(&seed, input.grid, input.size);
			uint64_t b = pick_offset(&seed, input.grid, input.size);

			if (a != b)
				assert_int_equal(
					ranges_add(&dirty, (struct range){ MIN(a, b), MAX(a, b) }),
					0);
		}
		expect_sound_plan(&input);
		ranges_free(&dirty);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_grid_is_gapless_and_legal),
		cmocka_unit_test(the_default_grid_reaches_a_tebibyte),
		cmocka_unit_test(one_part_is_one_put),
		cmocka_unit_test(only_untouched_parts_of_the_base_are_unchanged),
		cmocka_unit_test(every_plan_is_legal_and_has_each_byte_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
