/* The pure parts of the cache: the grid, the planner, range sets and read-ahead. */
#include "unit.h"

#include "base/clock.h"
#include "read/readahead.h"
#include "write/commit_plan.h"

static const struct grid usual = { 8 * MIB };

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

static void the_usual_grid_reaches_a_tebibyte(void **state)
{
	assert_true(grid_limit(usual) >= TIB);
}

static void one_part_is_one_put(void **state)
{
	struct ranges dirty = { 0 };
	struct plan_input input = { .grid = usual, .size = 8 * MIB, .dirty = &dirty };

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
	struct plan_input input = { usual, .size = 33 * MIB, .base_len = 25 * MIB,
				    .dirty = &dirty };

	assert_int_equal(ranges_add(&dirty, (struct range){ 16 * MIB - 1, 16 * MIB }), 0);
	assert_int_equal(plan_parts(&input), ARRAY_SIZE(expected));
	for (unsigned i = 0; i < ARRAY_SIZE(expected); i++)
		assert_int_equal(plan_step(&input, i).unchanged, expected[i]);
	ranges_free(&dirty);
}

/* Often at the edge of a part or of a tier, where the mistakes would be. */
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

enum {
	SPACE = 200
};

static void expect_same_set(const struct ranges *set, const bool *model)
{
	uint64_t total = 0, runs = 0;

	for (uint64_t off = 0; off < SPACE; off++) {
		uint64_t end = off, run_end;

		while (end < SPACE && model[end] == model[off])
			end++;
		assert_int_equal(ranges_run(set, (struct range){ off, SPACE }, &run_end),
				 model[off]);
		assert_int_equal(run_end, end);
		total += model[off];
		runs += model[off] && end == off + 1;
	}
	assert_int_equal(set->total, total);
	assert_int_equal(set->count, runs);
}

static void expect_same_hull(const struct ranges *set, const bool *model, struct range within,
			     bool inside)
{
	struct range hull = ranges_hull(set, within, inside);

	while (range_len(within) && model[within.start] != inside)
		within.start++;
	while (range_len(within) && model[within.end - 1] != inside)
		within.end--;
	assert_int_equal(range_len(hull), range_len(within));
	assert_true(!range_len(hull) || hull.start == within.start);
}

/* With the bridge, the range adds nothing to the count. */
static void expect_bridge(const struct ranges *set, struct range range)
{
	struct range bridge = ranges_bridge(set, range, (struct range){ 0, SPACE });
	uint64_t start = MIN(range.start, bridge.start), end = MAX(range.end, bridge.end);

	assert_true(!range_len(bridge) || !ranges_meet(set, bridge));
	assert_true(!set->count || ranges_meet(set, (struct range){ start - !!start, end + 1 }));
}

static void ranges_match_a_bitmap(void **state)
{
	bool model[SPACE] = { false };
	struct ranges set = { 0 };
	uint64_t seed = 1;

	for (int step = 0; step < 3000; step++) {
		uint64_t start = pick(&seed, SPACE - 12), len = 1 + pick(&seed, 12);

		expect_same_hull(&set, model, (struct range){ start, start + len }, step % 2);
		expect_bridge(&set, (struct range){ start, start + len });
		if (pick(&seed, 4) == 0) {
			assert_int_equal(ranges_remove(&set, (struct range){ start, start + len }),
					 0);
			memset(model + start, false, len);
		} else if (pick(&seed, 20)) {
			assert_int_equal(ranges_add(&set, (struct range){ start, start + len }), 0);
			memset(model + start, true, len);
		} else {
			ranges_clip(&set, start);
			memset(model + start, false, SPACE - start);
		}
		expect_same_set(&set, model);
	}
	ranges_free(&set);
}

/* Return: the size of the last request that the window allowed, or 0. */
static uint64_t read_at(struct readahead *all, uint64_t off, uint64_t len)
{
	struct readahead_stream *stream =
		readahead_record_read(all, (struct range){ off, off + len }, 64 * MIB);
	uint64_t last = 0;

	for (struct range next; range_len(next = readahead_next(stream, TIB));) {
		assert_int_equal(next.start % READAHEAD_ALIGNMENT, 0);
		stream->ahead = next.end;
		last = range_len(next);
	}
	assert_true(stream->ahead <= stream->next + 8 * stream->run);
	return last;
}

static struct readahead_stream *latest(struct readahead *all)
{
	return &all->streams[all->latest];
}

static void the_window_grows_despite_reordering(void **state)
{
	struct readahead all = { 0 };
	uint64_t largest = 0;

	for (uint64_t i = 0; i < 512; i++) {
		uint64_t request = read_at(&all, (i ^ 3) * 128 * KIB, 128 * KIB);

		largest = MAX(largest, request);
	}
	assert_int_equal(largest, 8 * MIB);
	assert_int_equal(latest(&all)->window, 64 * MIB);
	assert_int_equal(readahead_active_streams(&all, TIB), 1);
	assert_int_equal(read_at(&all, 10 * GIB, MIB), 0);
	assert_int_equal(latest(&all)->window, 0);
}

static void each_stream_of_a_reader_has_its_window(void **state)
{
	struct readahead all = { 0 };
	uint64_t seed = 1;

	for (uint64_t step = 0; step < 100; step++) {
		for (uint64_t place = 0; place < 8; place++) {
			read_at(&all, place * GIB + step * 128 * KIB, 128 * KIB);
			assert_true(step < 70 || latest(&all)->window == 64 * MIB);
			for (int i = 0; i < (step < 4 ? 0 : 5); i++)
				read_at(&all, (10 + pick(&seed, 1000)) * GIB + step, 1);
		}
	}
	assert_int_equal(readahead_active_streams(&all, TIB), 8);
	for (uint64_t step = 100; step < 200; step++)
		read_at(&all, step * 128 * KIB, 128 * KIB);
	assert_int_equal(readahead_active_streams(&all, TIB), 1);
}

static void a_far_store_gets_a_wider_window(void **state)
{
	assert_int_equal(readahead_window_for(0), 32 * MIB);
	assert_int_equal(readahead_window_for(5 * MSEC), 32 * MIB);
	assert_int_equal(readahead_window_for(20 * MSEC), 60 * MIB);
	assert_int_equal(readahead_window_for(60 * SEC), 128 * MIB);
}

static void only_a_swift_store_without_tokens_gets_larger_requests(void **state)
{
	struct readahead_stream stream = { .window = 64 * MIB };

	assert_int_equal(range_len(readahead_next(&stream, GIB)), 8 * MIB);
	stream.fast_store = true;
	assert_int_equal(range_len(readahead_next(&stream, GIB)), 16 * MIB);
	stream.token_limit = GIB;
	assert_int_equal(range_len(readahead_next(&stream, GIB)), 8 * MIB);
}

static void random_reads_fetch_little(void **state)
{
	struct readahead all = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 1000; i++) {
		uint64_t off = (1 + pick(&seed, GIB / 4 - 1)) * 4 * KIB;
		struct range wanted = { off, off + 4 * KIB };

		assert_int_equal(read_at(&all, off, 4 * KIB), 0);
		assert_int_equal(range_len(readahead_on_miss(latest(&all), wanted, TIB)),
				 READAHEAD_ALIGNMENT);
	}
}

static void read_ahead_keeps_to_the_grain_when_an_object_has_grown(void **state)
{
	struct readahead_stream stream = { .next = 2 * MIB,
					   .window = 16 * MIB,
					   .ahead = 7 * MIB + 1234 };

	assert_int_equal(readahead_next(&stream, GIB).start, 7 * MIB + READAHEAD_ALIGNMENT);
}

static void a_small_object_comes_whole(void **state)
{
	struct range range = readahead_on_miss(&(struct readahead_stream){ 0 },
					       (struct range){ MIB, MIB + 1 }, 3 * MIB);

	assert_int_equal(range.start, 0);
	assert_int_equal(range.end, 3 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_grid_is_gapless_and_legal),
		cmocka_unit_test(the_usual_grid_reaches_a_tebibyte),
		cmocka_unit_test(one_part_is_one_put),
		cmocka_unit_test(only_untouched_parts_of_the_base_are_unchanged),
		cmocka_unit_test(every_plan_is_legal_and_has_each_byte_once),
		cmocka_unit_test(ranges_match_a_bitmap),
		cmocka_unit_test(the_window_grows_despite_reordering),
		cmocka_unit_test(each_stream_of_a_reader_has_its_window),
		cmocka_unit_test(a_far_store_gets_a_wider_window),
		cmocka_unit_test(only_a_swift_store_without_tokens_gets_larger_requests),
		cmocka_unit_test(random_reads_fetch_little),
		cmocka_unit_test(read_ahead_keeps_to_the_grain_when_an_object_has_grown),
		cmocka_unit_test(a_small_object_comes_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
