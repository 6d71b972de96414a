/* When a program counts as creating many files, and when a lookup spares a creation its check. */
#include "unit.h"

#include "ns/prefetch/create_run.h"

#define START (1000 * SEC)

/* Create @count names, @gap apart. Return: the time of the last. */
static int64_t create_names(struct create_run *run, int64_t now, unsigned count, int64_t gap)
{
	while (count--)
		create_run_extend(run, now += gap);
	return now;
}

static void a_run_is_long_from_its_sixth_name_until_a_pause(void **state)
{
	struct create_run run = { 0 };
	int64_t now = create_names(&run, START, 5, SEC - 1);

	assert_false(create_run_is_long(&run, now));
	now = create_names(&run, now, 1, SEC - 1);
	assert_true(create_run_is_long(&run, now));
	now = create_names(&run, now, 100, MSEC);
	assert_true(create_run_is_long(&run, now + SEC - 1));
	assert_false(create_run_is_long(&run, now + SEC));
}

static void a_pause_starts_the_count_again(void **state)
{
	struct create_run run = { 0 };
	int64_t now = create_names(&run, START, 10, MSEC);

	now = create_names(&run, now + SEC, 5, MSEC);
	assert_false(create_run_is_long(&run, now));
	now = create_names(&run, now, 100, SEC);
	assert_false(create_run_is_long(&run, now));
}

static void an_inherited_run_is_long_at_once(void **state)
{
	struct create_run run = create_run_inherited(START);

	assert_true(create_run_is_long(&run, START));
	assert_false(create_run_is_long(&run, START + SEC));
}

static void a_miss_counts_only_for_its_own_name_and_just_after_its_answer(void **state)
{
	int64_t answered_at = START + 5 * SEC;
	struct lookup_miss miss = lookup_miss_of("a", START, answered_at);

	assert_int_equal(lookup_miss_just_now(&miss, "a", answered_at + 99 * MSEC), START);
	assert_int_equal(lookup_miss_just_now(&miss, "a", answered_at + 100 * MSEC), 0);
	assert_int_equal(lookup_miss_just_now(&miss, "b", answered_at), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_run_is_long_from_its_sixth_name_until_a_pause),
		cmocka_unit_test(a_pause_starts_the_count_again),
		cmocka_unit_test(an_inherited_run_is_long_at_once),
		cmocka_unit_test(a_miss_counts_only_for_its_own_name_and_just_after_its_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
