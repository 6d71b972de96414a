/* Range sets, compared with a bitmap. */
#include "unit.h"

#include "base/util.h"
#include "ranges/ranges.h"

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

/* The bridge must lie outside the set, and must make @range touch the set. */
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ranges_match_a_bitmap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
