/* How a direct read is cut into pieces, by examples and by properties that every plan must have. */
#include "unit.h"

#include "cache/file.h"
#include "direct/direct_plan.h"
#include "direct/protocol.h"

#define PAGE 4096

static void examples(void **state)
{
	static const struct {
		struct direct_facts facts;
		struct direct_plan plan;
	} cases[] = {
		{ { 0, GIB, GIB, 0, PAGE, 0, GIB }, { DIRECT_BY_TOKEN, DIRECT_PIECE } },
		{ { 0, GIB, GIB, 0, PAGE, 0, GIB, false, true },
		  { DIRECT_BY_TOKEN, DIRECT_PIECE_MAX } },
		{ { 0, GIB, GIB, 0, PAGE, 0, 0, false, true }, { DIRECT_BY_HTTP, DIRECT_PIECE } },
		{ { 0, GIB, GIB, 0, PAGE, 0, MIB }, { DIRECT_BY_TOKEN, MIB } },
		{ { 0, GIB, GIB, 1, PAGE, 0, GIB }, { DIRECT_BY_COPY, PAGE - 1 } },
		{ { 0, MIB + 1, GIB, 0, PAGE, 0, GIB }, { DIRECT_BY_TOKEN, MIB } },
		{ { 0, MIB + 1, GIB, 1, PAGE, 0, 0 }, { DIRECT_BY_HTTP, MIB + 1 } },
		{ { 0, GIB, GIB, 0, PAGE, MIB, GIB }, { DIRECT_BY_COPY, MIB } },
		{ { 0, MIB, GIB, 0, PAGE, 64 * KIB, GIB }, { DIRECT_BY_TOKEN, MIB } },
		{ { 0, MIB, MIB, 0, PAGE, 0, GIB }, { DIRECT_BY_COPY, MIB } },
		{ { 5, GIB - 5, GIB, 0, PAGE, 0, GIB, true },
		  { DIRECT_BY_COPY, FILE_READ_MAX - 5 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct direct_plan plan = direct_plan(&cases[i].facts);

		assert_int_equal(plan.route, cases[i].plan.route);
		assert_int_equal(plan.len, cases[i].plan.len);
	}
}

static void check_piece(const struct direct_facts *facts, struct direct_plan plan)
{
	assert_in_range(plan.len, 1, MIN(facts->len, DIRECT_PIECE));
	if (plan.route == DIRECT_BY_COPY) {
		assert_true(align_up(facts->offset + plan.len, MIB) -
				    align_down(facts->offset, MIB) <=
			    FILE_READ_MAX);
		return;
	}
	assert_false(facts->has_disk_cache);
	assert_true(plan.len < facts->size);
	if (plan.route == DIRECT_BY_TOKEN) {
		assert_true(plan.len <= facts->token_limit);
		assert_int_equal((facts->address | plan.len) % PAGE, 0);
	}
}

static void any_read_takes_few_pieces_and_each_is_legal(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		struct direct_facts facts = { .size = 1 + pick(&seed, 40 * MIB),
					      .address = pick(&seed, 2) * pick(&seed, GIB),
					      .page_size = PAGE,
					      .token_limit = pick(&seed, 3) * 4 * MIB,
					      .has_disk_cache = !pick(&seed, 4) };
		uint64_t allowed;

		facts.offset = pick(&seed, 2) * pick(&seed, facts.size);
		facts.len = facts.size - facts.offset;
		for (allowed = facts.len / FILE_READ_MAX + 4; facts.len; allowed--) {
			struct direct_plan plan = direct_plan(&facts);

			assert_true(allowed > 0);
			check_piece(&facts, plan);
			facts.offset += plan.len;
			facts.address += plan.len;
			facts.len -= plan.len;
			/* A copy leaves the rest of its block in the pool. */
			facts.cached =
				plan.route == DIRECT_BY_COPY ? -facts.offset % (64 * KIB) : 0;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(examples),
		cmocka_unit_test(any_read_takes_few_pieces_and_each_is_legal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
