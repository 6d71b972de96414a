/* What a commit may do when another client has written its key first. */
#include "unit.h"

#include <sys/stat.h>

#include "upload/race_rule.h"

enum {
	FACT_BITS = 10
};

static struct race_facts facts_of(enum write_kind kind, unsigned bits)
{
	return (struct race_facts){ .intent = { kind, .sets_attrs = bits & 1 },
				    .type = bits & 2 ? S_IFLNK : S_IFREG,
				    .winner_type = bits & 4 ? S_IFLNK : S_IFREG,
				    .size = !!(bits & 8),
				    .winner_size = !!(bits & 128),
				    .is_draft = bits & 256,
				    .winner_is_draft = bits & 512,
				    .replaces = bits & 16,
				    .is_queued = bits & 32,
				    .obstacle = bits & 64 ? "an obstacle" : NULL };
}

static void check_verdict(const struct race_facts *facts)
{
	enum write_kind kind = facts->intent.kind;
	bool has_bytes = kind == WRITE_WHOLE || kind == WRITE_PATCH;
	bool same_type = facts->type == facts->winner_type;
	bool same_size = facts->size == facts->winner_size;
	const char *why = NULL;
	enum race_verdict verdict = race_rule(facts, &why);

	assert_int_equal(verdict == RACE_LOST, why != NULL);
	assert_int_equal(verdict == RACE_REPLACE,
			 has_bytes && same_type && facts->replaces && !facts->obstacle);
	assert_int_equal(verdict == RACE_GIVE_WAY,
			 kind == WRITE_NO_BYTES && !facts->intent.sets_attrs);
	assert_int_equal(verdict == RACE_APPEND, kind == WRITE_APPEND && same_type);
	if (verdict == RACE_SAME)
		assert_true(same_size && same_type && kind != WRITE_PATCH);
	if (verdict == RACE_AHEAD)
		assert_true(kind == WRITE_WHOLE && facts->winner_is_draft &&
			    facts->size > facts->winner_size && !facts->obstacle);
	if (verdict == RACE_BEHIND)
		assert_true(kind == WRITE_WHOLE && facts->is_draft &&
			    facts->size < facts->winner_size);
	if (kind == WRITE_EXCLUSIVE && (facts->type == S_IFREG || !facts->is_queued))
		assert_int_equal(verdict, RACE_LOST);
	if (kind == WRITE_WHOLE && same_size && same_type)
		assert_int_not_equal(verdict, RACE_LOST);
}

static void every_verdict_keeps_to_the_rules(void **state)
{
	for (enum write_kind kind = 0; kind < WRITE_KINDS; kind++) {
		for (unsigned bits = 0; bits < 1 << FACT_BITS; bits++) {
			struct race_facts facts = facts_of(kind, bits);

			check_verdict(&facts);
		}
	}
}

static void one_write_stands_for_two(void **state)
{
	static const struct {
		enum write_kind first, second, both;
	} cases[] = {
		{ WRITE_EXCLUSIVE, WRITE_WHOLE, WRITE_EXCLUSIVE },
		{ WRITE_WHOLE, WRITE_EXCLUSIVE, WRITE_EXCLUSIVE },
		{ WRITE_WHOLE, WRITE_NO_BYTES, WRITE_WHOLE },
		{ WRITE_WHOLE, WRITE_PATCH, WRITE_WHOLE },
		{ WRITE_PATCH, WRITE_WHOLE, WRITE_WHOLE },
		{ WRITE_PATCH, WRITE_NO_BYTES, WRITE_PATCH },
		{ WRITE_NO_BYTES, WRITE_PATCH, WRITE_PATCH },
		{ WRITE_APPEND, WRITE_APPEND, WRITE_APPEND },
		{ WRITE_APPEND, WRITE_NO_BYTES, WRITE_APPEND },
		{ WRITE_NO_BYTES, WRITE_APPEND, WRITE_APPEND },
		{ WRITE_APPEND, WRITE_PATCH, WRITE_PATCH },
		{ WRITE_WHOLE, WRITE_APPEND, WRITE_WHOLE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct write_intent both =
			race_join_intents((struct write_intent){ cases[i].first, i % 2, 10 },
					  (struct write_intent){ cases[i].second, !(i % 2), 20 });

		assert_int_equal(both.kind, cases[i].both);
		assert_true(both.sets_attrs);
		if (both.kind == WRITE_APPEND)
			assert_int_equal(both.append_from,
					 cases[i].first == WRITE_APPEND ? 10 : 20);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_verdict_keeps_to_the_rules),
		cmocka_unit_test(one_write_stands_for_two),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
