/* Tests of when RDMA tokens are held back after failures, and when they are tried again. */
#include "unit.h"

#include "s3/endpoints/rdma_token_backoff.h"

/* Return: whether the third failure started a backoff. */
static bool fail_thrice(struct token_backoff *backoff, size_t len, bool refused)
{
	assert_false(token_backoff_fail(backoff, len, refused, 0));
	assert_false(token_backoff_fail(backoff, len, refused, 0));
	return token_backoff_fail(backoff, len, refused, 0);
}

static void scattered_failures_start_no_backoff(void **state)
{
	struct token_backoff backoff = { 0 };

	for (int i = 0; i < 10; i++) {
		assert_false(token_backoff_fail(&backoff, 8 * MIB, i % 2, 0));
		assert_false(token_backoff_fail(&backoff, 8 * MIB, i % 2, 0));
		assert_false(token_backoff_succeed(&backoff, 8 * MIB));
	}
	assert_int_equal(token_backoff_limit(&backoff, 0), SIZE_MAX);
}

static void a_backoff_lets_one_trial_through_ever_more_rarely(void **state)
{
	struct token_backoff backoff = { 0 };
	int64_t now = 0;

	assert_true(fail_thrice(&backoff, 8 * MIB, false));
	assert_int_equal(token_backoff_limit(&backoff, 0), 0);
	for (int64_t pause = TOKEN_BACKOFF_FIRST; now < 3600 * SEC; pause *= 2) {
		pause = MIN(pause, TOKEN_BACKOFF_MAX);
		now += pause;
		assert_false(token_backoff_admit(&backoff, 1, now - 1));
		assert_true(token_backoff_admit(&backoff, 1, now));
		assert_false(token_backoff_admit(&backoff, 1, now));
		assert_false(token_backoff_fail(&backoff, 1, false, now));
	}
	assert_true(token_backoff_succeed(&backoff, 1));
	assert_true(token_backoff_admit(&backoff, GIB, now));
}

static void refusals_of_a_size_set_a_limit(void **state)
{
	struct token_backoff backoff = { 0 };

	for (int i = 0; i < TOKEN_BACKOFF_FAILURES; i++) {
		assert_false(token_backoff_succeed(&backoff, 3 * MIB));
		assert_int_equal(token_backoff_fail(&backoff, 32 * MIB, true, 0),
				 i == TOKEN_BACKOFF_FAILURES - 1);
	}
	assert_int_equal(token_backoff_limit(&backoff, 0), 16 * MIB);
	assert_true(fail_thrice(&backoff, 16 * MIB, true));
	assert_true(token_backoff_admit(&backoff, 8 * MIB, 0));
	assert_false(token_backoff_admit(&backoff, 8 * MIB + 1, 0));
	assert_false(token_backoff_succeed(&backoff, 8 * MIB));
	assert_int_equal(token_backoff_limit(&backoff, 0), 8 * MIB);
	assert_true(token_backoff_succeed(&backoff, 32 * MIB));
	assert_int_equal(token_backoff_limit(&backoff, 0), SIZE_MAX);
}

static void a_size_that_is_small_or_has_worked_is_no_limit(void **state)
{
	struct token_backoff small = { 0 }, known = { 0 };

	assert_true(fail_thrice(&small, MIB, true));
	assert_int_equal(token_backoff_limit(&small, 0), 0);
	token_backoff_succeed(&known, 8 * MIB);
	assert_true(fail_thrice(&known, 8 * MIB, true));
	assert_int_equal(token_backoff_limit(&known, 0), 0);
}

static void an_outage_leaves_only_a_short_backoff(void **state)
{
	struct token_backoff backoff = { 0 };
	int64_t now = 0;

	assert_true(fail_thrice(&backoff, MIB, false));
	for (; now < 600 * SEC; now += SEC)
		token_backoff_admit(&backoff, MIB, now);
	assert_false(token_backoff_admit(&backoff, MIB, now + TOKEN_BACKOFF_FIRST));
	token_backoff_shorten(&backoff, now);
	assert_true(token_backoff_admit(&backoff, MIB, now + TOKEN_BACKOFF_FIRST));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scattered_failures_start_no_backoff),
		cmocka_unit_test(a_backoff_lets_one_trial_through_ever_more_rarely),
		cmocka_unit_test(an_outage_leaves_only_a_short_backoff),
		cmocka_unit_test(refusals_of_a_size_set_a_limit),
		cmocka_unit_test(a_size_that_is_small_or_has_worked_is_no_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
