/* Tests of how long an attempt may stall, and of how requests share a time-out during an outage. */
#include "unit.h"

#include "s3/request/timeouts.h"

static int64_t stall_time_for(int64_t timeout)
{
	return s3_stall_time(&(struct s3_call){ .time.timeout = timeout });
}

static void silence_is_noticed_as_soon_with_three_minutes_as_with_one(void **state)
{
	assert_int_equal(stall_time_for(9 * SEC), 3 * SEC);
	assert_int_equal(stall_time_for(60 * SEC), 20 * SEC);
	assert_int_equal(stall_time_for(180 * SEC), 20 * SEC);
	assert_int_equal(stall_time_for(900 * SEC), 100 * SEC);
}

static void a_call_has_lost_only_the_time_in_which_nothing_was_answered(void **state)
{
	static struct outage outage;
	const enum http_class writes = HTTP_CLASS_WRITES, names = HTTP_CLASS_NAMES;

	outage_init(&outage);
	assert_int_equal(outage_call_waiting_since(&outage, writes, SEC, 90 * SEC), 90 * SEC);
	outage_note_failure(&outage, writes, 100 * SEC, 120 * SEC);
	outage_note_failure(&outage, writes, 121 * SEC, 141 * SEC);
	assert_int_equal(outage_call_waiting_since(&outage, names, SEC, 141 * SEC), 100 * SEC);
	assert_int_equal(outage_call_waiting_since(&outage, names, 130 * SEC, 141 * SEC),
			 130 * SEC);
	outage_note_answer(&outage, names, 142 * SEC);
	assert_int_equal(outage_call_waiting_since(&outage, names, SEC, 143 * SEC), 143 * SEC);
	assert_int_equal(outage_call_waiting_since(&outage, writes, SEC, 143 * SEC), 100 * SEC);
	assert_int_equal(outage_call_waiting_since(&outage, writes, SEC, 900 * SEC), 900 * SEC);
	outage_fini(&outage);
}

static void only_a_prompt_read_of_the_same_key_is_a_repeat(void **state)
{
	static struct outage outage;
	struct store_req get = { .op = STORE_GET, .key = "a" }, other = get, put = get;

	other.key = "b";
	put.op = STORE_PUT;
	outage_init(&outage);
	outage_note_ended_request(&outage, &get, 10 * SEC, 190 * SEC);
	assert_int_equal(outage_repeat_waiting_since(&outage, &get, 191 * SEC), 10 * SEC);
	assert_int_equal(outage_repeat_waiting_since(&outage, &other, 191 * SEC), 191 * SEC);
	assert_int_equal(outage_repeat_waiting_since(&outage, &put, 191 * SEC), 191 * SEC);
	assert_int_equal(outage_repeat_waiting_since(&outage, &get, 200 * SEC), 200 * SEC);
	outage_fini(&outage);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(silence_is_noticed_as_soon_with_three_minutes_as_with_one),
		cmocka_unit_test(a_call_has_lost_only_the_time_in_which_nothing_was_answered),
		cmocka_unit_test(only_a_prompt_read_of_the_same_key_is_a_repeat),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
