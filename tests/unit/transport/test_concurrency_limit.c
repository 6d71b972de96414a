/*
 * Tests of the concurrency limit, of time-outs during an outage, and of following a bucket to its
 * region.
 */
#include "unit.h"

#include "http/admission.h"
#include "s3/request/timeouts.h"

static void a_burst_of_throttled_requests_halves_the_limit_once(void **state)
{
	struct concurrency_limit limit = { .running = 64 };

	assert_int_equal(concurrency_limit_get(&limit, SEC), CONCURRENCY_MAX);
	for (; limit.running > 32; limit.running--)
		concurrency_limit_throttled(&limit, SEC, 2 * SEC);
	assert_int_equal(concurrency_limit_get(&limit, 2 * SEC), 32);
	for (int i = 0; i < 10; i++)
		concurrency_limit_throttled(&limit, 2 * SEC + i, 2 * SEC + i);
	assert_int_equal(concurrency_limit_get(&limit, 2 * SEC + 10), CONCURRENCY_MIN);
}

static void the_limit_recovers_with_replies_and_with_time(void **state)
{
	struct concurrency_limit limit = { .running = 8 };

	concurrency_limit_throttled(&limit, SEC, SEC);
	for (int i = 0; i < 4; i++) {
		assert_int_equal(concurrency_limit_get(&limit, SEC), 4);
		concurrency_limit_accepted(&limit);
	}
	assert_int_equal(concurrency_limit_get(&limit, SEC), 5);
	assert_int_equal(concurrency_limit_get(&limit, 2 * SEC), 10);
	assert_int_equal(concurrency_limit_get(&limit, 8 * SEC), CONCURRENCY_MAX);
	assert_int_equal(concurrency_limit_get(&limit, FOREVER), CONCURRENCY_MAX);
}

static void a_full_class_keeps_its_calls_in_order_and_holds_up_no_other(void **state)
{
	static struct http_call writes[CONCURRENCY_MAX + 3],
		lookup = { .traffic_class = HTTP_CLASS_NAMES };
	struct http_call *waiting = &writes[CONCURRENCY_MAX];
	CURLM *multi = curl_multi_init();
	struct http_admission admission;

	admission_init(&admission);
	for (size_t i = 0; i < ARRAY_SIZE(writes); i++) {
		writes[i].traffic_class = HTTP_CLASS_WRITES;
		assert_int_equal(admission_enter(&admission, &writes[i], multi, SEC),
				 i < CONCURRENCY_MAX);
	}
	assert_true(admission_enter(&admission, &lookup, multi, SEC));
	admission_leave(&admission, &waiting[0], SEC); /* the first call in the queue gives up */
	assert_false(admission_enter(&admission, &waiting[1], multi, SEC));
	admission_leave(&admission, &writes[0], SEC);
	assert_false(admission_enter(&admission, &waiting[2], multi, SEC));
	assert_true(admission_enter(&admission, &waiting[1], multi, SEC));
	admission_fini(&admission);
	curl_multi_cleanup(multi);
}

static void an_urgent_call_skips_the_queue_and_takes_a_slot(void **state)
{
	static struct http_call calls[CONCURRENCY_MAX + 1], urgent = { .urgent = true };
	struct http_call *waiting = &calls[CONCURRENCY_MAX];
	CURLM *multi = curl_multi_init();
	struct http_admission admission;

	admission_init(&admission);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		admission_enter(&admission, &calls[i], multi, SEC);
	assert_true(admission_enter(&admission, &urgent, multi, SEC));
	admission_leave(&admission, &calls[0], SEC);
	assert_false(admission_enter(&admission, waiting, multi, SEC));
	admission_leave(&admission, &urgent, SEC);
	assert_true(admission_enter(&admission, waiting, multi, SEC));
	admission_fini(&admission);
	curl_multi_cleanup(multi);
}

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

static void only_a_default_host_follows_the_region(void **state)
{
	static const char *const kept[][2] = {
		{ "http://127.0.0.1:9000", "eu-west-1" },
		{ "https://s3.us-east-1.amazonaws.com.example.org", "eu-west-1" },
		{ "https://s3.dualstack.us-east-1.amazonaws.com", "eu-west-1" },
		{ "https://s3.us-east-1.amazonaws.com", "s3" },
		{ "https://s3.us-east-1.amazonaws.com", "s3-us-west-2" },
		{ "https://s3.us-east-1.amazonaws.com", "example.org/eu-west-1" },
	};
	char origin[S3_AWS_ORIGIN_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		assert_false(s3_aws_origin(kept[i][0], kept[i][1], origin));
	assert_true(s3_aws_origin("https://s3.amazonaws.com", "us-gov-west-1", origin));
	assert_true(s3_aws_origin("https://s3.us-east-1.amazonaws.com", "eu-west-1", origin));
	assert_string_equal(origin, "https://s3.eu-west-1.amazonaws.com");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_burst_of_throttled_requests_halves_the_limit_once),
		cmocka_unit_test(the_limit_recovers_with_replies_and_with_time),
		cmocka_unit_test(a_full_class_keeps_its_calls_in_order_and_holds_up_no_other),
		cmocka_unit_test(an_urgent_call_skips_the_queue_and_takes_a_slot),
		cmocka_unit_test(silence_is_noticed_as_soon_with_three_minutes_as_with_one),
		cmocka_unit_test(a_call_has_lost_only_the_time_in_which_nothing_was_answered),
		cmocka_unit_test(only_a_prompt_read_of_the_same_key_is_a_repeat),
		cmocka_unit_test(only_a_default_host_follows_the_region),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
