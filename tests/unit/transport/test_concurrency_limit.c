/* Tests of the concurrency limit, and of the queue of calls that wait under it. */
#include "unit.h"

#include "base/util.h"
#include "http/admission.h"
#include "http/sizing.h"

#define WIDEST HTTP_CONCURRENCY_BASE

static void a_burst_of_throttled_requests_halves_the_limit_once(void **state)
{
	struct concurrency_limit limit = { .max = WIDEST, .running = 64 };

	assert_int_equal(concurrency_limit_get(&limit, SEC), WIDEST);
	for (; limit.running > 32; limit.running--)
		concurrency_limit_throttled(&limit, SEC, 2 * SEC);
	assert_int_equal(concurrency_limit_get(&limit, 2 * SEC), 32);
	for (int i = 0; i < 10; i++)
		concurrency_limit_throttled(&limit, 2 * SEC + i, 2 * SEC + i);
	assert_int_equal(concurrency_limit_get(&limit, 2 * SEC + 10), CONCURRENCY_MIN);
}

static void the_limit_recovers_with_replies_and_with_time(void **state)
{
	struct concurrency_limit limit = { .max = WIDEST, .running = 8 };

	concurrency_limit_throttled(&limit, SEC, SEC);
	for (int i = 0; i < 4; i++) {
		assert_int_equal(concurrency_limit_get(&limit, SEC), 4);
		concurrency_limit_accepted(&limit);
	}
	assert_int_equal(concurrency_limit_get(&limit, SEC), 5);
	assert_int_equal(concurrency_limit_get(&limit, 2 * SEC), 10);
	assert_int_equal(concurrency_limit_get(&limit, 8 * SEC), WIDEST);
	assert_int_equal(concurrency_limit_get(&limit, FOREVER), WIDEST);
}

static void a_full_class_keeps_its_calls_in_order_and_holds_up_no_other(void **state)
{
	static struct http_call writes[WIDEST + 3], lookup = { .traffic_class = HTTP_CLASS_NAMES };
	struct http_call *waiting = &writes[WIDEST];
	CURLM *multi = curl_multi_init();
	struct http_admission admission;

	admission_init(&admission, WIDEST);
	for (size_t i = 0; i < ARRAY_SIZE(writes); i++) {
		writes[i].traffic_class = HTTP_CLASS_WRITES;
		assert_int_equal(admission_enter(&admission, &writes[i], multi, SEC), i < WIDEST);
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
	static struct http_call calls[WIDEST + 1], urgent = { .urgent = true };
	struct http_call *waiting = &calls[WIDEST];
	CURLM *multi = curl_multi_init();
	struct http_admission admission;

	admission_init(&admission, WIDEST);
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

static void a_limit_that_is_no_power_of_two_recovers_in_full(void **state)
{
	struct concurrency_limit limit = { .max = 1500, .running = 4 };

	concurrency_limit_throttled(&limit, SEC, SEC);
	assert_int_equal(concurrency_limit_get(&limit, SEC), CONCURRENCY_MIN);
	assert_int_equal(concurrency_limit_get(&limit, FOREVER), 1500);
}

static void threads_and_concurrency_follow_the_host(void **state)
{
	static const struct {
		uint64_t cores, mem, open_max, threads, concurrency;
	} rows[] = {
		{ 1, 0, 1024, 2, 256 },
		{ 2, 64 * MIB, 1 << 19, 2, 256 },
		{ 2, TIB, 1 << 19, 2, 256 },
		{ 24, GIB, 1 << 19, 12, 384 },
		{ 192, 64 * MIB, 1 << 19, 96, 256 },
		{ 192, GIB, 1 << 19, 96, 512 },
		{ 192, 64 * GIB, 4096, 96, 512 },
		{ 192, 64 * TIB, UINT64_MAX, 96, 3072 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		assert_int_equal(http_threads_for(rows[i].cores), rows[i].threads);
		assert_int_equal(http_concurrency_for(rows[i].cores, rows[i].mem, rows[i].open_max),
				 rows[i].concurrency);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_burst_of_throttled_requests_halves_the_limit_once),
		cmocka_unit_test(the_limit_recovers_with_replies_and_with_time),
		cmocka_unit_test(a_full_class_keeps_its_calls_in_order_and_holds_up_no_other),
		cmocka_unit_test(an_urgent_call_skips_the_queue_and_takes_a_slot),
		cmocka_unit_test(a_limit_that_is_no_power_of_two_recovers_in_full),
		cmocka_unit_test(threads_and_concurrency_follow_the_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
